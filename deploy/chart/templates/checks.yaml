{{- /* Mistakes that the schema could refuse only in words that would not help. */ -}}
{{- if not (include "hawser.drivers" . | fromYaml) -}}
  {{- fail (printf "no provider is enabled: set providers.NAME.enabled=true, where NAME is one of %s" (keys .Values.providers | sortAlpha | join ", ")) -}}
{{- end -}}
{{- if not .Values.image.repository -}}
  {{- fail "image.repository is not set: build deploy/Containerfile, push it to a registry of yours and name it here" -}}
{{- end -}}
{{- range $name, $provider := .Values.providers -}}
  {{- if and (not $provider.enabled) (or $provider.node.enabled $provider.storageClass.create) -}}
    {{- fail (printf "the node plugin and the class of providers.%s need providers.%s.enabled=true" $name $name) -}}
  {{- end -}}
{{- end -}}
{{- with .Values.providers.azure -}}
  {{- if and .configSecret.name .configHostPath -}}
    {{- fail "set providers.azure.configSecret.name or providers.azure.configHostPath, not both" -}}
  {{- end -}}
  {{- if and .workloadIdentity.tenantId (not .workloadIdentity.clientId) -}}
    {{- fail "providers.azure.workloadIdentity.tenantId needs a clientId" -}}
  {{- end -}}
{{- end -}}
{{- $drivers := include "hawser.drivers" . | fromYaml -}}
{{- if get $drivers "azure-files" -}}
  {{- if not (get .Values.providers "azure-files").secretNamespaces -}}
    {{- fail "providers.azure-files.secretNamespaces is empty, so no storage account's key could be stored" -}}
  {{- end -}}
{{- end -}}
{{- if $drivers.cinder -}}
  {{- $cinder := .Values.providers.cinder -}}
  {{- range $name, $cloud := $cinder.clouds -}}
    {{- if and $cloud.additionalTopology (not $cinder.withTopology) -}}
      {{- fail (printf "providers.cinder.clouds.%s.additionalTopology needs providers.cinder.withTopology=true" $name) -}}
    {{- end -}}
    {{- range $otherName, $other := omit $cinder.clouds $name -}}
      {{- $apart := false -}}
      {{- range $key, $value := $cloud.nodeSelector -}}
        {{- $apart = or $apart (ne $value (dig $key $value $other.nodeSelector)) -}}
      {{- end -}}
      {{- if not $apart -}}
        {{- fail (printf "providers.cinder.clouds %s and %s could select the same node: give one label a different value in each nodeSelector" $name $otherName) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $drivers.rbd -}}
  {{- $rbd := .Values.providers.rbd -}}
  {{- if and .Values.image.digest (not $rbd.image.digest) (not $rbd.image.tag) -}}
    {{- fail "image.digest names the plain image, and rbd needs the one built with VARIANT=rbd: set providers.rbd.image.digest" -}}
  {{- end -}}
  {{- range $name, $driver := omit (.Files.Get "drivers.yaml" | fromYaml) "rbd" -}}
    {{- if eq $driver.name $rbd.driverName -}}
      {{- fail (printf "providers.rbd.driverName is the name of %s's driver" $name) -}}
    {{- end -}}
  {{- end -}}
  {{- if not $rbd.secretNamespaces -}}
    {{- fail "providers.rbd.secretNamespaces is empty, so no Ceph key could be read" -}}
  {{- end -}}
  {{- if $rbd.storageClass.create -}}
    {{- $parameters := $rbd.storageClass.parameters | default dict -}}
    {{- if not (and $parameters.clusterID (or $parameters.pool $parameters.topologyConstrainedPools)) -}}
      {{- fail "providers.rbd.storageClass.parameters needs a clusterID and a pool" -}}
    {{- end -}}
    {{- $namespace := dig "csi.storage.k8s.io/provisioner-secret-namespace" .Release.Namespace $parameters -}}
    {{- if not (or (has "*" $rbd.secretNamespaces) (has $namespace $rbd.secretNamespaces) (contains "${" $namespace)) -}}
      {{- fail (printf "providers.rbd.secretNamespaces lacks %s, where the class's Secret is" $namespace) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $folders := list -}}
{{- range (include "hawser.provider.additions" . | fromYaml).volumeMounts -}}
  {{- if has .mountPath $folders -}}
    {{- fail (printf "the controller would mount two volumes at %s: choose another ca.mountPath" .mountPath) -}}
  {{- end -}}
  {{- $folders = append $folders .mountPath -}}
{{- end -}}
{{- with .Values.controller.serviceAccount -}}
  {{- if and (not .create) (not .name) -}}
    {{- fail "controller.serviceAccount.create=false needs the account's name in controller.serviceAccount.name" -}}
  {{- end -}}
  {{- if and (not .create) (or .annotations (include "hawser.provider.additions" $ | fromYaml).serviceAccountAnnotations) -}}
    {{- fail "with controller.serviceAccount.create=false the chart cannot annotate the account: put annotations and workload identity on it yourself" -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.monitoring.prometheusRule.enabled (not .Values.monitoring.serviceMonitor.enabled) -}}
  {{- fail "monitoring.prometheusRule needs monitoring.serviceMonitor.enabled=true, whose labels its alerts select" -}}
{{- end -}}
