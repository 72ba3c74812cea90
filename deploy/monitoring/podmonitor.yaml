apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  # The alerts know the job by this label's value, which stays if this object is renamed.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: nodesweep
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # A restarted container gets series of its own, so no counter ever resets. The dashboard counts on that.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_container_id], targetLabel: run, regex: ".*://(.{12}).*"}
