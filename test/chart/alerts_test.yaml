rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: an ordinary reboot fires nothing
    # The only control-plane node, a, is down for 10 minutes, and its agent then waits out a backoff
    # of 15. The agent of b is cut off meanwhile, and a few of its deletes fail.
    interval: 1m
    input_series:
      - {series: 'kube_node_status_condition{node="a", condition="Ready", status="true"}', values: 1x15 0x4 1x70}
      - {series: 'kube_node_status_condition{node="b", condition="Ready", status="true"}', values: 1x90}
      - {series: 'nodesweep_build_info{node="a", run="1"}', values: 1x9 stale}
      - {series: 'nodesweep_build_info{node="a", run="2"}', values: _x36 1x54}
      - {series: 'nodesweep_build_info{node="b"}', values: 1x90}
      - {series: 'up{job="nodesweep", node="a", run="1"}', values: 1x9 0x12 stale}
      - {series: 'up{job="nodesweep", node="a", run="2"}', values: _x36 1x54}
      - {series: 'up{job="nodesweep", node="b"}', values: 1x90}
      - {series: 'nodesweep_api_connected{node="a", run="1"}', values: 1x8 0 stale}
      - {series: 'nodesweep_api_connected{node="a", run="2"}', values: _x36 0 1x53}
      - {series: 'nodesweep_api_connected{node="b"}', values: 1x9 0x10 1x69}
      - {series: 'nodesweep_delete_failures_total{node="b", reason="unreachable"}', values: 0x9 8x10 9x69}
      - {series: 'nodesweep_config_last_reload_successful{node="b"}', values: 1x90}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m
        exp_samples: []
      - expr: count(count_over_time(ALERTS{alertstate="pending"}[90m]))
        eval_time: 90m
        exp_samples: [{value: 5}]

  - name: each lasting fault fires, and stops when it is mended
    interval: 1m
    input_series:
      - {series: 'nodesweep_api_connected{node="a"}', values: 0x59 1x30}
      - {series: 'nodesweep_config_last_reload_successful{node="a"}', values: 0x59 1x30}
      - {series: 'nodesweep_config_last_reload_successful{node="b"}', values: 0x59 1x30}
      # One refused pod, at its longest backoff.
      - series: 'nodesweep_delete_failures_total{node="b", reason="refused"}'
        values: 1x5 2x5 3x5 4x5 5x5 6x5 7x5 8x5 9x5 10x36
      - {series: 'kube_node_status_condition{node="c", condition="Ready", status="true"}', values: 1x90}
      - {series: 'kube_node_status_condition{node="down", condition="Ready", status="true"}', values: 0x90}
      - {series: 'nodesweep_build_info{node="c"}', values: _x60 1x30}
      # An agent in a crash loop is a new target at each restart.
      - {series: 'up{job="nodesweep", node="c", run="1"}', values: 0x19 stale}
      - {series: 'up{job="nodesweep", node="c", run="2"}', values: _x22 0x37 1x30}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="NodesweepAgentCutOff", node="a"}', value: 1}
          - {labels: '{alertname="NodesweepAgentDown", node="c"}', value: 1}
          - {labels: '{alertname="NodesweepConfigRejected"}', value: 1}
          - {labels: '{alertname="NodesweepDeletesFailing", node="b"}', value: 1}
          - {labels: '{alertname="NodesweepNodeWithoutAgent", node="c"}', value: 1}
      - expr: ALERTS
        eval_time: 80m
        exp_samples: []

  - name: with no agent at all, and no kube-state-metrics
    interval: 1m
    input_series:
      - {series: 'up{job="nodesweep", node="a"}', values: 1x9 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="NodesweepAgentDown"}', value: 1}]

  - name: an unclean exit in a reboot fires for an hour, from its series' first sample, and an eviction does not
    interval: 1m
    input_series:
      - {series: 'up{job="nodesweep", node="a"}', values: 1x200}
      - {series: 'nodesweep_unclean_exits_total{workload_namespace="shop", workload="Deployment/a", outcome="killed", ended_by="reboot"}', values: _x10 2x139 3x50}
      - {series: 'nodesweep_unclean_exits_total{workload_namespace="shop", workload="Deployment/b", outcome="killed", ended_by="other"}', values: _x90 1x100}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing", workload="Deployment/a"})', eval_time: 11m, exp_samples: [{value: 1}]}
      - {expr: ALERTS, eval_time: 100m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing", workload="Deployment/a"})', eval_time: 160m, exp_samples: [{value: 1}]}

  - name: a crash fires for an hour, and a graceful reboot does not
    interval: 1m
    input_series:
      - {series: 'up{job="nodesweep", node="a"}', values: 1x100}
      - {series: 'nodesweep_last_reboot_info{node="a", kind="crash"}', values: _x10 1x90}
      - {series: 'nodesweep_last_reboot_timestamp_seconds{node="a"}', values: _x10 600x90}
      - {series: 'nodesweep_last_reboot_info{node="b", kind="graceful"}', values: _x10 1x90}
      - {series: 'nodesweep_last_reboot_timestamp_seconds{node="b"}', values: _x10 600x90}
    promql_expr_test:
      - {expr: 'count by (node) (ALERTS{alertstate="firing"})', eval_time: 11m, exp_samples: [{labels: '{node="a"}', value: 1}]}
      - {expr: ALERTS, eval_time: 75m, exp_samples: []}

  - name: both last their hour, though the node reboots again or its agent is upgraded
    interval: 1m
    input_series:
      - {series: 'up{job="nodesweep", node="a"}', values: 1x100}
      - {series: 'nodesweep_last_reboot_info{node="a", run="1", kind="crash"}', values: _x10 1x5 stale}
      - {series: 'nodesweep_last_reboot_timestamp_seconds{node="a", run="1"}', values: _x10 600x5 stale}
      - {series: 'nodesweep_unclean_exits_total{run="1", workload_namespace="shop", workload="Deployment/a", outcome="killed", ended_by="reboot"}', values: _x10 1x5 stale}
      - {series: 'nodesweep_last_reboot_info{node="a", run="2", kind="graceful"}', values: _x20 1x80}
      - {series: 'nodesweep_last_reboot_timestamp_seconds{node="a", run="2"}', values: _x20 1200x80}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 68m, exp_samples: [{value: 2}]}
      - {expr: ALERTS, eval_time: 72m, exp_samples: []}
