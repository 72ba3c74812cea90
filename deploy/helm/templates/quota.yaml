{{- if and (ne (toString .Values.enabled) "false") (dig "enabled" false (.Values.journal | default dict)) }}
# GKE admits a pod of this priority outside kube-system only where a quota names it. It limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | default "system-node-critical" | quote }}]}
{{- end }}
