# For `promtool test rules`. Each case has a series that must fire, and a near miss or a time that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'leasehold_pool_tenants{pool="east"}', values: 3x40}
      - {series: 'leasehold_pool_gateways{pool="east",state="current"}', values: 0x40}
      - {series: 'leasehold_pool_gateways{pool="east",state="silent"}', values: 1x40}
      - {series: 'leasehold_pool_tenants{pool="west"}', values: 3x40}
      - {series: 'leasehold_pool_gateways{pool="west",state="behind"}', values: 1x40}
      - {series: 'leasehold_pool_tenants{pool="empty"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdPoolHasNoGateway
        exp_alerts:
          - exp_labels: {severity: critical, pool: east}
            exp_annotations:
              summary: "Pool east has tenants, and no gateway that follows the registry."
              runbook_url: docs/runbook.md#leaseholdpoolhasnogateway
  - interval: 1m
    input_series:
      - {series: 'up{job="leasehold-gateway",instance="a"}', values: 0x40}
      - {series: 'up{job="leasehold-gateway",instance="b"}', values: 1x40}
      - {series: 'up{job="other",instance="c"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdGatewayDown
        exp_alerts:
          - exp_labels: {severity: warning, job: leasehold-gateway, instance: a}
            exp_annotations:
              summary: "Gateway a does not answer scrapes."
              runbook_url: docs/runbook.md#leaseholdgatewaydown
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_snapshot_confirmed_timestamp_seconds{instance="a"}', values: 60x40}
      - {series: 'leasehold_gateway_snapshot_confirmed_timestamp_seconds{instance="b"}', values: 0+60x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdGatewayStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Gateway a does not hear from tenantd."
              runbook_url: docs/runbook.md#leaseholdgatewaystale
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_snapshot_saved{instance="a"}', values: 0x40}
      - {series: 'leasehold_gateway_snapshot_version{instance="a"}', values: 7x40}
      - {series: 'leasehold_gateway_snapshot_saved{instance="starting"}', values: 0x40}
      - {series: 'leasehold_gateway_snapshot_version{instance="starting"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdSnapshotNotSaved
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Gateway a could not restart without tenantd."
              runbook_url: docs/runbook.md#leaseholdsnapshotnotsaved
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_unserved_tenants{instance="a"}', values: 1x40}
      - {series: 'leasehold_gateway_unserved_tenants{instance="b"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantUnserved
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Gateway a cannot serve some of its tenants."
              runbook_url: docs/runbook.md#leaseholdtenantunserved
  - interval: 1m
    input_series:
      - {series: 'up{job="leasehold-tenantd",instance="a"}', values: 0x40}
      - {series: 'up{job="leasehold-tenantd",instance="b"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantdDown
        exp_alerts:
          - exp_labels: {severity: warning, job: leasehold-tenantd, instance: a}
            exp_annotations:
              summary: "tenantd a does not answer scrapes."
              runbook_url: docs/runbook.md#leaseholdtenantddown
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenantd_registry_up{instance="a"}', values: 0x40}
      - {series: 'leasehold_tenantd_registry_up{instance="b"}', values: 1x10 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: LeaseholdControlPlaneDown, exp_alerts: []}
      - eval_time: 30m
        alertname: LeaseholdControlPlaneDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No tenantd can read the registry."
              runbook_url: docs/runbook.md#leaseholdcontrolplanedown
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenantd_registry_stale{instance="a"}', values: 1x40}
      - {series: 'leasehold_tenantd_registry_stale{instance="b"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdRegistryStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The registry has lost writes, or may have, and waits for an admin."
              runbook_url: docs/runbook.md#leaseholdregistrystale
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_down_primaries{cluster="alpha",instance="a"}', values: 1x40}
      - {series: 'leasehold_gateway_down_primaries{cluster="alpha",instance="b"}', values: 0x40}
      - {series: 'leasehold_gateway_down_primaries{cluster="beta",instance="a"}', values: 0x29 1 0x9}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdPrimaryUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, cluster: alpha}
            exp_annotations:
              summary: "Gateways cannot reach a primary of cluster alpha."
              runbook_url: docs/runbook.md#leaseholdprimaryunreachable
  - interval: 1m
    input_series:
      - {series: 'leasehold_node_up{cluster="alpha",node="n1"}', values: 0x40}
      - {series: 'leasehold_node_up{cluster="alpha",node="n2"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, cluster: alpha, node: n1}
            exp_annotations:
              summary: "tenantd cannot manage node n1 of cluster alpha."
              runbook_url: docs/runbook.md#leaseholdnodedown
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n1",le="0.032768"}', values: 0+900x40}
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n1",le="0.131072"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n1",le="+Inf"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n2",le="0.032768"}', values: 0+995x40}
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n2",le="0.131072"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_node_reply_duration_seconds_bucket{cluster="alpha",node="n2",le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdNodeSlow
        exp_alerts:
          - exp_labels: {severity: warning, cluster: alpha, node: n1}
            exp_annotations:
              summary: "Node n1 of cluster alpha takes over 50 ms for more than 1% of replies."
              runbook_url: docs/runbook.md#leaseholdnodeslow
  - interval: 1m
    input_series:
      - {series: 'leasehold_node_memory_used_bytes{cluster="alpha",node="n1"}', values: 95x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="alpha",node="n1"}', values: 100x40}
      - {series: 'leasehold_node_memory_used_bytes{cluster="alpha",node="n2"}', values: 85x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="alpha",node="n2"}', values: 100x40}
      - {series: 'leasehold_node_memory_used_bytes{cluster="alpha",node="unlimited"}', values: 85x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="alpha",node="unlimited"}', values: 0x40}
      - {series: 'leasehold_cluster_lent_bytes{cluster="alpha"}', values: 0x40}
      - {series: 'leasehold_cluster_lent_bytes{cluster="lending"}', values: 30x40}
      - {series: 'leasehold_node_memory_used_bytes{cluster="lending",node="n3"}', values: 93x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="lending",node="n3"}', values: 100x40}
      - {series: 'leasehold_node_memory_used_bytes{cluster="lending",node="n4"}', values: 97x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="lending",node="n4"}', values: 100x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdNodeMemoryHigh
        exp_alerts:
          - exp_labels: {severity: critical, cluster: alpha, node: n1}
            exp_annotations:
              summary: "Node n1 of cluster alpha is nearly at its maxmemory."
              runbook_url: docs/runbook.md#leaseholdnodememoryhigh
          - exp_labels: {severity: critical, cluster: lending, node: n4}
            exp_annotations:
              summary: "Node n4 of cluster lending is nearly at its maxmemory."
              runbook_url: docs/runbook.md#leaseholdnodememoryhigh
  - interval: 1m
    input_series:
      - {series: 'leasehold_node_memory_resident_bytes{cluster="alpha",node="n1"}', values: 130x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="alpha",node="n1"}', values: 100x40}
      - {series: 'leasehold_node_memory_resident_bytes{cluster="alpha",node="n2"}', values: 110x40}
      - {series: 'leasehold_node_memory_max_bytes{cluster="alpha",node="n2"}', values: 100x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdNodeFragmented
        exp_alerts:
          - exp_labels: {severity: warning, cluster: alpha, node: n1}
            exp_annotations:
              summary: "Node n1 of cluster alpha takes far more of its host than its maxmemory."
              runbook_url: docs/runbook.md#leaseholdnodefragmented
  - interval: 1m
    input_series:
      - {series: 'leasehold_cluster_reserved_bytes{cluster="alpha"}', values: 95x40}
      - {series: 'leasehold_cluster_capacity_bytes{cluster="alpha"}', values: 100x40}
      - {series: 'leasehold_cluster_tenants{cluster="alpha"}', values: 3x40}
      - {series: 'leasehold_cluster_max_tenants{cluster="alpha"}', values: 256x40}
      - {series: 'leasehold_cluster_reserved_bytes{cluster="beta"}', values: 50x40}
      - {series: 'leasehold_cluster_capacity_bytes{cluster="beta"}', values: 100x40}
      - {series: 'leasehold_cluster_tenants{cluster="beta"}', values: 3x40}
      - {series: 'leasehold_cluster_max_tenants{cluster="beta"}', values: 256x40}
      - {series: 'leasehold_cluster_reserved_bytes{cluster="external"}', values: 0x40}
      - {series: 'leasehold_cluster_capacity_bytes{cluster="external"}', values: 0x40}
      - {series: 'leasehold_cluster_tenants{cluster="external"}', values: 1x40}
      - {series: 'leasehold_cluster_max_tenants{cluster="external"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdClusterFull
        exp_alerts:
          - exp_labels: {severity: warning, cluster: alpha}
            exp_annotations:
              summary: "Cluster alpha has little room for more tenants or quota."
              runbook_url: docs/runbook.md#leaseholdclusterfull
  - interval: 1m
    input_series:
      - {series: 'leasehold_cluster_warnings{cluster="alpha"}', values: 2x40}
      - {series: 'leasehold_cluster_stale_registry{cluster="alpha"}', values: 0x40}
      - {series: 'leasehold_cluster_warnings{cluster="beta"}', values: 1x40}
      - {series: 'leasehold_cluster_stale_registry{cluster="beta"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdClusterMisconfigured
        exp_alerts:
          - exp_labels: {severity: warning, cluster: alpha}
            exp_annotations:
              summary: "Cluster alpha has settings that should be changed."
              runbook_url: docs/runbook.md#leaseholdclustermisconfigured
  - interval: 1m
    input_series:
      # cart has changed hands, tenantd has since gone, and it never knew of jobs.
      - {series: 'leasehold_tenant_keys{tenant="cart",team="before"}', values: 1x3 stale}
      - {series: 'leasehold_tenant_keys{tenant="cart",team="shop"}', values: _x5 1x5 stale}
      - {series: 'leasehold_gateway_errors_total{tenant="jobs",code="UNAVAILABLE"}', values: 0+20x40}
      - {series: 'leasehold_gateway_commands_total{tenant="jobs"}', values: 0+20x40}
      - {series: 'leasehold_gateway_errors_total{tenant="cart",code="TIMEOUT"}', values: 0+20x40}
      - {series: 'leasehold_gateway_commands_total{tenant="cart"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_errors_total{tenant="search",code="WRONGTYPE"}', values: 0+500x40}
      - {series: 'leasehold_gateway_errors_total{tenant="search",code="TIMEOUT"}', values: 0+5x40}
      - {series: 'leasehold_gateway_commands_total{tenant="search"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantErrors
        exp_alerts:
          - exp_labels: {severity: critical, tenant: jobs}
            exp_annotations:
              summary: "Over 1% of the commands of tenant jobs fail through no fault of its own."
              runbook_url: docs/runbook.md#leaseholdtenanterrors
          - exp_labels: {severity: critical, tenant: cart, team: shop}
            exp_annotations:
              summary: "Over 1% of the commands of tenant cart fail through no fault of its own."
              runbook_url: docs/runbook.md#leaseholdtenanterrors
  - interval: 1m
    input_series:
      - {series: 'leasehold_gateway_refusals_total{tenant="cart",reason="ops_quota"}', values: 0+100x40}
      - {series: 'leasehold_gateway_refusals_total{tenant="cart",reason="memory_quota"}', values: 0+100x40}
      - {series: 'leasehold_gateway_refusals_total{tenant="cart",reason="would_stall"}', values: 0+1x40}
      - {series: 'leasehold_tenant_keys{tenant="cart",team="shop"}', values: 1x40}
      - {series: 'leasehold_gateway_commands_total{tenant="cart"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantAtQuota
        exp_alerts:
          - exp_labels: {severity: info, tenant: cart, team: shop, reason: memory_quota}
            exp_annotations:
              summary: "Tenant cart is refused often, for memory_quota."
              runbook_url: docs/runbook.md#leaseholdtenantatquota
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenant_keys{tenant="cart",team="shop"}', values: 1x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="cart",count="requests"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="cart",count="timeouts"}', values: 0+100x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="cart",count="retries"}', values: 0+0x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="search",count="requests"}', values: 0+1000x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="search",count="timeouts"}', values: 0+10x40}
      - {series: 'leasehold_gateway_client_reported_total{tenant="search",count="retries"}', values: 0+500x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdClientsFailing
        exp_alerts:
          - exp_labels: {severity: warning, tenant: cart, team: shop}
            exp_annotations:
              summary: "Applications of tenant cart say that over 5% of their requests fail."
              runbook_url: docs/runbook.md#leaseholdclientsfailing
  - interval: 1m
    input_series:
      - {series: 'leasehold_migration_hindered{tenant="cart"}', values: 1x40}
      - {series: 'leasehold_migration_hindered{tenant="search"}', values: 1x10 0x30}
      - {series: 'leasehold_migration_hindered{tenant="jobs"}', values: 1x40}
      - {series: 'leasehold_migration_overdue{tenant="jobs"}', values: 1x40}
      - {series: 'leasehold_migration_overdue{tenant="cart"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdMigrationOverdue
        exp_alerts:
          - exp_labels: {severity: warning, tenant: jobs}
            exp_annotations:
              summary: "The migration of tenant jobs is waiting for its next step."
              runbook_url: docs/runbook.md#leaseholdmigrationoverdue
      - eval_time: 30m
        alertname: LeaseholdMigrationStuck
        exp_alerts:
          - exp_labels: {severity: warning, tenant: cart}
            exp_annotations:
              summary: "The migration of tenant cart reports a problem."
              runbook_url: docs/runbook.md#leaseholdmigrationstuck
  - interval: 1m
    input_series:
      - {series: 'leasehold_pool_gateways_by_status{pool="east",status="lost"}', values: 1x40}
      - {series: 'leasehold_pool_gateways_by_status{pool="west",status="lost"}', values: 1x10 0x30}
      - {series: 'leasehold_pool_gateways_by_status{pool="west",status="serving"}', values: 2x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdGatewayLost
        exp_alerts:
          - exp_labels: {severity: warning, pool: east}
            exp_annotations:
              summary: "Pool east has lost a gateway, and none has replaced it."
              runbook_url: docs/runbook.md#leaseholdgatewaylost
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenant_health{tenant="cart",team="shop",status="down",instance="a"}', values: 1x40}
      - {series: 'leasehold_tenant_health{tenant="cart",team="shop",status="down",instance="b"}', values: 1x40}
      - {series: 'leasehold_tenant_health{tenant="search",team="shop",status="down"}', values: 0x40}
      - {series: 'leasehold_tenant_health{tenant="search",team="shop",status="degraded"}', values: 1x40}
      - {series: 'leasehold_tenant_health{tenant="old",team="shop",status="down"}', values: 1x40}
      - {series: 'leasehold_tenant_health_reason{tenant="old",team="shop",kind="inactive"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantDown
        exp_alerts:
          - exp_labels: {severity: critical, tenant: cart, team: shop}
            exp_annotations:
              summary: "Tenant cart is not served."
              runbook_url: docs/runbook.md#leaseholdtenantdown
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenant_commands_total{tenant="cart",team="shop"}', values: 0+1000x40}
      - {series: 'leasehold_tenant_errors_total{tenant="cart",team="shop",reason="connection_quota"}', values: 0+20x40}
      - {series: 'leasehold_tenant_errors_total{tenant="cart",team="shop",reason="hot_key"}', values: 0+5x40}
      - {series: 'leasehold_tenant_errors_total{tenant="cart",team="shop",reason="node_down"}', values: 0+500x40}
      - {series: 'leasehold_tenant_commands_total{tenant="search",team="shop"}', values: 0+6000x40}
      - {series: 'leasehold_tenant_wait_seconds_total{tenant="search",team="shop",reason="ops_quota"}', values: 0+50x40}
      - {series: 'leasehold_tenant_wait_seconds_total{tenant="search",team="shop",reason="bytes_quota"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantThrottled
        exp_alerts:
          - exp_labels: {severity: warning, tenant: cart, team: shop, reason: connection_quota}
            exp_annotations:
              summary: "Tenant cart is held back by its connection_quota."
              runbook_url: docs/runbook.md#leaseholdtenantthrottled
          - exp_labels: {severity: warning, tenant: search, team: shop, reason: ops_quota}
            exp_annotations:
              summary: "Tenant search is held back by its ops_quota."
              runbook_url: docs/runbook.md#leaseholdtenantthrottled
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenant_memory_unevictable_bytes{tenant="jobs",team="shop"}', values: 90x40}
      - {series: 'leasehold_tenant_quota_memory_bytes{tenant="jobs",team="shop"}', values: 100x40}
      - {series: 'leasehold_tenant_memory_used_bytes{tenant="cart",team="shop"}', values: 100x40}
      - {series: 'leasehold_tenant_memory_unevictable_bytes{tenant="cart",team="shop"}', values: 10x40}
      - {series: 'leasehold_tenant_quota_memory_bytes{tenant="cart",team="shop"}', values: 100x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: LeaseholdTenantNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, tenant: jobs, team: shop}
            exp_annotations:
              summary: "Keys that cannot be evicted take over 85% of the memory quota of tenant jobs."
              runbook_url: docs/runbook.md#leaseholdtenantnearlyfull
  - interval: 1m
    input_series:
      - {series: 'leasehold_tenant_evicted_keys_total{tenant="cart",team="shop"}', values: 0+60x1500 90000+6000x30}
      - {series: 'leasehold_tenant_evicted_keys_total{tenant="steady",team="shop"}', values: 0+6000x1531}
      - {series: 'leasehold_tenant_evicted_keys_total{tenant="first-scraped-just-now",team="shop"}', values: _x1505 900000+6000x25}
      - {series: 'leasehold_tenant_evicted_keys_total{tenant="first-scraped-two-hours-ago",team="shop"}', values: _x1405 900000+6000x125}
      - {series: 'leasehold_tenant_evicted_keys_total{tenant="trickle",team="shop"}', values: 0x1500 0+30x30}
    alert_rule_test:
      - eval_time: 1525m
        alertname: LeaseholdTenantEvicting
        exp_alerts:
          - exp_labels: {severity: warning, tenant: cart, team: shop}
            exp_annotations:
              summary: "Tenant cart evicts over five times as many keys as in the day before."
              runbook_url: docs/runbook.md#leaseholdtenantevicting
