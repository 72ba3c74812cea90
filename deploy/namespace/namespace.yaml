apiVersion: v1
kind: Namespace
metadata:
  name: nodesweep
  annotations:
    # A namespace takes all that is in it along, so no change of an overlay or of this repository may prune it.
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false
  labels:
    app.kubernetes.io/name: nodesweep
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
