{{- range $provider, $driver := include "hawser.drivers" . | fromYaml }}
{{- $values := (get $.Values.providers $provider).csiDriver }}
{{- $existing := lookup "storage.k8s.io/v1" "CSIDriver" "" $driver.name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing) }}
{{- if and $values.create (or (not $existing) (deepEqual $owner (list $.Release.Namespace $.Release.Name))) }}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ $driver.name }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  attachRequired: {{ $driver.csiDriver.attachRequired }}
  podInfoOnMount: {{ $driver.csiDriver.podInfoOnMount }}
  fsGroupPolicy: {{ $driver.csiDriver.fsGroupPolicy }}
  seLinuxMount: {{ $values.seLinuxMount }}
  {{- if and $driver.refreshesLimit (semverCompare ">=1.34.0-0" $.Capabilities.KubeVersion.Version) }}
  nodeAllocatableUpdatePeriodSeconds: 300
  {{- end }}
{{- end }}
{{- end }}
