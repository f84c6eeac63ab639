{{/*
What each provider adds to the controller: any of args, env, volumes, volumeMounts, initContainers, podLabels and
serviceAccountAnnotations. Each template takes the root context.
*/}}

{{- define "hawser.provider.aws" -}}
{{- $aws := .Values.providers.aws -}}
args:
  {{- with $aws.extraTags }}
  - {{ include "hawser.literal" (print "--aws-extra-tags=" (include "hawser.pairs" .)) }}
  {{- end }}
  {{- with $aws.k8sTagClusterId }}
  - {{ include "hawser.literal" (print "--aws-k8s-tag-cluster-id=" .) }}
  {{- end }}
env:
  {{- with $aws.region }}
  - {name: AWS_REGION, value: {{ quote . }}}
  {{- end }}
  {{- with $aws.credentialsSecret.name }}
  - name: AWS_ACCESS_KEY_ID
    valueFrom:
      secretKeyRef: {name: {{ quote . }}, key: {{ quote $aws.credentialsSecret.idKey }}}
  - name: AWS_SECRET_ACCESS_KEY
    valueFrom:
      secretKeyRef: {name: {{ quote . }}, key: {{ quote $aws.credentialsSecret.secretKey }}}
  {{- end }}
{{- end }}

{{/* For azure-files too. */}}
{{- define "hawser.provider.azure" -}}
{{- $azure := .Values.providers.azure -}}
{{- if or $azure.configSecret.name $azure.configHostPath }}
args: [--azure-config=/etc/hawser/azure/azure.json]
volumeMounts:
  - {name: azure-config, mountPath: /etc/hawser/azure, readOnly: true}
{{- end }}
{{- if $azure.configSecret.name }}
volumes:
  - name: azure-config
    secret:
      secretName: {{ quote $azure.configSecret.name }}
      items: [{key: {{ quote $azure.configSecret.key }}, path: azure.json}]
{{- else if $azure.configHostPath }}
{{- /* Usually only root may read the node's file. A copy lets the controller stay unprivileged. */}}
initContainers:
  - name: copy-azure-config
    {{- include "hawser.controller.image" . | nindent 4 }}
    command: [install, --mode=0444, /host/azure.json, /copy/azure.json]
    resources: {{ toJson .Values.controller.resources }}
    securityContext:
      runAsNonRoot: false
      runAsUser: 0
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: azure-host-config, mountPath: /host/azure.json, readOnly: true}
      - {name: azure-config, mountPath: /copy}
volumes:
  - name: azure-host-config
    hostPath: {path: {{ toJson $azure.configHostPath }}, type: File}
  - name: azure-config
    emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- end }}
{{- with $azure.workloadIdentity.clientId }}
podLabels:
  azure.workload.identity/use: "true"
serviceAccountAnnotations:
  azure.workload.identity/client-id: {{ quote . }}
  {{- with $azure.workloadIdentity.tenantId }}
  azure.workload.identity/tenant-id: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "hawser.provider.gce" -}}
{{- $gce := .Values.providers.gce -}}
args:
  {{- if $gce.configSecret.name }}
  - --gce-cloud-config=/etc/hawser/gce/cloud-config
  {{- end }}
  {{- with $gce.extraLabels }}
  - {{ include "hawser.literal" (print "--gce-extra-labels=" (include "hawser.pairs" .)) }}
  {{- end }}
{{- if $gce.credentialsSecret.name }}
env:
  - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /etc/hawser/gce/key.json}
{{- end }}
{{- if or $gce.credentialsSecret.name $gce.configSecret.name }}
volumeMounts:
  - {name: gce-config, mountPath: /etc/hawser/gce, readOnly: true}
volumes:
  - name: gce-config
    projected:
      sources:
        {{- range $path, $secret := dict "key.json" $gce.credentialsSecret "cloud-config" $gce.configSecret }}
        {{- if $secret.name }}
        - secret:
            name: {{ quote $secret.name }}
            items: [{key: {{ quote $secret.key }}, path: {{ $path }}}]
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}

{{- define "hawser.provider.cinder" -}}
{{- $cinder := .Values.providers.cinder -}}
args:
  - --cinder-cloud-config=/etc/config/{{ $cinder.configSecret.key }}
  - {{ include "hawser.literal" (print "--cinder-cluster=" $cinder.cluster) }}
  - --cinder-with-topology={{ $cinder.withTopology }}
{{ include "hawser.provider.secretAndCa" (dict "provider" "cinder" "values" $cinder "folder" "/etc/config") }}
{{- end }}

{{- define "hawser.provider.rbd" -}}
{{- $rbd := .Values.providers.rbd -}}
{{- $shared := include "hawser.rbd.shared" . | fromYaml -}}
{{- $instance := include "hawser.literal" (print "--rbd-instance-id=" $rbd.instanceId) -}}
args:
  {{- toYaml $shared.args | nindent 2 }}
  - {{ $instance }}
  {{- with $rbd.clusterName }}
  - {{ include "hawser.literal" (print "--rbd-cluster-name=" .) }}
  {{- end }}
{{ omit $shared "args" | toYaml }}
{{- end }}

{{- define "hawser.provider.vsphere" -}}
{{- $vsphere := .Values.providers.vsphere -}}
args:
  - --vsphere-config=/etc/cloud/{{ $vsphere.configSecret.key }}
  - --vsphere-namespace={{ $vsphere.namespace }}
  - --vsphere-high-density={{ $vsphere.highDensity }}
{{ include "hawser.provider.secretAndCa" (dict "provider" "vsphere" "values" $vsphere "folder" "/etc/cloud") }}
{{- end }}

{{/*
Takes `provider`, its `values` and a `folder`. All of the Secret goes where the vendor mounts it, so that paths in the
config file still hold. Kubelet updates a folder when the Secret changes, but never a subPath.
*/}}
{{- define "hawser.provider.secretAndCa" -}}
volumeMounts:
  - {name: {{ .provider }}-config, mountPath: {{ .folder }}, readOnly: true}
  {{- if .values.ca.volume }}
  - {name: {{ .provider }}-ca, mountPath: {{ clean .values.ca.mountPath | toJson }}, readOnly: true}
  {{- end }}
volumes:
  - name: {{ .provider }}-config
    secret: {secretName: {{ quote .values.configSecret.name }}}
  {{- if .values.ca.volume }}
  - {{ merge (dict "name" (print .provider "-ca")) .values.ca.volume | toJson }}
  {{- end }}
{{- end }}

{{/* What RBD's controller and node plugin must agree on. */}}
{{- define "hawser.rbd.shared" -}}
{{- $rbd := .Values.providers.rbd -}}
args:
  - --rbd-config=/etc/ceph-csi-config/{{ $rbd.configMap.key }}
  - --rbd-driver-name={{ $rbd.driverName }}
  {{- with $rbd.domainLabels }}
  - --rbd-domain-labels={{ join "," . }}
  {{- end }}
  {{- if $rbd.cephConfigMap.name }}
  - --rbd-ceph-conf=/etc/hawser/ceph/{{ $rbd.cephConfigMap.key }}
  {{- end }}
volumeMounts:
  - {name: rbd-config, mountPath: /etc/ceph-csi-config, readOnly: true}
  {{- if $rbd.cephConfigMap.name }}
  - {name: ceph-config, mountPath: /etc/hawser/ceph, readOnly: true}
  {{- end }}
volumes:
  - name: rbd-config
    configMap: {name: {{ quote $rbd.configMap.name }}}
  {{- with $rbd.cephConfigMap.name }}
  - name: ceph-config
    configMap: {name: {{ quote . }}}
  {{- end }}
{{- end }}

{{/* The enabled providers' additions, joined, as YAML. */}}
{{- define "hawser.provider.additions" -}}
{{- $all := dict "args" list "env" list "volumes" list "volumeMounts" list "initContainers" list "podLabels" dict "serviceAccountAnnotations" dict -}}
{{- $providers := list -}}
{{- range $provider, $_ := include "hawser.drivers" . | fromYaml -}}
  {{- $providers = append $providers (ternary "azure" $provider (eq $provider "azure-files")) | uniq -}}
{{- end -}}
{{- range $provider := $providers -}}
  {{- range $key, $added := include (print "hawser.provider." $provider) $ | fromYaml -}}
    {{- if not (hasKey $all $key) -}}
      {{- fail (printf "providers.%s cannot be rendered: %v" $provider $added) -}}
    {{- else if kindIs "map" $added -}}
      {{- $_ := merge (get $all $key) $added -}}
    {{- else if $added -}}
      {{- $_ := set $all $key (concat (get $all $key) $added) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}
