# The token may do nothing as itself. It may act as the node that its pod runs on, for these verbs only,
# and the Node authorizer and NodeRestriction then hold it to that node's own objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [nodes]
    verbs: ["impersonate:associated-node"]
  - apiGroups: [""]
    resources: [pods]
    verbs:
      - impersonate-on:associated-node:list
      - impersonate-on:associated-node:watch
      - impersonate-on:associated-node:delete
  - apiGroups: [""]
    resources: [nodes]
    verbs:
      - impersonate-on:associated-node:list
      - impersonate-on:associated-node:watch
  - apiGroups: [""]
    resources: [events]
    verbs:
      - impersonate-on:associated-node:create
