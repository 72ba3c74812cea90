# Add this under "components" whenever you set "namespace" to one that is not nodesweep's alone.
# Without it kustomize renames our Namespace to yours, which then enforces our Pod Security level and
# is deleted when the install is pruned.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata: {name: nodesweep}
