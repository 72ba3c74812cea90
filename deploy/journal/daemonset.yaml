apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodesweep
  namespace: nodesweep
spec:
  template:
    spec:
      # The kubelet stops critical pods last, so the agent sees the others end.
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 12
      securityContext:
        supplementalGroups: [0] # The kubelet's logs are 0640 root:root.
      initContainers:
        # The kubelet makes the directory for root. Its owner can hand it to a group with no capability.
        - name: prepare
          image: nodesweep:dev
          imagePullPolicy: IfNotPresent
          args: [journal, prepare, /var/log/nodesweep]
          resources:
            requests: {cpu: 5m, memory: 24Mi}
            limits: {memory: 256Mi}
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
      containers:
        - name: nodesweep
          lifecycle:
            preStop:
              sleep: {seconds: 8} # The other critical pods get 10 s on Talos, and their statuses arrive after they end.
          volumeMounts:
            - {name: journal, mountPath: /var/log/nodesweep}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: journal
          hostPath: {path: /var/log/nodesweep, type: DirectoryOrCreate}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
