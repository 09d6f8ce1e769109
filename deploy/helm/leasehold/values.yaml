# Build the image from deploy/Dockerfile and push it where the cluster can pull it.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# An existing Secret with the keys postgres-url, admin-token, gateway-token and encryption-key.
# Gateways mount only gateway-token.
secretName: ""

log:
  format: json
  level: info

# For clusters that are registered with tls.
clusterTLS:
  # An existing Secret with the key ca.crt. Without one, the system's authorities are trusted.
  secretName: ""
  # Also present its tls.crt and tls.key to the nodes.
  clientCertificate: false

# PodMonitors for the Prometheus Operator, with the job names that the alerts select by.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}

tenantd:
  # Turn it off in a release that only adds a pool of gateways, and set gateway.tenantdURLs.
  enabled: true
  replicas: 2
  tls:
    # An existing Secret with tls.crt and tls.key, for the name SERVICE.NAMESPACE.svc.
    secretName: ""
    # Its key with the authority that gateways trust. Empty means the system's.
    caKey: ca.crt
  # Do without TLS. Snapshots, which hold backend passwords, then cross the network in the clear.
  plainHTTP: false
  # Where applications reach the default pool. Empty means this release's gateway Service.
  gatewayURL: ""
  # Where browsers reach the console.
  publicURL: ""
  oidc:
    issuer: ""
    clientID: ""
    adminGroup: ""
    # The key in secretName that has the client's secret. Empty for a public client.
    clientSecretKey: ""
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 512Mi}
  maxUnavailable: 1
  # DoNotSchedule keeps zones even at the price of pods that wait while a zone is down.
  zoneSpread: ScheduleAnyway
  # Further variables, by name.
  env: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

gateway:
  pool: default
  # Empty means this release's tenantd.
  tenantdURLs: []
  # Used only without autoscaling.
  replicas: 3
  autoscaling:
    enabled: true
    minReplicas: 3
    maxReplicas: 30
    # Of the CPU request.
    targetCPUPercent: 50
    # How far from the target use must be before anything changes. Kubernetes's own is 0.1.
    # These need Kubernetes 1.35, or 1.33 with the feature gate HPAConfigurableTolerance.
    scaleUpTolerance: 0.02
    scaleDownTolerance: 0.05
  # Run beside Valkey's pods, on the CPU that they leave idle. The gateway's limits then equal
  # its requests, so that it cannot take what the scheduler has set aside for a node.
  shareMachines:
    enabled: false
    # The labels of Valkey's pods, and their namespaces if not this release's.
    valkeyLabels: {}
    valkeyNamespaces: []
    # Wait for room beside Valkey, rather than run elsewhere.
    required: false
  # The time over which a stopping gateway closes its connections.
  graceSeconds: 20
  tls:
    # An existing Secret with tls.crt and tls.key. Clients must then use TLS.
    secretName: ""
  service:
    type: ClusterIP
    port: 6380
    annotations: {}
  # Memory is twice maxTotalHeldBytes, and 1Gi for connections.
  resources:
    requests: {cpu: "2", memory: 3Gi}
    limits: {memory: 3Gi}
  maxHeldBytes: 256MiB
  maxTotalHeldBytes: 1GiB
  maxUnavailable: 1
  zoneSpread: ScheduleAnyway
  env: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
