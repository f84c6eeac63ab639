{{- $node := .Values.node -}}
{{- $kubelet := clean $node.hostPaths.kubelet -}}
{{- $drivers := include "hawser.node.drivers" . | fromYaml -}}
{{- range $set := include "hawser.node.daemonSets" . | fromYamlArray }}
{{- $provider := $set.provider }}
{{- $driver := get $drivers $provider }}
{{- $own := (get $.Values.providers $provider).node }}
{{- $port := add $node.port $driver.portOffset }}
{{- $identity := dict "app.kubernetes.io/component" "node" "hawser.dev/provider" $provider }}
{{- with $set.cloud }}{{ $_ := set $identity "hawser.dev/cloud" . }}{{ end }}
{{- $selector := merge (include "hawser.selector" $ | fromYaml) $identity }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "hawser.fullname" $ }}-node-{{ $provider }}{{ with $set.cloud }}-{{ . }}{{ end }}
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
      serviceAccountName: {{ include "hawser.node.serviceAccount" (dict "root" $ "provider" $provider) }}
      {{- include "hawser.pod" (dict "root" $ "pod" $node "hostDnsPolicy" $driver.hostDnsPolicy) | nindent 6 }}
      hostPID: {{ $node.hostPID }}
      # Lets a running format, repair or resize end.
      terminationGracePeriodSeconds: 300
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") ($set.nodeSelector | default dict) $own.nodeSelector | toYaml | nindent 8 }}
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
          {{- include "hawser.image" (dict "root" $ "providers" (list $provider)) | nindent 10 }}
          args:
            - node
            - --provider={{ $provider }}
            - --node-name=$(NODE_NAME)
            - {{ include "hawser.literal" (print "--kubelet-dir=" $kubelet) }}
            {{- if not $driver.hasNoDevices }}
            - --sys-dir=/host/sys
            {{- end }}
            - --listen=[::]:{{ $port }}
            {{- with $own.volumeLimit }}
            - --volume-limit={{ int . }}
            {{- end }}
            - --log-level={{ $.Values.log.level }}
            - --log-format={{ $.Values.log.format }}
            {{- with concat ($set.args | default list) $node.extraArgs }}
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
            {{- if not $driver.hasNoDevices }}
            # Not under /host: the node's mount table shows each device by the path used here.
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /host/sys}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- with concat ($set.volumeMounts | default list) $node.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $name, $path := ternary $node.hostPaths (pick $node.hostPaths "kubelet") (not $driver.hasNoDevices) }}
        - name: {{ $name }}
          hostPath: {path: {{ clean $path | toJson }}, type: Directory}
        {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with concat ($set.volumes | default list) $node.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
