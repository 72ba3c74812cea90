# No toleration says "every taint but not-ready:NoSchedule", so the other NoSchedule taints are named.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodesweep
  namespace: nodesweep
spec:
  template:
    spec:
      tolerations:
        - {operator: Exists, effect: NoExecute}
        - {operator: Exists, effect: NoSchedule, key: node-role.kubernetes.io/control-plane}
        - {operator: Exists, effect: NoSchedule, key: node-role.kubernetes.io/master}
        - {operator: Exists, effect: NoSchedule, key: CriticalAddonsOnly}
        - {operator: Exists, effect: NoSchedule, key: dedicated}
        - {operator: Exists, effect: NoSchedule, key: kubernetes.io/arch}
        - {operator: Exists, effect: NoSchedule, key: nvidia.com/gpu}
        - {operator: Exists, effect: NoSchedule, key: amd.com/gpu}
        - {operator: Exists, effect: NoSchedule, key: cloud.google.com/gke-spot}
        - {operator: Exists, effect: NoSchedule, key: kubernetes.azure.com/scalesetpriority}
