# Add this under "components" beside ../monitoring, to be alerted when a node has crashed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [../helm/files/crash]
