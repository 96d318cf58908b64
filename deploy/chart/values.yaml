# From catalog, clustercatalog, pxe, powervs, tenant, node and site. There is no default, so that slipway never competes
# with a controller by accident. The workers hold the rights of all that are listed: install a release for each to
# part them.
lifecycles: []

replicas: 2

# No image is published. Build the Dockerfile and push it to a registry of yours.
image:
  repository: ''
  # Default: the chart's appVersion.
  tag: ''
  # As sha256:HEX. It wins over the tag.
  digest: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

temporal:
  # HOST:PORT, with no scheme.
  address: ''
  # Each Kubernetes cluster needs one of its own.
  namespace: default
  # For the links in `slipway status`.
  uiUrl: ''
  # A Secret with the key apiKey. It turns TLS on.
  apiKeySecret: ''
  tls:
    enabled: false
    # A Secret with tls.crt and tls.key, for mTLS.
    clientSecret: ''
    # A Secret with ca.crt, for a private CA. It may be the same one.
    caSecret: ''
    serverName: ''

# Limits the watches, and the rights on namespaced kinds, to these. Default: all.
namespaces: []

# Registry credentials, as NAMESPACE/NAME. The workers may read these Secrets by name.
pullSecrets: []

# A ConfigMap with ca.crt: more CAs for registries, downloads and IBM Cloud.
caConfigMap: ''

# A ConfigMap with registries.conf, and perhaps policy.json: mirrors for every image that the workers read.
registriesConfigMap: ''

# For registries, downloads and IBM Cloud. Temporal and the API server are reached directly.
proxy:
  https: ''
  noProxy: ''

catalog:
  # registry or job
  unpack: registry
  jobNamespace: catalogd-system

clustercatalog:
  # How operator-controller reaches the Service. Default: https://RELEASE-catalogs.NAMESPACE.svc
  url: ''
  tls:
    # cert-manager makes the certificate, by default from the issuer that OLM v1 installs and trusts.
    issuerRef: { group: cert-manager.io, kind: ClusterIssuer, name: olmv1-ca }
    # Or a Secret with tls.crt and tls.key that something else keeps, such as OpenShift's service CA.
    secret: ''
  service:
    annotations: {}
  # Lets traffic reach and leave the workers in a namespace that denies all, as olmv1-system does.
  networkPolicy: false

pxe:
  # How machines reach the Service below.
  serviceUrl: ''
  allowedRegistries: []
  httpBoot: false
  service:
    type: ClusterIP
    port: 8082
    annotations: {}

powervs:
  # A Secret with the key apiKey.
  apiKeySecret: ''

# Any other flag of `slipway worker`, such as --log-level=debug. `slipway doctor` in the pod sees variables but not
# flags, so give --plain-http-registries as SLIPWAY_PLAIN_HTTP_REGISTRIES in extraEnv.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The cache is an emptyDir: each pod may take this much of its node's disk.
cacheGib: 20

resources:
  requests: { cpu: 100m, memory: 512Mi }
  limits: { memory: 2Gi }

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''
podLabels: {}
podAnnotations: {}

# These need the Prometheus operator's CRDs.
monitoring:
  podMonitor: false
  alerts: false
  # Labels of both objects: those by which your Prometheus selects them.
  labels: {}
  # The job label of this release's metrics, which its alerts look at. Default: NAMESPACE/RELEASE, as the PodMonitor sets it.
  job: ''
  # Where you publish docs/runbook.md.
  runbookUrl: docs/runbook.md
