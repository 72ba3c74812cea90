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
    # The defaults. docs/configuration.md has the keys.
    {}
