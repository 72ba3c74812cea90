apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodesweep-crash
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  groups:
    - name: nodesweep-crash
      rules:
        - alert: NodesweepNodeCrashed
          expr: >-
            max by (node) (nodesweep_last_reboot_info{kind="crash"})
            and on (node) (time() - nodesweep_last_reboot_timestamp_seconds < 3600)
          labels: {severity: warning}
          annotations:
            summary: The node {{ $labels.node }} came back from a crash or a power cut in the last hour.
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepnodecrashed
