apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  groups:
    - name: nodesweep
      rules:
        - alert: NodesweepAgentCutOff
          # Longer than the reboot of a lone control-plane node.
          expr: max by (node) (nodesweep_api_connected) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The nodesweep agent on {{ $labels.node }} cannot reach the API server, or is refused by it.
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepagentcutoff
        - alert: NodesweepAgentDown
          # The window bridges the restarts of one that crash-loops, each of which is a new target.
          expr: >-
            max by (node) (max_over_time(up{job="nodesweep"}[5m])) == 0
            or absent(up{job="nodesweep"})
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ if $labels.node }}The nodesweep agent on {{ $labels.node }} is down.{{ else }}No nodesweep agent is up.{{ end }}"
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepagentdown
        - alert: NodesweepDeletesFailing
          # The window is longer than the longest backoff, and shorter than the wait.
          expr: sum by (node, reason) (increase(nodesweep_delete_failures_total[10m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Deletes on {{ $labels.node }} keep failing ({{ $labels.reason }}).
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepdeletesfailing
        - alert: NodesweepConfigRejected
          # One ConfigMap serves every agent, so this is one alert and not one a node.
          expr: count(nodesweep_config_last_reload_successful == 0) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The nodesweep config is rejected by {{ $value }} agents, which will not start again with it.
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepconfigrejected
        - alert: NodesweepNodeWithoutAgent
          # After a reboot the DaemonSet controller can back off for 15 minutes.
          expr: max by (node) (kube_node_status_condition{condition="Ready", status="true"}) == 1 unless on (node) nodesweep_build_info
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The node {{ $labels.node }} is Ready and has no nodesweep agent.
            runbook_url: https://github.com/nodesweep/nodesweep/blob/main/docs/operating.md#nodesweepnodewithoutagent
