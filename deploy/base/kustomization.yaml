# What every install has. Apply ../daemonset, ../compat or ../cronjob, and only one of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [account.yaml, config.yaml, pod-security.yaml]
