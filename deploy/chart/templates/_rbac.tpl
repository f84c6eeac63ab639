{{/*
A role and its binding to a ServiceAccount of the release. Takes `root`, `name`, `account`, `rules` as YAML, and a
`namespace`, which is "*" for the whole cluster.
*/}}
{{- define "hawser.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (eq .namespace "*") -}}
{{- range $binding := list false true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ if $binding }}Binding{{ end }}
metadata:
  name: {{ $.name }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.namespace }}
  {{- end }}
  labels:
    {{- include "hawser.labels" $.root | nindent 4 }}
{{- if $binding }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- else }}
rules:
  {{- $.rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The same for Secrets. Takes `root`, `name`, `account`, `verbs` and `namespaces`. */}}
{{- define "hawser.grant.secrets" -}}
{{- $rules := printf "- apiGroups: [\"\"]\n  resources: [secrets]\n  verbs: [%s]" .verbs -}}
{{- range ternary (list "*") (uniq .namespaces) (has "*" .namespaces) }}
{{- include "hawser.grant" (dict "root" $.root "name" $.name "account" $.account "namespace" . "rules" $rules) }}
{{- end }}
{{- end }}

{{- define "hawser.rules.leases" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
{{- end }}

{{- define "hawser.rules.azure" -}}
# Azure's configuration, where it is not a file.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [azure-cloud-provider]
  verbs: [get]
{{- end }}

{{- define "hawser.rules.vsphere" -}}
# The vendor's record of which vCenter has a volume.
- apiGroups: [cns.vmware.com]
  resources: [cnsvolumeinfoes]
  verbs: [create, delete]
# The cluster's ID in vCenter, where the config file has none.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [vsphere-csi-cluster-id]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}

{{/* Takes the start-up taints that the account removes. */}}
{{- define "hawser.rules.node" -}}
{{- if . -}}
# The patch removes start-up taints.
{{ end -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get{{ if . }}, patch{{ end }}]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [get]
{{- end }}
