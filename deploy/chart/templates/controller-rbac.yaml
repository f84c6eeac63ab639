{{- $name := include "hawser.fullname" . -}}
{{- $account := include "hawser.serviceAccount" . -}}
{{- $subject := printf "{kind: ServiceAccount, name: %q, namespace: %q}" $account .Release.Namespace -}}
{{- $files := get .Values.providers "azure-files" -}}
{{- $vsphere := .Values.providers.vsphere -}}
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
  {{- if not .Values.controller.clusterId }}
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
      {{- range include "hawser.drivers" . | fromYaml }}
      - hawser-{{ replace "." "-" .name }}
      {{- end }}
    verbs: [get, update]
  # The CSI sidecars' leases may be in any namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range include "hawser.drivers" . | fromYaml }}
      {{- include "hawser.sidecarLeases" . | nindent 6 }}
      {{- end }}
    verbs: [get, list, update]
  {{- if or $files.enabled .Values.providers.rbd.enabled }}
  # Those that classes and volumes name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  {{- end }}
  {{- if $files.enabled }}
  # A storage account's key, in the namespace of a claim.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  {{- if $vsphere.enabled }}
  # The vendor's record of which disk an in-tree volume's path stands for.
  - apiGroups: [cns.vmware.com]
    resources: [cnsvspherevolumemigrations]
    verbs: [list, create, delete]
  {{- if not $vsphere.namespacedRole }}
  {{- include "hawser.vsphere.rules" . | nindent 2 }}
  {{- end }}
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
{{- $azure := .Values.providers.azure }}
{{- if and $azure.enabled (not $azure.configSecret.name) (not $azure.configHostPath) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-azure-config
  namespace: kube-system
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
rules:
  # Azure's configuration, where it is not a file.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [azure-cloud-provider]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-azure-config
  namespace: kube-system
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-azure-config}
subjects:
  - {{ $subject }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {{ $subject }}
