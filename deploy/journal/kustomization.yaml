# Add this under "components" beside ../daemonset or ../compat. docs/history.md says what it costs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [quota.yaml]
patches:
  - path: daemonset.yaml
  - target: {kind: DaemonSet, name: nodesweep}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --journal=/var/log/nodesweep}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --pod-logs=/var/log/pods}
  # Only this level allows a hostPath. It is set in two places, since ../namespace may come before this component or after it.
  - target: {kind: ConfigMap, name: nodesweep-pod-security}
    patch: |
      - {op: replace, path: /data/level, value: privileged}
  - target: {kind: Namespace, name: nodesweep}
    patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: nodesweep
        labels:
          pod-security.kubernetes.io/enforce: privileged
          pod-security.kubernetes.io/warn: privileged
