apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    # The account is known by its name in any namespace, or by the mark in its role, so neither a move nor a rename lifts the guard.
    # An administrator's wildcard covers the mark too, and also a verb that no role of ours has.
    - name: is-nodesweep
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') && (
        request.userInfo.username.endsWith(':nodesweep') ||
        authorizer.group('nodesweep').resource('policy').check('obey').allowed() &&
        !authorizer.group('nodesweep').resource('policy').check('never-granted').allowed())
  variables:
    - name: nodes
      expression: request.userInfo.?extra['authentication.kubernetes.io/node-name'].orValue([])
    - name: controllers
      expression: >-
        oldObject.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))
        .map(o, o.kind + (o.apiVersion.contains('/') ? '.' + o.apiVersion.split('/')[0] : ''))
  # Admission runs again once deletionTimestamp is set, so that field cannot be checked here.
  validations:
    - expression: oldObject.spec.?nodeName.orValue('') in variables.nodes
      message: nodesweep may delete pods only on the node that its token is bound to
      reason: Forbidden
    - expression: oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']
      message: nodesweep may delete only terminated pods
      reason: Forbidden
    - expression: variables.controllers.exists(c, !(c in ['Job.batch', 'Node']))
      message: nodesweep may delete only pods with a controller other than a Job or a Node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesweep
  labels:
    app.kubernetes.io/name: nodesweep
spec:
  policyName: nodesweep
  validationActions: [Deny]
