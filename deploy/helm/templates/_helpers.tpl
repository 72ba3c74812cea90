{{/* The scope, with auto resolved. */}}
{{- define "nodesweep.scope" -}}
{{- if ne .Values.scope "auto" }}{{ .Values.scope }}
{{- else if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}node-identity
{{- else }}policy{{ end }}
{{- end }}

{{/* An object's labels and annotations, from (list ROOT MORE-LABELS...). */}}
{{- define "nodesweep.meta" -}}
{{- $values := (first .).Values }}
{{- $labels := mergeOverwrite (dict) ($values.commonLabels | default dict) ($values.labels | default dict) }}
{{- range rest . }}{{ $labels = mergeOverwrite $labels (. | default dict) }}{{ end -}}
labels:
  {{- toYaml (set $labels "app.kubernetes.io/name" "nodesweep") | nindent 2 }}
{{- with $values.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nodesweep.image" -}}
{{- with .Values.image }}{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}{{ end }}
{{- end }}
