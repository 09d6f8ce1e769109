package tenant

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/usage"
)

// collector reads the directory's state when metrics are scraped.
type collector struct {
	directory                                  *Directory
	connections, nodes, down, probes, refusals *prometheus.Desc
	errors, reported                           *prometheus.Desc
	perTenant                                  []tenantSeries
}

type tenantSeries struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*Tenant) int64
}

// Collector returns the metrics of the directory's tenants and backend connections.
func (d *Directory) Collector() prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(metrics.Prefix+name, help, labels, nil)
	}
	counter := func(name, help string, value func(*Tenant) int64) tenantSeries {
		return tenantSeries{describe(name, help, "tenant"), prometheus.CounterValue, value}
	}
	gauge := func(name, help string, value func(*Tenant) int64) tenantSeries {
		return tenantSeries{describe(name, help, "tenant"), prometheus.GaugeValue, value}
	}
	return &collector{
		directory:   d,
		connections: describe("backend_connections", "Open connections to a cluster's nodes.", "cluster"),
		nodes:       describe("cluster_primaries", "Primaries that own slots in the gateway's view.", "cluster"),
		down:        describe("down_primaries", "Primaries whose breaker is open.", "cluster"),
		probes:      describe("probes_total", "Probes of nodes that were silent or suspect.", "cluster"),
		refusals:    describe("refusals_total", "Commands and connections refused by a quota or a guard.", "tenant", "reason"),
		errors:      describe("errors_total", "Error replies, by their first word.", "tenant", "code"),
		reported:    describe("client_reported_total", "Commands as applications counted them, by LEASEHOLD REPORT.", "tenant", "count"),
		perTenant: []tenantSeries{
			counter("commands_total", "Commands read from clients.", func(t *Tenant) int64 { return t.Metrics.Commands.Load() }),
			counter("resent_total", "Commands sent again because a node redirected or deferred them.", func(t *Tenant) int64 { return t.Metrics.Resent.Load() }),
			counter("operations_total", "Operations taken from the quota.", func(t *Tenant) int64 { return t.Metrics.Operations.Load() }),
			counter("received_bytes_total", "Bytes of commands read from clients.", func(t *Tenant) int64 { return t.Metrics.ReceivedBytes.Load() }),
			counter("sent_bytes_total", "Bytes of replies and pushes written to clients.", func(t *Tenant) int64 { return t.Metrics.SentBytes.Load() }),
			counter("evicted_keys_total", "Keys that this gateway evicted.", func(t *Tenant) int64 { return t.Metrics.Evictions.Load() }),
			counter("cached_replies_total", "Reads answered from the hot key cache.", func(t *Tenant) int64 { return t.Metrics.Cached.Load() }),
			counter("turns_waited_total", "Times that a client waited for other tenants to be served.", func(t *Tenant) int64 { return t.Metrics.Turns.Load() }),
			counter("retries_total", "Commands tried again after a failure.", func(t *Tenant) int64 { return t.retries.Retries() }),
			counter("injected_faults_total", "Commands that a fault rule delayed or refused.", func(t *Tenant) int64 { return t.faults.Injected() }),
			counter("partial_reads_total", "Split reads for which some nodes failed.", func(t *Tenant) int64 { return t.Metrics.PartialReads.Load() }),
			counter("partial_writes_total", "Split writes for which some nodes failed.", func(t *Tenant) int64 { return t.Metrics.PartialWrites.Load() }),
			gauge("connections", "Client connections that are signed in.", func(t *Tenant) int64 { return t.Metrics.Connections.Load() }),
			gauge("memory_bytes", "The tenant's data, in the last reading that this gateway heard of.", func(t *Tenant) int64 { return t.Memory.Latest().Bytes }),
			gauge("held_bytes", "The gateway's memory that the tenant's clients hold.", func(t *Tenant) int64 { return t.Account.Used() }),
			gauge("dedicated_connections", "Backend connections that serve one client, or are kept to.", func(t *Tenant) int64 { return t.dedicated.Used() }),
		},
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.connections
	out <- c.nodes
	out <- c.down
	out <- c.probes
	out <- c.refusals
	out <- c.errors
	out <- c.reported
	for _, series := range c.perTenant {
		out <- series.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	serving := c.directory.serving.Load()
	if serving == nil {
		return
	}
	for name, cluster := range serving.clusters {
		out <- prometheus.MustNewConstMetric(c.connections, prometheus.GaugeValue, float64(cluster.Connections()), name)
		out <- prometheus.MustNewConstMetric(c.nodes, prometheus.GaugeValue, float64(len(cluster.Topology().Primaries)), name)
		out <- prometheus.MustNewConstMetric(c.down, prometheus.GaugeValue, float64(cluster.DownPrimaries()), name)
		out <- prometheus.MustNewConstMetric(c.probes, prometheus.CounterValue, float64(cluster.Probes()), name)
	}
	for _, t := range serving.tenants {
		name := t.Config().Name
		for _, series := range c.perTenant {
			out <- prometheus.MustNewConstMetric(series.desc, series.kind, float64(series.value(t)), name)
		}
		for code, n := range t.Metrics.Errors() {
			out <- prometheus.MustNewConstMetric(c.errors, prometheus.CounterValue, float64(n), name, code)
		}
		counts := t.Metrics.Counts()
		// All of the series appear together, so that a rate sees the first timeout.
		if counts.Client != (usage.ClientCounts{}) {
			for count, n := range counts.Client {
				out <- prometheus.MustNewConstMetric(c.reported, prometheus.CounterValue, float64(n), name, usage.ClientCount(count).String())
			}
		}
		for reason, n := range counts.Refusals {
			if n > 0 {
				out <- prometheus.MustNewConstMetric(c.refusals, prometheus.CounterValue, float64(n), name, usage.Reason(reason).String())
			}
		}
	}
}
