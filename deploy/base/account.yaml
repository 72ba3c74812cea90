apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesweep}
subjects:
  - {kind: ServiceAccount, name: nodesweep, namespace: nodesweep}
