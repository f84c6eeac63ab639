{{- range $provider, $driver := include "hawser.drivers" . | fromYaml }}
{{- $class := (get $.Values.providers $provider).storageClass }}
{{- if $class.create }}
{{- $parameters := deepCopy ($class.parameters | default dict) }}
{{- if eq $provider "rbd" }}
  {{- range list "provisioner" "controller-publish" "controller-expand" "node-stage" }}
    {{- $prefix := printf "csi.storage.k8s.io/%s-secret-" . }}
    {{- $_ := merge $parameters (dict (print $prefix "name") $.Values.providers.rbd.classSecretName (print $prefix "namespace") $.Release.Namespace) }}
  {{- end }}
{{- end }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ quote $class.name }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
  {{- if $class.default }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
  {{- end }}
provisioner: {{ toYaml $driver.name }}
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: {{ $class.reclaimPolicy }}
{{- with $parameters }}
parameters:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
