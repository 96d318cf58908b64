{{- if has "pxe" .Values.lifecycles }}
apiVersion: v1
kind: Service
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.pxe.service.annotations }}
spec:
  type: {{ .Values.pxe.service.type }}
  {{- if ne .Values.pxe.service.type "ClusterIP" }}
  # Keeps the machines' own addresses, which --check-boot-peer compares.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - { name: boot, port: {{ .Values.pxe.service.port }}, targetPort: boot }
{{- end }}
