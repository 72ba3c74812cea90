{{- if ne (toString .Values.enabled) "false" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesweep
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
rules:
{{- if eq (include "nodesweep.scope" .) "node-identity" }}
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
{{- else }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- end }}
{{- if eq (include "nodesweep.scope" .) "policy" }}
  # This grants nothing. It is the mark by which the admission policy knows the account, whatever its name.
  - apiGroups: [nodesweep]
    resources: [policy]
    verbs: [obey]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesweep
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesweep}
subjects:
  - kind: ServiceAccount
    name: nodesweep
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
