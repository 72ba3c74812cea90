name: ci
on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
permissions:
  contents: read
jobs:
  # Hosted runners have cgroup v2, on which the lab cannot run. Run all of .ci/run before a release.
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nodesweep
          key: nodesweep-${{ runner.os }}-${{ hashFiles('test/go.sum', '.ci/run') }}
      - run: sudo apt-get update -qq && sudo apt-get install -qqy --no-install-recommends make gcc git shellcheck prometheus
      - run: .ci/run check
