{{- range $account, $taints := include "hawser.node.accounts" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "hawser.labels" $ | nindent 4 }}
{{- include "hawser.grant" (dict "root" $ "name" $account "account" $account "namespace" "*" "rules" (include "hawser.rules.node" $taints)) }}
{{- end }}
{{- with get .Values.providers "azure-files" }}
{{- if and .node.enabled .nodeReadsSecrets }}
  {{- $account := include "hawser.node.serviceAccount" (dict "root" $ "provider" "azure-files") }}
  {{- include "hawser.grant.secrets" (dict "root" $ "name" (print $account "-secrets") "account" $account "verbs" "get" "namespaces" .secretNamespaces) }}
{{- end }}
{{- end }}
