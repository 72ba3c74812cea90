{{- if ne (toString .Values.enabled) "false" }}
{{- $journal := dig "enabled" false (.Values.journal | default dict) }}
{{- $lastLines := and $journal (dig "lastLines" true (.Values.journal | default dict)) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodesweep
  namespace: {{ .Release.Namespace | quote }}
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodesweep
  updateStrategy:
    {{- /* Nothing depends on an agent being up, and one node at a time takes hours on a large cluster. */}}
    {{- toYaml (.Values.updateStrategy | default (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxUnavailable" "25%"))) | nindent 4 }}
  template:
    metadata:
      # There is no checksum of the config here: the agent reloads it.
      labels:
        {{- toYaml (mergeOverwrite (dict "app.kubernetes.io/name" "nodesweep") (.Values.commonLabels | default dict) (.Values.labels | default dict) (.Values.podLabels | default dict)) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: nodesweep
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ if $journal }}12{{ else }}5{{ end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $tolerations := .Values.tolerations | default list }}
      {{- if .Values.quietReboot }}
      {{- $common := (.Files.Get "files/quiet-reboot/daemonset.yaml" | fromYaml).spec.template.spec.tolerations }}
      {{- $tolerations = concat $common (without $tolerations (dict "operator" "Exists")) }}
      {{- end }}
      {{- with concat $tolerations (.Values.extraTolerations | default list) }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName | default (ternary "system-node-critical" "" $journal) }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        {{- if $lastLines }}
        supplementalGroups: [0] # The kubelet's logs are 0640 root:root.
        {{- end }}
      {{- if $journal }}
      initContainers:
        # The kubelet makes the directory for root. Its owner can hand it to a group with no capability.
        - name: prepare
          image: {{ include "nodesweep.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [journal, prepare, /var/log/nodesweep]
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: File # It writes its own error there. Its log has other pods' text.
          volumeMounts:
            - {name: journal, mountPath: /var/log/nodesweep}
      {{- end }}
      containers:
        - name: nodesweep
          image: {{ include "nodesweep.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/nodesweep/config.yaml
            {{- if eq (include "nodesweep.scope" .) "node-identity" }}
            - --impersonate-node
            {{- end }}
            {{- if $journal }}
            - --journal=/var/log/nodesweep
            {{- end }}
            {{- if $lastLines }}
            - --pod-logs=/var/log/pods
            {{- end }}
          {{- if $journal }}
          lifecycle:
            preStop:
              sleep: {seconds: 8} # The other critical pods get 10 s on Talos, and their statuses arrive after they end.
          {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.goMemLimit }}
            - name: GOMEMLIMIT
              value: {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            initialDelaySeconds: 2 # A probe before the port is open would post a Warning.
            periodSeconds: 5
            timeoutSeconds: 3
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: File # It writes its own error there. Its log has other pods' text.
          volumeMounts:
            {{- if $journal }}
            - {name: journal, mountPath: /var/log/nodesweep}
            {{- end }}
            {{- if $lastLines }}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            {{- end }}
            # The whole directory: a subPath mount never sees an edit.
            - {name: config, mountPath: /etc/nodesweep, readOnly: true}
      volumes:
        {{- if $journal }}
        - name: journal
          hostPath: {path: {{ dig "hostPath" "/var/log/nodesweep" .Values.journal | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $lastLines }}
        - name: pod-logs
          hostPath: {path: {{ dig "podLogsPath" "/var/log/pods" .Values.journal | quote }}, type: Directory}
        {{- end }}
        - name: config
          configMap: {name: nodesweep}
{{- end }}
