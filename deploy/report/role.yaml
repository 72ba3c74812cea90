apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesweep-report
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep-report
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesweep-report
  labels:
    app.kubernetes.io/name: nodesweep-report
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesweep-report
  labels:
    app.kubernetes.io/name: nodesweep-report
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesweep-report}
subjects:
  - kind: ServiceAccount
    name: nodesweep-report
    namespace: nodesweep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesweep-report
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep-report
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodesweep]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodesweep-report
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep-report
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodesweep-report}
subjects:
  - kind: ServiceAccount
    name: nodesweep-report
    namespace: nodesweep
