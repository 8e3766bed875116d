# docs/kubernetes.md explains these, and values.schema.json checks them.

# The name of the Service, and the start of all other names. By default the release's, with "-lapse" unless it has that.
fullnameOverride: ""
clusterDomain: cluster.local

# The image of deploy/Dockerfile. The nodes and the Sentinels both run it.
image:
  repository: lapse
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you make. Clients, nodes and Sentinels all use its password.
passwordSecret:
  name: "" # by default the Service's name and "-password"
  key: password

tls:
  # A Secret with tls.crt, tls.key and ca.crt. With one, clients, nodes and Sentinels speak nothing but TLS.
  secretName: ""
  requireClientCertificates: false

service:
  type: ClusterIP
  port: 6379
  annotations: {}

# With "required", no two nodes share a machine, and no two Sentinels. With "preferred" they may if they have to.
spread: required

# How long an update waits after each pod. Until cached DNS answers expire, the others dial the pod's old address.
minReadySeconds: 30

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 6379
  runAsGroup: 6379
  fsGroup: 6379
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

nodes:
  count: 3
  # A share of resources.limits.memory. Buffers take up to half of the rest.
  maxmemoryPercent: 70
  # Further directives, such as `maxmemory-policy: allkeys-lru`. They go into a ConfigMap, so give none a password.
  config: {}
  resources:
    requests: {cpu: 250m}
    limits: {memory: 1Gi}
  # It has to hold two snapshots, while one replaces the other.
  storage:
    size: 4Gi
    className: ""
  # How long a pod that is deleted waits for the Service to stop sending it new connections.
  drainSeconds: 5
  # For that wait, up to 20 s of handing over, and the last snapshot.
  terminationGracePeriodSeconds: 120
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

sentinels:
  downAfterMilliseconds: 2000
  failoverTimeoutMilliseconds: 5000
  resources:
    requests: {cpu: 50m}
    limits: {memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# Both need the Prometheus Operator.
prometheus:
  podMonitor: false
  # The rules cover every release that one Prometheus scrapes, so turn them on in one.
  rules: false
  # Those by which your Prometheus selects monitors and rules.
  labels: {}
  interval: 15s
