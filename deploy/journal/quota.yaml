# GKE admits a pod of this priority outside kube-system only where a quota names it. It limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
