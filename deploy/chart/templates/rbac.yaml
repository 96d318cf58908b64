apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
{{- range $lifecycle := .Values.lifecycles }}
  {{- $rights := $.Files.Get (printf "rights/%s.yaml" $lifecycle) | fromYaml }}
  {{- with $rights.cluster }}
    {{- include "slipway.grant" (dict "root" $ "name" (printf "%s-cluster" $lifecycle) "rules" .) }}
  {{- end }}
  {{- if $rights.namespaced }}
    {{- range $.Values.namespaces | default (list "") }}
      {{- include "slipway.grant" (dict "root" $ "name" $lifecycle "namespace" . "rules" $rights.namespaced) }}
    {{- end }}
  {{- end }}
  {{- if and $rights.jobs (eq $.Values.catalog.unpack "job") }}
    {{- include "slipway.grant" (dict "root" $ "name" "unpack-jobs" "namespace" $.Values.catalog.jobNamespace "rules" $rights.jobs) }}
  {{- end }}
{{- end }}
{{- range .Values.pullSecrets }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (base .)) "verbs" (list "get") }}
  {{- include "slipway.grant" (dict "root" $ "name" (printf "pull-%s" (base .)) "namespace" (dir .) "rules" (list $rule)) }}
{{- end }}
