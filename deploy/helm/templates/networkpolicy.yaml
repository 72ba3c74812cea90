{{- if ne (toString .Values.enabled) "false" }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nodesweep
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: metrics}
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - {protocol: TCP, port: {{ int . }}}
        {{- end }}
{{- end }}
{{- end }}
