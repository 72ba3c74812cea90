# Add this under "components" beside ../daemonset or ../compat. It needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [podmonitor.yaml, networkpolicy.yaml, ../helm/files]
