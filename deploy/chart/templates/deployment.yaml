{{- $tls := .Values.temporal.tls }}
{{- $pxe := has "pxe" .Values.lifecycles }}
{{- $catalogs := has "clustercatalog" .Values.lifecycles }}
{{- $digest := ternary "" (printf "@%s" .Values.image.digest) (empty .Values.image.digest) }}
{{- /* The rights follow these values, so a flag or a variable must not overrule them. */}}
{{- $owned := dict
  "lifecycles" "lifecycles"
  "namespaces" "namespaces"
  "pull-secret" "pullSecrets"
  "catalog-unpack" "catalog.unpack"
  "catalog-job-namespace" "catalog.jobNamespace" }}
{{- range $flag, $value := $owned }}
  {{- range $.Values.extraArgs }}
    {{- if regexMatch (printf "^--%s(=|$)" $flag) . }}{{ fail (printf "Set %s, not --%s in extraArgs: the workers' rights follow it" $value $flag) }}{{ end }}
  {{- end }}
  {{- range $.Values.extraEnv }}
    {{- if eq .name (printf "SLIPWAY_%s" ($flag | upper | replace "-" "_")) }}{{ fail (printf "Set %s, not %s in extraEnv: the workers' rights follow it" $value .name) }}{{ end }}
  {{- end }}
{{- end }}
{{- /* Settings are variables, not flags, so that `slipway doctor` in the pod sees them too. */}}
{{- $env := dict
  "SLIPWAY_LIFECYCLES" (join "," .Values.lifecycles | required "Set lifecycles, such as --set 'lifecycles={catalog}'")
  "SLIPWAY_NAMESPACES" (join "," .Values.namespaces)
  "SLIPWAY_PULL_SECRET" (join "," .Values.pullSecrets)
  "SLIPWAY_HEALTH_LISTEN" ":8081"
  "SLIPWAY_CACHE_GIB" .Values.cacheGib
  "SLIPWAY_CA_FILE" (ternary "" "/etc/slipway/ca/ca.crt" (empty .Values.caConfigMap))
  "SLIPWAY_REGISTRIES_CONF" (ternary "" "/etc/slipway/containers/registries.conf" (empty .Values.registriesConfigMap))
  "SLIPWAY_CATALOG_UNPACK" .Values.catalog.unpack
  "SLIPWAY_CATALOG_JOB_NAMESPACE" .Values.catalog.jobNamespace
  "SLIPWAY_UI_URL" .Values.temporal.uiUrl
  "TEMPORAL_ADDRESS" (.Values.temporal.address | required "Set temporal.address, as HOST:PORT")
  "TEMPORAL_NAMESPACE" .Values.temporal.namespace
  "TEMPORAL_TLS" $tls.enabled
  "TEMPORAL_TLS_SERVER_NAME" $tls.serverName
  "TEMPORAL_TLS_CLIENT_CERT_PATH" (ternary "" "/etc/slipway/temporal-client/tls.crt" (empty $tls.clientSecret))
  "TEMPORAL_TLS_CLIENT_KEY_PATH" (ternary "" "/etc/slipway/temporal-client/tls.key" (empty $tls.clientSecret))
  "TEMPORAL_TLS_SERVER_CA_CERT_PATH" (ternary "" "/etc/slipway/temporal-ca/ca.crt" (empty $tls.caSecret))
  "HTTPS_PROXY" .Values.proxy.https
  "NO_PROXY" .Values.proxy.noProxy }}
{{- if $pxe }}
  {{- $_ := set $env "SLIPWAY_LISTEN" ":8082" }}
  {{- $_ := set $env "SLIPWAY_SERVICE_URL" (.Values.pxe.serviceUrl | required "Set pxe.serviceUrl: how machines reach the workers") }}
  {{- $_ := set $env "SLIPWAY_ALLOWED_REGISTRIES" (join "," .Values.pxe.allowedRegistries) }}
  {{- $_ := set $env "SLIPWAY_HTTP_BOOT" .Values.pxe.httpBoot }}
{{- end }}
{{- if $catalogs }}
  {{- $_ := set $env "SLIPWAY_CATALOG_LISTEN" ":8083" }}
  {{- $_ := set $env "SLIPWAY_CATALOG_URL" (.Values.clustercatalog.url | default (printf "https://%s-catalogs.%s.svc" .Release.Name .Release.Namespace)) }}
  {{- $_ := set $env "SLIPWAY_CATALOG_TLS_CERT" "/etc/slipway/catalogs/tls.crt" }}
  {{- $_ := set $env "SLIPWAY_CATALOG_TLS_KEY" "/etc/slipway/catalogs/tls.key" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "slipway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "slipway.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service named slipway would set variables such as SLIPWAY_SERVICE_HOST.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "slipway.selector" . | nindent 14 }}
      containers:
        - name: worker
          image: {{ printf "%s:%s%s" (.Values.image.repository | required "Set image.repository to where you pushed the image") (.Values.image.tag | default .Chart.AppVersion) $digest | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ prepend .Values.extraArgs "worker" | toJson }}
          env:
            {{- range $name, $value := $env }}
            {{- if $value }}
            - { name: {{ $name }}, value: {{ quote $value }} }
            {{- end }}
            {{- end }}
            {{- with .Values.temporal.apiKeySecret }}
            - { name: TEMPORAL_API_KEY, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: apiKey } } }
            {{- end }}
            {{- if has "powervs" .Values.lifecycles }}
            - name: IC_API_KEY
              valueFrom: { secretKeyRef: { name: {{ .Values.powervs.apiKeySecret | required "Set powervs.apiKeySecret" | quote }}, key: apiKey } }
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: health, containerPort: 8081 }
            {{- if $pxe }}
            - { name: boot, containerPort: 8082 }
            {{- end }}
            {{- if $catalogs }}
            - { name: catalogs, containerPort: 8083 }
            {{- end }}
          startupProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: health }, timeoutSeconds: 5, failureThreshold: 6 }
          # Machines must boot and catalogs be served while Temporal is down, so that must not empty their Services.
          readinessProbe: { httpGet: { path: {{ ternary "/readyz/boot" "/readyz" (or $pxe $catalogs) }}, port: health }, timeoutSeconds: 5 }
          resources: {{ toJson .Values.resources }}
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: cache, mountPath: /var/cache/slipway }
            - { name: tmp, mountPath: /tmp }
            {{- range $name, $given := dict "ca" .Values.caConfigMap "containers" .Values.registriesConfigMap "catalogs" $catalogs "temporal-client" $tls.clientSecret "temporal-ca" $tls.caSecret }}
            {{- if $given }}
            - { name: {{ $name }}, mountPath: /etc/slipway/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.caConfigMap }}
        - { name: ca, configMap: { name: {{ quote . }} } }
        {{- end }}
        {{- with .Values.registriesConfigMap }}
        - { name: containers, configMap: { name: {{ quote . }} } }
        {{- end }}
        {{- if $catalogs }}
        - { name: catalogs, secret: { secretName: {{ .Values.clustercatalog.tls.secret | default (printf "%s-catalogs" .Release.Name) | quote }} } }
        {{- end }}
        {{- with $tls.clientSecret }}
        - { name: temporal-client, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- with $tls.caSecret }}
        - { name: temporal-ca, secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slipway.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "slipway.selector" . | nindent 6 }}
{{- end }}
