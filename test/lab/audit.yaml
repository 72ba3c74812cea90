# The tests judge from the server's own record: each deleted pod as it stood, each change of a
# node's status, and every request of nodesweep's.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: RequestResponse
    verbs: [delete, deletecollection]
    resources: [{resources: [pods]}]
  - level: RequestResponse
    resources: [{resources: [nodes/status]}]
  - level: Metadata
    userGroups: ["system:serviceaccounts:nodesweep"]
