# Its label differs from the agents', so that nothing takes it for an install, or its pods for agents.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nodesweep-report
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep-report
spec:
  schedule: "0 7 * * *"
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
            app.kubernetes.io/name: nodesweep-report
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
          containers:
            - name: report
              image: nodesweep:dev
              imagePullPolicy: IfNotPresent
              args: [history, --summary, --since=1d]
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
