# Kubernetes 1.30 and later: plain grants, narrowed by an admission policy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../daemonset, policy.yaml]
configurations: [names.yaml]
patches:
  - path: role.yaml
  - target: {kind: DaemonSet, name: nodesweep}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/2, value: --impersonate-node}
      - {op: remove, path: /spec/template/spec/containers/0/args/2}
