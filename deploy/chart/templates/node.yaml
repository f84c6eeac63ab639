{{- $node := .Values.node -}}
{{- $kubelet := clean $node.hostPaths.kubelet -}}
{{- range $provider, $driver := include "hawser.node.drivers" . | fromYaml }}
{{- $own := (get $.Values.providers $provider).node }}
{{- $port := add $node.port $driver.portOffset }}
{{- $identity := dict "app.kubernetes.io/component" "node" "hawser.dev/provider" $provider }}
{{- $selector := merge (include "hawser.selector" $ | fromYaml) $identity }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "hawser.fullname" $ }}-node-{{ $provider }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
    {{- toYaml $identity | nindent 4 }}
spec:
  updateStrategy:
    type: {{ $node.updateStrategy.type }}
    {{- if eq $node.updateStrategy.type "RollingUpdate" }}
    rollingUpdate:
      {{- toYaml $node.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) $node.podLabels | toYaml | nindent 8 }}
      {{- with $node.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hawser.fullname" $ }}-node
      {{- include "hawser.pod" (dict "root" $ "pod" $node) | nindent 6 }}
      hostPID: {{ $node.hostPID }}
      # Lets a running format, repair or resize end.
      terminationGracePeriodSeconds: 300
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") $own.nodeSelector | toYaml | nindent 8 }}
      {{- with $own.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- with $driver.startupTaint }}
        - {key: {{ . }}, operator: Exists}
        {{- end }}
        {{- with $node.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: hawser
          {{- include "hawser.image" $ | nindent 10 }}
          args:
            - node
            - --provider={{ $provider }}
            - --node-name=$(NODE_NAME)
            - {{ include "hawser.literal" (print "--kubelet-dir=" $kubelet) }}
            - --sys-dir=/host/sys
            - --listen=[::]:{{ $port }}
            {{- with $own.volumeLimit }}
            - --volume-limit={{ int . }}
            {{- end }}
            - --log-level={{ $.Values.log.level }}
            - --log-format={{ $.Values.log.format }}
            {{- with $node.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with $node.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "hawser.probes" $port | nindent 10 }}
          {{- with $node.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: kubelet, mountPath: {{ toJson $kubelet }}, mountPropagation: Bidirectional}
            # Not under /host: the node's mount table shows each device by the path used here.
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /host/sys}
            - {name: tmp, mountPath: /tmp}
            {{- with $node.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $name, $path := $node.hostPaths }}
        - name: {{ $name }}
          hostPath: {path: {{ clean $path | toJson }}, type: Directory}
        {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with $node.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
