# Each runbook_url is relative to the manual. Put the address of your copy before it.
groups:
  - name: leasehold
    rules:
      # Gateways do not know teams, so alerts on their metrics take the team from here. It outlasts tenantd by
      # six hours, and then has no team. Where a tenant's name has passed to another team, it has the later one.
      - record: tenant:leasehold_team:info
        expr: |
          group by (tenant, team) (topk by (tenant) (1, max_over_time(timestamp(leasehold_tenant_keys)[6h:1m])))
          or on (tenant) group by (tenant) (leasehold_gateway_commands_total)
      - alert: LeaseholdPoolHasNoGateway
        expr: |
          max by (pool) (leasehold_pool_tenants) > 0
          unless on (pool) leasehold_pool_gateways{state=~"current|behind"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} has tenants, and no gateway that follows the registry."
          runbook_url: docs/runbook.md#leaseholdpoolhasnogateway
      - alert: LeaseholdGatewayDown
        expr: up{job="leasehold-gateway"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Gateway {{ $labels.instance }} does not answer scrapes."
          runbook_url: docs/runbook.md#leaseholdgatewaydown
      - alert: LeaseholdGatewayLost
        expr: max by (pool) (leasehold_pool_gateways_by_status{status="lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has lost a gateway, and none has replaced it."
          runbook_url: docs/runbook.md#leaseholdgatewaylost
      - alert: LeaseholdGatewayStale
        expr: time() - leasehold_gateway_snapshot_confirmed_timestamp_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Gateway {{ $labels.instance }} does not hear from tenantd."
          runbook_url: docs/runbook.md#leaseholdgatewaystale
      - alert: LeaseholdSnapshotNotSaved
        expr: leasehold_gateway_snapshot_saved == 0 and leasehold_gateway_snapshot_version > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gateway {{ $labels.instance }} could not restart without tenantd."
          runbook_url: docs/runbook.md#leaseholdsnapshotnotsaved
      - alert: LeaseholdTenantUnserved
        expr: leasehold_gateway_unserved_tenants > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Gateway {{ $labels.instance }} cannot serve some of its tenants."
          runbook_url: docs/runbook.md#leaseholdtenantunserved
      - alert: LeaseholdTenantdDown
        expr: up{job="leasehold-tenantd"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "tenantd {{ $labels.instance }} does not answer scrapes."
          runbook_url: docs/runbook.md#leaseholdtenantddown
      - alert: LeaseholdControlPlaneDown
        expr: absent(leasehold_tenantd_registry_up == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No tenantd can read the registry."
          runbook_url: docs/runbook.md#leaseholdcontrolplanedown
      - alert: LeaseholdRegistryStale
        expr: max(leasehold_tenantd_registry_stale) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The registry has lost writes, or may have, and waits for an admin."
          runbook_url: docs/runbook.md#leaseholdregistrystale
      - alert: LeaseholdPrimaryUnreachable
        expr: max by (cluster) (leasehold_gateway_down_primaries) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Gateways cannot reach a primary of cluster {{ $labels.cluster }}."
          runbook_url: docs/runbook.md#leaseholdprimaryunreachable
      - alert: LeaseholdNodeDown
        expr: max by (cluster, node) (leasehold_node_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "tenantd cannot manage node {{ $labels.node }} of cluster {{ $labels.cluster }}."
          runbook_url: docs/runbook.md#leaseholdnodedown
      - alert: LeaseholdNodeSlow
        expr: histogram_quantile(0.99, sum by (cluster, node, le) (rate(leasehold_gateway_node_reply_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} of cluster {{ $labels.cluster }} takes over 50 ms for more than 1% of replies."
          runbook_url: docs/runbook.md#leaseholdnodeslow
      - alert: LeaseholdNodeMemoryHigh
        # Borrowers fill a node on purpose, and briefly to 93%.
        expr: |
          max by (cluster, node) (leasehold_node_memory_used_bytes / (leasehold_node_memory_max_bytes > 0)) > 0.95
          or (
            max by (cluster, node) (leasehold_node_memory_used_bytes / (leasehold_node_memory_max_bytes > 0)) > 0.9
            unless on (cluster) leasehold_cluster_lent_bytes > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.node }} of cluster {{ $labels.cluster }} is nearly at its maxmemory."
          runbook_url: docs/runbook.md#leaseholdnodememoryhigh
      - alert: LeaseholdNodeFragmented
        expr: max by (cluster, node) (leasehold_node_memory_resident_bytes / (leasehold_node_memory_max_bytes > 0)) > 1.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} of cluster {{ $labels.cluster }} takes far more of its host than its maxmemory."
          runbook_url: docs/runbook.md#leaseholdnodefragmented
      - alert: LeaseholdClusterFull
        expr: |
          max by (cluster) (leasehold_cluster_reserved_bytes / (leasehold_cluster_capacity_bytes > 0)) > 0.9
          or max by (cluster) (leasehold_cluster_tenants / (leasehold_cluster_max_tenants > 1)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has little room for more tenants or quota."
          runbook_url: docs/runbook.md#leaseholdclusterfull
      - alert: LeaseholdClusterMisconfigured
        expr: max by (cluster) (leasehold_cluster_warnings - leasehold_cluster_stale_registry) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has settings that should be changed."
          runbook_url: docs/runbook.md#leaseholdclustermisconfigured
      - alert: LeaseholdTenantErrors
        expr: |
          (
            sum by (tenant) (rate(leasehold_gateway_errors_total{code=~"UNAVAILABLE|TIMEOUT"}[5m]))
            / sum by (tenant) (rate(leasehold_gateway_commands_total[5m])) > 0.01
          ) * on (tenant) group_left (team) tenant:leasehold_team:info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the commands of tenant {{ $labels.tenant }} fail through no fault of its own."
          runbook_url: docs/runbook.md#leaseholdtenanterrors
      - alert: LeaseholdTenantAtQuota
        expr: |
          (
            sum by (tenant, reason) (rate(leasehold_gateway_refusals_total{reason!~"ops_quota|bytes_quota|connection_quota|hot_key"}[5m]))
            / on (tenant) group_left sum by (tenant) (rate(leasehold_gateway_commands_total[5m])) > 0.05
          ) * on (tenant) group_left (team) tenant:leasehold_team:info
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Tenant {{ $labels.tenant }} is refused often, for {{ $labels.reason }}."
          runbook_url: docs/runbook.md#leaseholdtenantatquota
      - alert: LeaseholdClientsFailing
        expr: |
          (
            sum by (tenant) (rate(leasehold_gateway_client_reported_total{count=~"timeouts|errors"}[5m]))
            / sum by (tenant) (rate(leasehold_gateway_client_reported_total{count="requests"}[5m])) > 0.05
          ) * on (tenant) group_left (team) tenant:leasehold_team:info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Applications of tenant {{ $labels.tenant }} say that over 5% of their requests fail."
          runbook_url: docs/runbook.md#leaseholdclientsfailing
      - alert: LeaseholdMigrationStuck
        expr: max by (tenant) (leasehold_migration_hindered) == 1 unless max by (tenant) (leasehold_migration_overdue) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The migration of tenant {{ $labels.tenant }} reports a problem."
          runbook_url: docs/runbook.md#leaseholdmigrationstuck
      - alert: LeaseholdMigrationOverdue
        expr: max by (tenant) (leasehold_migration_overdue) == 1
        labels: {severity: warning}
        annotations:
          summary: "The migration of tenant {{ $labels.tenant }} is waiting for its next step."
          runbook_url: docs/runbook.md#leaseholdmigrationoverdue

  # These need only what a team's token can scrape, so a team can copy them into its own Prometheus.
  - name: leasehold-teams
    rules:
      - alert: LeaseholdTenantDown
        expr: |
          max by (tenant, team) (leasehold_tenant_health{status="down"}) == 1
          unless on (tenant) leasehold_tenant_health_reason{kind="inactive"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Tenant {{ $labels.tenant }} is not served."
          runbook_url: docs/runbook.md#leaseholdtenantdown
      - alert: LeaseholdTenantThrottled
        # Over 1% of its commands are refused, or its clients together wait for over 5% of the time.
        expr: |
          max by (tenant, team, reason) (rate(leasehold_tenant_errors_total{reason=~"ops_quota|bytes_quota|connection_quota|hot_key"}[5m]))
          > on (tenant, team) group_left 0.01 * max by (tenant, team) (rate(leasehold_tenant_commands_total[5m]))
          or max by (tenant, team, reason) (rate(leasehold_tenant_wait_seconds_total{reason=~"ops_quota|bytes_quota|hot_key"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} is held back by its {{ $labels.reason }}."
          runbook_url: docs/runbook.md#leaseholdtenantthrottled
      - alert: LeaseholdTenantNearlyFull
        # A cache that evicts is meant to be full.
        expr: max by (tenant, team) (leasehold_tenant_memory_unevictable_bytes / leasehold_tenant_quota_memory_bytes) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys that cannot be evicted take over 85% of the memory quota of tenant {{ $labels.tenant }}."
          runbook_url: docs/runbook.md#leaseholdtenantnearlyfull
      - alert: LeaseholdTenantEvicting
        # The mean is over as much of the day as Prometheus has. A rate over [1d] would take the rest for no evictions.
        # The offset and the wait mean that the alert needs 40 minutes of history.
        expr: |
          (max by (tenant, team) (rate(leasehold_tenant_evicted_keys_total[5m])) > 1)
          > 5 * avg_over_time(max by (tenant, team) (rate(leasehold_tenant_evicted_keys_total[10m]))[1d:10m] offset 30m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} evicts over five times as many keys as in the day before."
          runbook_url: docs/runbook.md#leaseholdtenantevicting
