# Add this under "components" beside ../monitoring, to be alerted when a reboot does not stop a workload cleanly.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [../helm/files/unclean]
