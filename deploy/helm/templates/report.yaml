{{- if and (ne (toString .Values.enabled) "false") (dig "enabled" false (.Values.report | default dict)) }}
{{- /* Its label differs from the agents', so that nothing takes it for an install, or its pods for agents. */}}
{{- $name := dict "app.kubernetes.io/name" "nodesweep-report" }}
{{- $agentsMeta := include "nodesweep.meta" (list .) | fromYaml }}
{{- $meta := mergeOverwrite $agentsMeta (dict "labels" $name) | toYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesweep-report
  namespace: {{ .Release.Namespace | quote }}
  {{- $meta | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesweep-report
  {{- $meta | nindent 2 }}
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
  {{- $meta | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesweep-report}
subjects:
  - kind: ServiceAccount
    name: nodesweep-report
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesweep-report
  namespace: {{ .Release.Namespace | quote }}
  {{- $meta | nindent 2 }}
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
  namespace: {{ .Release.Namespace | quote }}
  {{- $meta | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodesweep-report}
subjects:
  - kind: ServiceAccount
    name: nodesweep-report
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nodesweep-report
  namespace: {{ .Release.Namespace | quote }}
  {{- $meta | nindent 2 }}
spec:
  schedule: {{ .Values.report.schedule | quote }}
  {{- with .Values.report.timeZone }}
  timeZone: {{ . | quote }}
  {{- end }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 7
  failedJobsHistoryLimit: 7
  jobTemplate:
    metadata:
      labels:
        app.kubernetes.io/name: nodesweep-report
    spec:
      # A week. Without it, a Job that failed would stay until seven more had.
      ttlSecondsAfterFinished: 604800
      # A second try would only find the same.
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            {{- toYaml (fromYaml $meta).labels | nindent 12 }}
        spec:
          serviceAccountName: nodesweep-report
          enableServiceLinks: false
          restartPolicy: Never
          nodeSelector:
            kubernetes.io/os: linux
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          {{- with .Values.imagePullSecrets }}
          imagePullSecrets:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          containers:
            - name: report
              image: {{ include "nodesweep.image" . | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              args:
                - history
                - --summary
                - {{ printf "--since=%s" .Values.report.since | quote }}
                {{- with .Values.report.failOn }}
                - {{ printf "--fail-on=%s" (join "," .) | quote }}
                {{- end }}
              resources:
                {{- toYaml .Values.report.resources | nindent 16 }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
{{- end }}
