# Add this under "components" beside ../daemonset or ../compat, for a daily summary in a Job's log. docs/security.md says what its rights allow.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [role.yaml, cronjob.yaml]
