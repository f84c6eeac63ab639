{{- range $provider, $driver := include "hawser.drivers" . | fromYaml }}
{{- $values := (get $.Values.providers $provider).csiDriver }}
{{- $existing := lookup "storage.k8s.io/v1" "CSIDriver" "" $driver.name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing) }}
{{- if and $values.create (or (not $existing) (deepEqual $owner (list $.Release.Namespace $.Release.Name))) }}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ toYaml $driver.name }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- toYaml $driver.csiDriver | nindent 2 }}
  {{- if and $driver.vendorNodeFields (not (get $.Values.providers $provider).node.enabled) }}
  {{- toYaml $driver.vendorNodeFields | nindent 2 }}
  {{- end }}
  seLinuxMount: {{ $values.seLinuxMount }}
  {{- if and $driver.refreshesLimit (semverCompare ">=1.34.0-0" $.Capabilities.KubeVersion.Version) }}
  nodeAllocatableUpdatePeriodSeconds: 300
  {{- end }}
{{- end }}
{{- end }}
