# RBAC cannot name a node, so policy.yaml narrows the deletes. Nothing narrows the reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesweep
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # This grants nothing. It is the mark by which the admission policy knows the account, whatever its name.
  - apiGroups: [nodesweep]
    resources: [policy]
    verbs: [obey]
