# Kubernetes 1.30 and later: one pass over the cluster a day, and no pod per node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, role.yaml, cronjob.yaml]
