{{- if ne (toString .Values.enabled) "false" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
{{- end }}
