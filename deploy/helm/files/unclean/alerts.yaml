apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodesweep-unclean
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  groups:
    - name: nodesweep-unclean
      rules:
        - alert: NodesweepUncleanShutdown
          # A series starts at its first count, which increase() would miss, and it ends with its agent.
          expr: >-
            sum by (workload_namespace, workload, outcome) (
            (max_over_time(nodesweep_unclean_exits_total{ended_by="reboot"}[1h]) - max_over_time(nodesweep_unclean_exits_total[1h] offset 1h))
            or max_over_time(nodesweep_unclean_exits_total{ended_by="reboot"}[1h])) > 0
          labels: {severity: info}
          annotations:
            summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} did not stop cleanly: {{ $labels.outcome }}."
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepuncleanshutdown
