# The chart can read only its own directory, so the one copy of these is here. deploy/monitoring takes them from it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [alerts.yaml]
configMapGenerator:
  - name: nodesweep-dashboard
    namespace: nodesweep
    files: [nodesweep.json]
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: nodesweep
        grafana_dashboard: "1"
      annotations:
        # Flux would take Grafana's variables for its own, and empty them.
        kustomize.toolkit.fluxcd.io/substitute: disabled
