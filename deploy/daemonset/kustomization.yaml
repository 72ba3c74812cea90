# Kubernetes 1.36 and later: each agent acts as its own node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, role.yaml, daemonset.yaml]
