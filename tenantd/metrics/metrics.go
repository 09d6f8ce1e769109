// Package metrics reports the registry's contents to Prometheus. Every figure is read from the registry at each scrape,
// so all tenantds report the same values.
package metrics

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/internal/series"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service"
)

const scrapeTimeout = 3 * time.Second

// Collector reports on the whole installation.
func Collector(operations *service.Service, log *slog.Logger) prometheus.Collector {
	registry := series.NewTable[bool]("leasehold_tenantd_")
	registry.Gauge("registry_up", "Whether the registry answered this scrape.", series.Truth)
	clusters, nodes, tenants, pools, migrations := clusterSeries(), nodeSeries(), tenantSeries(), poolSeries(), migrationSeries()
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		all, err := operations.Checkup.Inventory(ctx)
		registry.Collect(out, err == nil)
		if err != nil {
			log.Warn("cannot read the registry for a scrape", "error", err)
			return
		}
		for _, c := range all.Clusters {
			clusters.Collect(out, c, c.Name)
			for _, n := range c.Nodes {
				nodes.Collect(out, n, c.Name, n.Addr)
			}
		}
		for _, t := range all.Tenants {
			tenants.Collect(out, t, t.Name, t.Team)
		}
		for _, p := range all.Pools {
			pools.Collect(out, pool{p, all.Gateways}, p.Name)
		}
		for _, m := range all.Migrations {
			migrations.Collect(out, m, m.Tenant)
		}
	})
}

func clusterSeries() *series.Table[api.Cluster] {
	type cluster = api.Cluster
	s := series.NewTable[cluster]("leasehold_cluster_", "cluster")
	s.Gauge("capacity_bytes", "Memory quota that the cluster can hold.", func(c cluster) float64 { return float64(c.CapacityBytes) })
	s.Gauge("reserved_bytes", "Memory quota reserved on the cluster.", func(c cluster) float64 { return float64(c.ReservedBytes) })
	s.Gauge("data_bytes", "Tenants' data on the cluster, as last measured.", func(c cluster) float64 { return float64(c.DataBytes) })
	s.Gauge("lent_bytes", "The part of that which tenants have borrowed.", func(c cluster) float64 { return float64(c.LentBytes) })
	s.Gauge("tenants", "Tenants with a database on the cluster.", func(c cluster) float64 { return float64(c.Tenants) })
	s.Gauge("max_tenants", "The most that placement puts there.", func(c cluster) float64 { return float64(c.MaxTenants) })
	s.Gauge("unreachable_nodes", "Nodes that tenantd cannot manage.", func(c cluster) float64 { return float64(len(c.Nodes) - c.NodesUp()) })
	s.Gauge("stale_registry", "Whether its nodes have seen a later registry than this one.", func(c cluster) float64 { return series.Truth(c.StaleRegistry) })
	s.Gauge("warnings", "Things that need an admin, such as settings that should be changed.", func(c cluster) float64 { return float64(len(c.Warnings)) })
	addHealth(s, func(c cluster) api.Health { return c.Health })
	return s
}

func nodeSeries() *series.Table[api.Node] {
	type node = api.Node
	s := series.NewTable[node]("leasehold_node_", "cluster", "node")
	s.Gauge("up", "Whether tenantd can manage the node.", func(n node) float64 { return series.Truth(n.Problem == "") })
	s.Gauge("primary", "Whether it takes writes for a share of the keys.", func(n node) float64 { return series.Truth(n.Primary) })
	measured := func(name, help string, value func(node) float64) {
		s.Gauges(name, help, nil, func(n node, emit series.Emit) {
			if n.UsedBytes > 0 {
				emit(value(n))
			}
		})
	}
	measured("memory_used_bytes", "Its used_memory.", func(n node) float64 { return float64(n.UsedBytes) })
	measured("memory_resident_bytes", "Its used_memory_rss.", func(n node) float64 { return float64(n.ResidentBytes) })
	measured("memory_max_bytes", "Its maxmemory.", func(n node) float64 { return float64(n.MaxBytes) })
	measured("memory_fragmentation_ratio", "Resident over used memory.", func(n node) float64 { return float64(n.ResidentBytes) / float64(n.UsedBytes) })
	return s
}

type pool struct {
	api.Pool
	// gateways are those of all pools.
	gateways []api.Gateway
}

func poolSeries() *series.Table[pool] {
	s := series.NewTable[pool]("leasehold_pool_", "pool")
	s.Gauge("tenants", "Tenants that the pool serves.", func(p pool) float64 { return float64(p.Tenants) })
	count := func(p pool, matches func(api.Gateway) bool) (n float64) {
		for _, g := range p.gateways {
			n += series.Truth(g.Pool == p.Name && matches(g))
		}
		return n
	}
	s.Gauges("gateways", "Its gateways that are not lost, by whether they have the latest snapshot.", []string{"state"}, func(p pool, emit series.Emit) {
		for _, state := range []api.GatewayState{api.GatewayCurrent, api.GatewayBehind, api.GatewayNotPolling} {
			emit(count(p, func(g api.Gateway) bool { return g.State == state && g.Status != api.GatewayLost }), string(state))
		}
	})
	s.Gauges("gateways_by_status", "Its gateways, by whether they are alive. A lost one counts until it is replaced.", []string{"status"}, func(p pool, emit series.Emit) {
		for _, status := range []api.GatewayStatus{api.GatewayServing, api.GatewayDraining, api.GatewaySilent, api.GatewayLost} {
			emit(count(p, func(g api.Gateway) bool { return g.Status == status && !g.Replaced }), string(status))
		}
	})
	return s
}

func migrationSeries() *series.Table[api.Migration] {
	s := series.NewTable[api.Migration]("leasehold_migration_", "tenant")
	s.Gauges("phase", "1 for the phase of a tenant's active migration.", []string{"phase", "strategy"}, func(m api.Migration, emit series.Emit) {
		emit(1, string(m.Phase), string(m.Strategy))
	})
	s.Gauges("remaining_seconds", "About how long until it is first in sync.", nil, func(m api.Migration, emit series.Emit) {
		if left := m.Progress.SecondsLeft; left != nil {
			emit(float64(*left))
		}
	})
	s.Gauge("overdue", "Whether it has waited for its next step for longer than its idle limit.", func(m api.Migration) float64 { return series.Truth(m.Overdue) })
	type p = api.Progress
	gauge := func(name, help string, value func(p) float64) {
		s.Gauge(name, help, func(m api.Migration) float64 { return value(m.Progress) })
	}
	gauge("in_sync", "Whether the sides can be switched.", func(p p) float64 { return series.Truth(p.InSync) })
	gauge("hindered", "Whether it reports a problem.", func(p p) float64 { return series.Truth(p.Problem != "") })
	gauge("done_ratio", "The part of the work until it is first in sync.", func(p p) float64 { return p.Percent / 100 })
	gauge("keys", "About how many keys move.", func(p p) float64 { return float64(p.Keys) })
	gauge("copied_keys", "Keys that the scan has copied.", func(p p) float64 { return float64(p.KeysCopied) })
	gauge("copied_changes", "Copies of keys that changed.", func(p p) float64 { return float64(p.ChangesCopied) })
	gauge("copied_bytes", "Bytes copied.", func(p p) float64 { return float64(p.BytesCopied) })
	gauge("lag_keys", "Keys that have changed since they were copied.", func(p p) float64 { return float64(p.LagKeys) })
	gauge("lag_seconds", "How long ago the first of them did.", func(p p) float64 { return float64(p.LagMS) / 1000 })
	gauge("parity_passed", "Whether the last comparison passed.", func(p p) float64 { return series.Truth(p.Parity.Passed) })
	gauge("differing_keys", "Keys that differed in the last comparison.", func(p p) float64 { return float64(p.Parity.Differing) })
	gauge("repaired_keys", "Keys that differed in any.", func(p p) float64 { return float64(p.Parity.Repaired) })
	gauge("pause_seconds", "From the fence to the commit, in the last switch or rollback.", func(p p) float64 { return p.PauseMS / 1000 })
	return s
}
