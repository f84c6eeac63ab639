{{/* Short enough for the longest suffix to fit in a label. */}}
{{- define "hawser.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-hawser" .Release.Name) (contains "hawser" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "hawser.serviceAccount" -}}
{{- .Values.controller.serviceAccount.name | default (include "hawser.fullname" .) -}}
{{- end }}

{{- define "hawser.selector" -}}
app.kubernetes.io/name: hawser
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hawser.labels" -}}
{{ include "hawser.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "hawser.controller.selector" -}}
{{ include "hawser.selector" . }}
app.kubernetes.io/component: controller
{{- end }}

{{/* The enabled providers' entries in drivers.yaml, as YAML. With --reuse-values, a newer provider has no values. */}}
{{- define "hawser.drivers" -}}
{{- $all := .Files.Get "drivers.yaml" | fromYaml -}}
{{- $enabled := dict -}}
{{- range $provider, $values := .Values.providers -}}
  {{- if $values.enabled -}}
    {{- $driver := get $all $provider -}}
    {{- $_ := set $driver "name" ($values.driverName | default $driver.name) -}}
    {{- $_ := set $enabled $provider $driver -}}
  {{- end -}}
{{- end -}}
{{- toYaml $enabled -}}
{{- end }}

{{/* Those of them that run Hawser's node plugin. */}}
{{- define "hawser.node.drivers" -}}
{{- $drivers := include "hawser.drivers" . | fromYaml -}}
{{- range $provider := keys $drivers -}}
  {{- if not (get $.Values.providers $provider).node.enabled -}}
    {{- $_ := unset $drivers $provider -}}
  {{- end -}}
{{- end -}}
{{- toYaml $drivers -}}
{{- end }}

{{/* The leases of a driver's provisioner, attacher, resizer and snapshotter, as a YAML list. */}}
{{- define "hawser.sidecarLeases" -}}
{{- $name := replace "." "-" .name -}}
- {{ toYaml $name }}
- external-attacher-leader-{{ $name }}
- external-resizer-{{ $name }}
- external-snapshotter-leader-{{ $name }}
{{- end }}

{{/*
The value of --sidecar-namespaces, or nothing for all. A list keeps a tenant's Lease from idling Hawser, but one that
misses the vendor's namespace lets two controllers act. So the default list is used only where it can be checked.
*/}}
{{- define "hawser.sidecarNamespaces" -}}
{{- $namespaces := .Values.controller.sidecarNamespaces -}}
{{- if and (not $namespaces) (lookup "v1" "Namespace" "" "kube-system") -}}
  {{- $namespaces = list .Release.Namespace "kube-system" -}}
  {{- $leases := list -}}
  {{- range include "hawser.drivers" . | fromYaml -}}
    {{- $namespaces = concat $namespaces .vendorNamespaces | uniq -}}
    {{- $leases = concat $leases (include "hawser.sidecarLeases" . | fromYamlArray) -}}
  {{- end -}}
  {{- range (lookup "coordination.k8s.io/v1" "Lease" "" "").items -}}
    {{- if and (has .metadata.name $leases) (not (has .metadata.namespace $namespaces)) -}}
      {{- fail (printf "the Lease %s/%s may belong to a vendor's controller: set controller.sidecarNamespaces to the namespaces where one may run" .metadata.namespace .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if not (has "*" $namespaces) -}}
  {{- join "," $namespaces -}}
{{- end -}}
{{- end }}

{{/* A container's argument or variable, in which kubelet then expands no $(NAME). */}}
{{- define "hawser.literal" -}}
{{- replace "$" "$$" . | toJson -}}
{{- end }}

{{/* A map as key=value,key=value. */}}
{{- define "hawser.pairs" -}}
{{- $pairs := list -}}
{{- range $key, $value := . -}}
  {{- $pairs = append $pairs (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- join "," $pairs -}}
{{- end }}

{{/* Takes `root`, and `providers`: the names of those that the container serves. */}}
{{- define "hawser.image" -}}
{{- $image := .root.Values.image -}}
{{- $tag := $image.tag | default .root.Chart.AppVersion -}}
{{- $chosen := dict "repository" $image.repository "tag" $tag "digest" $image.digest -}}
{{- if has "rbd" .providers -}}
  {{- $own := .root.Values.providers.rbd.image -}}
  {{- $chosen = merge (deepCopy $own) (dict "repository" $image.repository "tag" (print $tag "-rbd")) -}}
{{- end -}}
image: {{ print $chosen.repository (ternary (print ":" $chosen.tag) (print "@" $chosen.digest) (empty $chosen.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- define "hawser.controller.image" -}}
{{- include "hawser.image" (dict "root" . "providers" (include "hawser.drivers" . | fromYaml | keys)) -}}
{{- end }}

{{/* What both kinds of pod have. Takes `root`, `pod` (the values under `controller` or `node`) and any `hostDnsPolicy`. */}}
{{- define "hawser.pod" -}}
enableServiceLinks: false
{{- with .pod.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- if or .pod.hostNetwork .hostDnsPolicy }}
hostNetwork: true
dnsPolicy: {{ .hostDnsPolicy | default "ClusterFirstWithHostNet" }}
{{- end }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the port. */}}
{{- define "hawser.probes" -}}
ports:
  - {name: http, containerPort: {{ . }}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
