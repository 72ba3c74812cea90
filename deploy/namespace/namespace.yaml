apiVersion: v1
kind: Namespace
metadata:
  name: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
