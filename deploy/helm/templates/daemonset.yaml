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
    type: RollingUpdate
    # Nothing depends on an agent being up, and one node at a time takes hours on a large cluster.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      # There is no checksum of the config here: the agent reloads it.
      labels:
        {{- toYaml (mergeOverwrite (dict "app.kubernetes.io/name" "nodesweep") (.Values.labels | default dict) (.Values.podLabels | default dict)) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: nodesweep
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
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
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: GOMEMLIMIT
              value: {{ .Values.goMemLimit | quote }}
          ports:
            - {name: metrics, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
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
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The whole directory: a subPath mount never sees an edit.
            - {name: config, mountPath: /etc/nodesweep, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nodesweep}
