{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "slipway.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: health
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | replace "docs/runbook.md" .Values.monitoring.runbookUrl | nindent 2 }}
{{- end }}
