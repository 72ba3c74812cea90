{{- if .Values.monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list . .Values.monitoring.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodesweep
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.monitoring.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # A restarted container gets series of its own, so no counter ever resets. The dashboard counts on that.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_container_id], targetLabel: run, regex: ".*://(.{12}).*"}
{{- end }}
{{- if .Values.monitoring.alerts.enabled }}
{{- $rules := list }}
{{- range .Files.Get "files/alerts.yaml" | fromYamlArray }}
{{- if not (has .alert $.Values.monitoring.alerts.exclude) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list . .Values.monitoring.labels) | nindent 2 }}
spec:
  groups:
    - name: nodesweep
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesweep-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list . (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  nodesweep.json: {{ .Files.Get "files/nodesweep.json" | quote }}
{{- end }}
