# Add this under "components" to give nodesweep a namespace of its own. Flux and Argo CD never prune it.
# Leave it out if you install into a namespace that holds anything else.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [namespace.yaml]
# The journal may have raised the level before this component was added.
replacements:
  - source: {kind: ConfigMap, name: nodesweep-pod-security, fieldPath: data.level}
    targets:
      - select: {kind: Namespace, name: nodesweep}
        fieldPaths:
          - metadata.labels.[pod-security.kubernetes.io/enforce]
          - metadata.labels.[pod-security.kubernetes.io/warn]
