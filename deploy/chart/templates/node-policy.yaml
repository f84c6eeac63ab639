{{- range $name, $taints := include "hawser.node.accounts" . | fromYaml }}
{{- if and $taints $.Values.node.admissionPolicy.enabled (semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version) }}
---
# RBAC cannot narrow a patch to one Node or one field, and the plugin's token is on every node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: node-plugin
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ $name }}"
  variables:
    - name: startupTaints
      expression: {{ toJson $taints | squote }}
    - name: before
      expression: oldObject.spec.?taints.orValue([])
    - name: after
      expression: object.spec.?taints.orValue([])
    # As maps, so that fields which Kubernetes adds later are compared too.
    - name: sections
      expression: >-
        [[dyn(oldObject.metadata), dyn(object.metadata)], [dyn(oldObject.spec), dyn(object.spec)]]
  validations:
    - expression: >-
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
      message: Hawser's node plugin may change only the Node that its pod runs on
      reason: Forbidden
    - expression: >-
        variables.sections.all(pair, pair.all(side, side.all(field,
          field in ["taints", "managedFields"] ||
          (field in pair[0] && field in pair[1] && pair[0][field] == pair[1][field]))))
      message: Hawser's node plugin may change only a Node's taints
      reason: Forbidden
    - expression: >-
        variables.after.all(taint, taint in variables.before) &&
        variables.before.all(taint, taint in variables.after || taint.key in variables.startupTaints)
      message: Hawser's node plugin may only remove its start-up taint
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
