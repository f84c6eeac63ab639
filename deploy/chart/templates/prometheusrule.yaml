{{- if .Values.monitoring.prometheusRule.enabled }}
{{- $name := printf "%s-controller" (include "hawser.fullname" .) }}
{{- /* The Prometheus Operator names the job after the Service. */}}
{{- $ours := printf "namespace=%q, job=%q" .Release.Namespace $name }}
{{- $driver := "{{ $labels.driver }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "hawser.labels" . | fromYaml) .Values.monitoring.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: hawser
      rules:
        {{- range include "hawser.drivers" . | fromYaml }}
        - alert: HawserNoLeader
          expr: absent(hawser_leader{ {{- $ours }}, driver="{{ .name }}"} == 1)
          for: 5m
          labels: {severity: critical, namespace: {{ quote $.Release.Namespace }}, driver: {{ quote .name }}}
          annotations:
            summary: No replica of Hawser acts for {{ .name }}.
            description: Unless the vendor's controller runs, no volume is made or moved. See the controller's log.
        {{- end }}
        - alert: HawserCloudAccessDenied
          expr: sum by (namespace, driver) (increase(hawser_cloud_calls_total{ {{- $ours }}, outcome="denied"}[10m])) > 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The cloud keeps denying requests for {{ $driver }}.
            description: The credentials have expired or lack a permission. The controller's log names the request.
        - alert: HawserAttachmentStuck
          expr: max by (namespace, driver) (hawser_queue_oldest_age_seconds{ {{- $ours }}, queue="attachment"}) > 900
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: A volume of {{ $driver }} has been attaching or detaching for over 15 minutes.
            description: Its pod cannot start. The VolumeAttachment's status and the claim's events say why.
        - alert: HawserAttachmentsUnconfirmed
          # A former leader keeps its last count.
          expr: >-
            max by (namespace, driver)
            (hawser_verify_mismatches{ {{- $ours }}} and hawser_leader{ {{- $ours }}} == 1) > 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The cloud does not confirm some attachments of {{ $driver }}.
            description: A running pod may have lost its disk. The claims' events say which.
        - alert: HawserVolumeStuck
          expr: max by (namespace, driver, queue) (hawser_queue_oldest_age_seconds{ {{- $ours }}, queue!="attachment"}) > 3600
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A volume of {{ $driver }} has been in the {{ "{{ $labels.queue }}" }} queue for over an hour.
            description: The events of the claim or the PersistentVolume say why.
{{- end }}
