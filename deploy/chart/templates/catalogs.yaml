{{- if has "clustercatalog" .Values.lifecycles }}
{{- $given := .Values.clustercatalog }}
{{- $name := printf "%s-catalogs" .Release.Name }}
{{- $metadata := merge (dict "name" $name) (include "slipway.metadata" . | fromYaml) }}
apiVersion: v1
kind: Service
metadata: {{ merge (dict "annotations" $given.service.annotations) $metadata | toJson }}
spec:
  selector:
    {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: catalogs }
{{- if not $given.tls.secret }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ toJson $metadata }}
spec:
  secretName: {{ quote $name }}
  dnsNames: {{ list $host (printf "%s.cluster.local" $host) (urlParse $given.url).hostname | compact | uniq | toJson }}
  privateKey: { algorithm: ECDSA, rotationPolicy: Always }
  issuerRef: {{ toJson $given.tls.issuerRef }}
{{- end }}
{{- if $given.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $metadata }}
spec:
  podSelector:
    matchLabels:
      {{- include "slipway.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: catalogs }, { port: health }, { port: boot }]
  egress: [{}]
{{- end }}
{{- end }}
