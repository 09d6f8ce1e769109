# Goes on top of least-values.yaml.
image: {pullSecrets: [pull]}
clusterTLS: {secretName: nodes-tls, clientCertificate: true}
podMonitor: {enabled: true, labels: {release: monitoring}}
tenantd:
  publicURL: https://leasehold.example.com
  oidc: {issuer: "https://id.example.com", clientID: console, adminGroup: platform, clientSecretKey: oidc}
  service: {port: 443, annotations: {team: cache}}
gateway:
  graceSeconds: 90
  tls: {secretName: gateway-tls}
  shareMachines: {enabled: true, valkeyLabels: {app: valkey}, valkeyNamespaces: [data]}
  maxUnavailable: 10%
  zoneSpread: DoNotSchedule
  env: {LEASEHOLD_MAX_ARGUMENTS: 2000000}
  podAnnotations: {team: cache}
  priorityClassName: high
  nodeSelector: {pool: cache}
  tolerations: [{key: cache, operator: Exists}]
