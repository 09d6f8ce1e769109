image: {repository: leasehold, tag: v1.2.3}
secretName: tokens
tenantd:
  tls: {secretName: tenantd-tls}
