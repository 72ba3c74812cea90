name: release
on:
  push:
    tags: ["v*.*.*"]
permissions:
  contents: read
jobs:
  ci:
    uses: ./.github/workflows/ci.yaml
  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
      id-token: write # for keyless signing
    env:
      VERSION: ${{ github.ref_name }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version: "1.26"}
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action/download-syft@v0
      - name: Build
        run: |
          export REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}"
          echo "REPOSITORY=$REPOSITORY" >>"$GITHUB_ENV"
          helm show chart deploy/helm | grep -qxF "version: ${VERSION#v}" || { echo "The tag is not the chart's version." >&2; exit 1; }
          make dist RELEASE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$VERSION"
          syft scan file:dist/nodesweep_linux_amd64 --output spdx-json=dist/nodesweep.spdx.json
          (cd dist && sha256sum nodesweep.spdx.json >>checksums.txt)
      - name: Log in
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Push and sign the image
        run: |
          skopeo copy --all --digestfile digest oci-archive:dist/nodesweep-image.oci.tar "docker://$REPOSITORY:$VERSION"
          cosign sign --yes "$REPOSITORY@$(cat digest)"
          cosign attest --yes --type spdxjson --predicate dist/nodesweep.spdx.json "$REPOSITORY@$(cat digest)"
      - name: Push and sign the chart
        run: |
          charts="${REPOSITORY%/*}/charts"
          helm push "dist/nodesweep-${VERSION#v}.tgz" "oci://$charts"
          cosign sign --yes "$charts/nodesweep:${VERSION#v}"
      - name: Sign the checksums and publish
        run: |
          cosign sign-blob --yes --bundle dist/checksums.txt.bundle dist/checksums.txt
          prerelease=false
          [[ ${VERSION%%+*} != *-* ]] || prerelease=true
          gh release create "$VERSION" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --prerelease="$prerelease"
