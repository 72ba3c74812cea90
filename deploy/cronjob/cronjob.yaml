apiVersion: batch/v1
kind: CronJob
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            app.kubernetes.io/name: nodesweep
        spec:
          serviceAccountName: nodesweep
          enableServiceLinks: false
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
          nodeSelector:
            kubernetes.io/os: linux
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: nodesweep
              image: nodesweep:dev
              imagePullPolicy: IfNotPresent
              args: [sweep, --all-nodes, --min-age-at-least, 1h, --config=/etc/nodesweep/config.yaml]
              env:
                - name: GOMEMLIMIT
                  value: 200MiB
              # It holds the whole cluster's ended pods, where an agent holds one node's.
              resources:
                requests: {cpu: 50m, memory: 32Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              terminationMessagePolicy: File # It writes its own error there. Its log has other pods' text.
              volumeMounts:
                - {name: config, mountPath: /etc/nodesweep, readOnly: true}
          volumes:
            - name: config
              configMap: {name: nodesweep}
