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
          # It looks back, since the series end at the node's next reboot.
          expr: >-
            max by (node) (max_over_time(
            (nodesweep_last_reboot_timestamp_seconds and ignoring (kind) nodesweep_last_reboot_info{kind="crash"})[1h:15s]
            )) > time() - 3600
          labels: {severity: warning}
          annotations:
            summary: The node {{ $labels.node }} came back from a crash or a power cut in the last hour.
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepnodecrashed
