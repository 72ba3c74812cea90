apiVersion: v1
kind: Namespace
metadata:
  name: nodesweep
  annotations:
    # A namespace takes all that is in it along, so neither a prune nor the deletion of an Argo CD Application may remove it.
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  labels:
    app.kubernetes.io/name: nodesweep
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
