# Add this under "components" beside ../daemonset or ../compat. It needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [podmonitor.yaml, alerts.yaml, networkpolicy.yaml]
configMapGenerator:
  - name: nodesweep-dashboard
    namespace: nodesweep
    files: [nodesweep.json]
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: nodesweep
        grafana_dashboard: "1"
