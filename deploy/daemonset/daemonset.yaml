apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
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
      labels:
        app.kubernetes.io/name: nodesweep
    spec:
      serviceAccountName: nodesweep
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      # Otherwise a tainted node is silently never swept.
      tolerations:
        - operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodesweep
          image: nodesweep:dev
          imagePullPolicy: IfNotPresent
          args: [run, --config=/etc/nodesweep/config.yaml, --impersonate-node]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: GOMEMLIMIT
              value: 28MiB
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
          resources:
            requests: {cpu: 5m, memory: 24Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: File # It writes its own error there. Its log has other pods' text.
          volumeMounts:
            # The whole directory: a subPath mount never sees an edit.
            - {name: config, mountPath: /etc/nodesweep, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nodesweep}
