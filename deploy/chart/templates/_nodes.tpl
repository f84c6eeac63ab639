{{/*
The DaemonSets, as a YAML list. Each has a `provider`, and any of cloud, nodeSelector, args, volumes and volumeMounts.
*/}}
{{- define "hawser.node.daemonSets" -}}
{{- range $provider, $_ := include "hawser.node.drivers" . | fromYaml }}
{{- if has $provider (list "azure-files" "cinder" "rbd") }}
{{ include (print "hawser.node." $provider) $ }}
{{- else }}
- provider: {{ $provider }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hawser.node.azure-files" -}}
- provider: azure-files
  {{- with (get .Values.providers "azure-files").storageSuffix }}
  args: [--azure-storage-suffix={{ . }}]
  {{- end }}
{{- end }}

{{- define "hawser.node.cinder" -}}
{{- $cinder := .Values.providers.cinder -}}
{{- range $name, $cloud := $cinder.clouds | default (dict "" dict) }}
- provider: cinder
  cloud: {{ quote $name }}
  nodeSelector: {{ toJson $cloud.nodeSelector }}
  args:
    - --cinder-with-topology={{ $cinder.withTopology }}
    {{- with $cloud.additionalTopology }}
    - {{ include "hawser.literal" (print "--cinder-additional-topology=" (include "hawser.pairs" .)) }}
    {{- end }}
{{- end }}
{{- end }}

{{- define "hawser.node.rbd" -}}
{{- $shared := include "hawser.rbd.shared" . | fromYaml -}}
{{- $modules := .Values.providers.rbd.modulesHostPath -}}
- provider: rbd
  args: {{ toJson $shared.args }}
  volumeMounts:
    {{- toYaml $shared.volumeMounts | nindent 4 }}
    {{- /* `rbd` maps by writing to /sys/bus/rbd, and knows no other path. */}}
    - {name: sys, mountPath: /sys}
    {{- if $modules }}
    - {name: modules, mountPath: /lib/modules, readOnly: true}
    {{- end }}
  volumes:
    {{- toYaml $shared.volumes | nindent 4 }}
    {{- with $modules }}
    - name: modules
      hostPath: {path: {{ clean . | toJson }}, type: Directory}
    {{- end }}
{{- end }}

{{/* Takes `root` and a `provider`. Azure Files has an account of its own, because it may read Secrets. */}}
{{- define "hawser.node.serviceAccount" -}}
{{- include "hawser.fullname" .root }}-node{{ if eq .provider "azure-files" }}-azure-files{{ end -}}
{{- end }}

{{/* The node plugins' accounts, each with the start-up taints that it removes, as YAML. */}}
{{- define "hawser.node.accounts" -}}
{{- $accounts := dict -}}
{{- range $provider, $driver := include "hawser.node.drivers" . | fromYaml -}}
  {{- $account := include "hawser.node.serviceAccount" (dict "root" $ "provider" $provider) -}}
  {{- $_ := set $accounts $account (append (dig $account list $accounts) $driver.startupTaint | compact) -}}
{{- end -}}
{{- toYaml $accounts -}}
{{- end }}
