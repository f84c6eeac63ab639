{{- $name := include "hawser.fullname" . -}}
{{- $account := include "hawser.serviceAccount" . -}}
{{- $subject := printf "{kind: ServiceAccount, name: %q, namespace: %q}" $account .Release.Namespace -}}
{{- $drivers := include "hawser.drivers" . | fromYaml -}}
{{- if .Values.controller.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
  {{- with merge (include "hawser.provider.additions" . | fromYaml).serviceAccountAnnotations .Values.controller.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if or (not .Values.controller.clusterId) $drivers.vsphere }}
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- end }}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattributesclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, patch]
  # It creates them only for in-tree volumes, which the snapshot-controller refuses.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range $drivers }}
      - hawser-{{ replace "." "-" .name }}
      {{- end }}
    verbs: [get, update]
  # The CSI sidecars' leases may be in any namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range $drivers }}
      {{- include "hawser.sidecarLeases" . | nindent 6 }}
      {{- end }}
    verbs: [get, list, update]
  {{- $failover := .Values.controller.failover | default dict }}
  {{- if or $failover.enabled $failover.fenceAfter }}
  # To remove the evicted pods of a dead node sooner than Kubernetes does.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  {{- end }}
  {{- if $drivers.vsphere }}
  # The vendor's record of which disk an in-tree volume's path stands for.
  - apiGroups: [cns.vmware.com]
    resources: [cnsvspherevolumemigrations]
    verbs: [list, create, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {{ $subject }}
{{- $grant := dict "root" . "account" $account }}
{{- range $provider, $_ := $drivers }}
  {{- with (get $.Values.providers $provider).secretNamespaces }}
    {{- /* Classes and volumes name Secrets. Azure Files also keeps a storage account's key in one. */}}
    {{- $verbs := ternary "get, create" "get" (eq $provider "azure-files") }}
    {{- include "hawser.grant.secrets" (merge (dict "name" (printf "%s-%s-secrets" $name $provider) "verbs" $verbs "namespaces" .) $grant) }}
  {{- end }}
{{- end }}
{{- $azure := .Values.providers.azure }}
{{- if and (or $drivers.azure (get $drivers "azure-files")) (not $azure.configSecret.name) (not $azure.configHostPath) }}
  {{- include "hawser.grant" (merge (dict "name" (print $name "-azure-config") "namespace" "kube-system" "rules" (include "hawser.rules.azure" .)) $grant) }}
{{- end }}
{{- if $drivers.vsphere }}
  {{- $namespace := ternary .Values.providers.vsphere.namespace "*" .Values.providers.vsphere.namespacedRole }}
  {{- include "hawser.grant" (merge (dict "name" (print $name "-vsphere") "namespace" $namespace "rules" (include "hawser.rules.vsphere" .)) $grant) }}
{{- end }}
{{- include "hawser.grant" (merge (dict "name" $name "namespace" .Release.Namespace "rules" (include "hawser.rules.leases" .)) $grant) }}
