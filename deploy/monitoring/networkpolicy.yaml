apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nodesweep
  namespace: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nodesweep
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: metrics}
  # The API server has no selector, so its ports stand for it. The agent needs no DNS.
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
