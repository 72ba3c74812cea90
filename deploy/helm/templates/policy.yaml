{{- if ne (toString .Values.enabled) "false" }}
{{- if eq (include "nodesweep.scope" .) "policy" }}
{{- $owners := dig "owners" (list "ReplicaSet.apps" "StatefulSet.apps" "DaemonSet.apps") (.Values.config | default dict) }}
{{- $allowed := list }}
{{- range $owners }}
{{- /* The agent counts the old extensions group as apps. */}}
{{- $owner := regexReplaceAll "^([^.]+)[.]extensions$" . "${1}.apps" }}
{{- $allowed = concat $allowed (list $owner (regexReplaceAll "^([^.]+)[.]apps$" $owner "${1}.extensions")) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesweep
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    # Any namespace, so that moving the install does not silently lift the guard.
    - name: is-nodesweep
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:nodesweep$')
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
    - expression: {{ printf "variables.controllers.exists(c, c in %s)" (toJson (uniq $allowed)) | quote }}
      message: nodesweep may delete only pods whose controller is in the chart's config.owners
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesweep
  {{- include "nodesweep.meta" (list .) | nindent 2 }}
spec:
  policyName: nodesweep
  validationActions: [Deny]
{{- end }}
{{- end }}
