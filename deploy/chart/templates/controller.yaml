{{- $name := printf "%s-controller" (include "hawser.fullname" .) -}}
{{- $controller := .Values.controller -}}
{{- $drivers := include "hawser.drivers" . | fromYaml -}}
{{- $added := include "hawser.provider.additions" . | fromYaml -}}
{{- $selector := include "hawser.controller.selector" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  replicas: {{ $controller.replicas }}
  # An extra pod might find no node without a replica.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) $added.podLabels $controller.podLabels | toYaml | nindent 8 }}
      {{- with $controller.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hawser.serviceAccount" . | quote }}
      {{- include "hawser.pod" (dict "root" . "pod" $controller) | nindent 6 }}
      {{- with $controller.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") $controller.nodeSelector | toYaml | nindent 8 }}
      affinity:
        {{- with $controller.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not (hasKey $controller.affinity "podAntiAffinity") }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- $selector | nindent 18 }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    {{- $selector | nindent 20 }}
        {{- end }}
      tolerations:
        # The controller needs no volume, and a node plugin asks it for the volume limit before removing its taint.
        {{- range $drivers }}
        {{- with .startupTaint }}
        - {key: {{ . }}, operator: Exists}
        {{- end }}
        {{- end }}
        {{- with $controller.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $added.initContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: hawser
          {{- include "hawser.controller.image" . | nindent 10 }}
          args:
            - controller
            - --provider={{ keys $drivers | sortAlpha | join "," }}
            - --listen=[::]:{{ $controller.port }}
            - --lease-namespace={{ .Release.Namespace }}
            {{- with include "hawser.sidecarNamespaces" . }}
            - --sidecar-namespaces={{ . }}
            {{- end }}
            {{- if $controller.awaitUpgrade }}
            - --await-upgrade
            {{- end }}
            {{- with $controller.clusterId }}
            - --cluster-id={{ . }}
            {{- end }}
            {{- with $controller.failover }}
            {{- if .enabled }}
            - --failover
            {{- end }}
            {{- with .fenceAfter }}
            - --failover-fence-after={{ . }}
            {{- end }}
            {{- if and (or .enabled .fenceAfter) .maxNodes }}
            - --failover-max-nodes={{ .maxNodes }}
            {{- end }}
            {{- if .holdForcedDetach }}
            - --hold-forced-detach
            {{- end }}
            {{- end }}
            {{- with $controller.holdFor }}
            - --hold-for={{ . }}
            {{- end }}
            {{- with $controller.copyLabels }}
            - --copy-labels={{ join "," . }}
            {{- end }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- with concat $added.args $controller.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with concat $added.env $controller.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "hawser.probes" $controller.port | nindent 10 }}
          {{- with $controller.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with concat $added.volumeMounts $controller.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with concat $added.volumes $controller.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if and $controller.podDisruptionBudget.enabled (gt (int $controller.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  # A replica that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "hawser.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  # Each replica has metrics of its own.
  clusterIP: None
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ $controller.port }}, targetPort: http}
