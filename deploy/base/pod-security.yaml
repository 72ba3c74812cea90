# The Pod Security level that the install needs, for ../namespace to read. kustomize leaves this object out of its output.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodesweep-pod-security
  namespace: nodesweep
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  level: restricted
