# Add this under "components" beside ../daemonset or ../compat, so that no agent is created on a node that is
# shutting down. A node with a NoSchedule taint that is not in the list then gets none: nodesweep status names it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../helm/files/quiet-reboot]
