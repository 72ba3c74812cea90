# A plain ConfigMap, not a generated one: its name stays, so an edit reaches the agents without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
data:
  config.yaml: |
    # These are the defaults. A key that is left out keeps its default.
    owners: [ReplicaSet.apps, StatefulSet.apps, DaemonSet.apps]
    minAge: {shutdown: 0s, unmarked: 0s, rejected: 1m, evicted: 1h, other: 1h}
    settleTime: 30s
    namespaces: {include: [], exclude: []}
    selector: ""
    dryRun: false
    concurrency: 8
