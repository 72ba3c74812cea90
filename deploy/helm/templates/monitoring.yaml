{{- if ne (toString .Values.enabled) "false" }}
{{- if .Values.monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list . .Values.monitoring.labels) | nindent 2 }}
spec:
  # The alerts know the job by this label's value, which stays if this object is renamed.
  jobLabel: app.kubernetes.io/name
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
{{- range $file := compact (list "files/alerts.yaml" (ternary "files/unclean/alerts.yaml" "" (.Values.monitoring.alerts.uncleanShutdown | default false)) (ternary "files/crash/alerts.yaml" "" (.Values.monitoring.alerts.crash | default false))) }}
{{- $group := first ($.Files.Get $file | fromYaml).spec.groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- if not (has .alert $.Values.monitoring.alerts.exclude) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $group.name }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list $ $.Values.monitoring.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesweep-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- $meta := include "nodesweep.meta" (list . (dict "grafana_dashboard" "1")) | fromYaml }}
  {{- /* Flux would take Grafana's variables for its own, and empty them. */}}
  {{- toYaml (merge $meta (dict "annotations" (dict "kustomize.toolkit.fluxcd.io/substitute" "disabled"))) | nindent 2 }}
data:
  nodesweep.json: {{ .Files.Get "files/nodesweep.json" | quote }}
{{- end }}
{{- end }}
