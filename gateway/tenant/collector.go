package tenant

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/series"
	"example.com/leasehold/internal/usage"
)

// Collector returns the metrics of the directory's loops, tenants, clusters and nodes.
func (d *Directory) Collector() prometheus.Collector {
	tenants, clusters, nodes, loops := tenantSeries(), clusterSeries(), nodeSeries(), loopSeries()
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for i, l := range d.Loops.Loops() {
			loops.Collect(out, l, strconv.Itoa(i))
		}
		serving := d.serving.Load()
		if serving == nil {
			return
		}
		for _, t := range serving.tenants {
			tenants.Collect(out, t, t.Config().Name)
		}
		for name, cluster := range serving.clusters {
			clusters.Collect(out, cluster, name)
			for addr, counts := range cluster.Nodes() {
				nodes.Collect(out, node{counts, cluster.Down(addr)}, name, addr)
			}
		}
	})
}

func tenantSeries() *series.Table[*Tenant] {
	s := series.NewTable[*Tenant](metrics.Prefix, "tenant")
	s.Counter("commands_total", "Commands read from clients.", func(t *Tenant) int64 { return t.Metrics.Commands.Load() })
	s.Counter("resent_total", "Commands sent again because a node redirected or deferred them.", func(t *Tenant) int64 { return t.Metrics.Resent.Load() })
	s.Counter("operations_total", "Operations taken from the quota.", func(t *Tenant) int64 { return t.Metrics.Operations.Load() })
	s.Counters("node_time_seconds_total", "Time for which nodes ran the tenant's work that can be slow.", nil, func(t *Tenant, emit series.Emit) {
		emit(time.Duration(t.Metrics.NodeTime.Load()).Seconds())
	})
	s.Counter("hits_total", "Reads that found their key.", func(t *Tenant) int64 { return t.Metrics.Hits.Load() })
	s.Counter("misses_total", "Reads that did not.", func(t *Tenant) int64 { return t.Metrics.Misses.Load() })
	s.Counter("received_bytes_total", "Bytes of commands read from clients.", func(t *Tenant) int64 { return t.Metrics.ReceivedBytes.Load() })
	s.Counter("sent_bytes_total", "Bytes of replies and pushes written to clients.", func(t *Tenant) int64 { return t.Metrics.SentBytes.Load() })
	s.Counter("evicted_keys_total", "Keys that this gateway evicted.", func(t *Tenant) int64 { return t.Metrics.Evictions.Load() })
	s.Counter("cached_replies_total", "Reads answered from the hot key cache.", func(t *Tenant) int64 { return t.Metrics.Cached.Load() })
	s.Counter("turns_waited_total", "Times that a client waited for other tenants to be served.", func(t *Tenant) int64 { return t.Group.TurnsWaited() })
	s.Counter("retries_total", "Commands tried again after a failure.", func(t *Tenant) int64 { return t.retries.Retries() })
	s.Counter("injected_faults_total", "Commands that a fault rule delayed or refused.", func(t *Tenant) int64 { return t.faults.Injected() })
	s.Counter("partial_reads_total", "Split reads for which some nodes failed.", func(t *Tenant) int64 { return t.Metrics.PartialReads.Load() })
	s.Counter("partial_writes_total", "Split writes for which some nodes failed.", func(t *Tenant) int64 { return t.Metrics.PartialWrites.Load() })
	s.Gauge("connections", "Client connections that are signed in.", func(t *Tenant) float64 { return float64(t.Metrics.Connections.Load()) })
	s.Gauge("memory_bytes", "The tenant's data, in the last reading that this gateway heard of.", func(t *Tenant) float64 { return float64(t.Memory.Latest().Bytes) })
	s.Gauge("held_bytes", "The gateway's memory that the tenant's clients hold.", func(t *Tenant) float64 { return float64(t.Account.Used()) })
	s.Gauge("dedicated_connections", "Backend connections that serve one client, or are kept to.", func(t *Tenant) float64 { return float64(t.dedicated.Used()) })
	s.Histogram("command_duration_seconds", "Time from reading a command to its reply.", func(t *Tenant) series.Distribution { return t.Metrics.Latency.Export(1) })
	s.Counters("errors_total", "Error replies, by their first word.", []string{"code"}, func(t *Tenant, emit series.Emit) {
		for code, n := range t.Metrics.Errors() {
			emit(float64(n), code)
		}
	})
	byReason := func(name, help string, unit float64, counts func(usage.Counts) []int64) {
		s.Counters(name, help, []string{"reason"}, func(t *Tenant, emit series.Emit) {
			for reason, n := range counts(t.Metrics.Counts()) {
				if n > 0 {
					emit(float64(n)*unit, usage.Reason(reason).String())
				}
			}
		})
	}
	byReason("failures_total", "Commands that failed, wholly or in part, and connections that were refused.", 1, func(c usage.Counts) []int64 { return c.Errors[:] })
	byReason("refusals_total", "Those of the failures that a quota or a guard caused.", 1, func(c usage.Counts) []int64 { return c.Errors.Refusals() })
	byReason("waits_total", "Commands that were held up.", 1, func(c usage.Counts) []int64 { return c.Waits[:] })
	byReason("wait_seconds_total", "Time for which they were held up.", time.Microsecond.Seconds(), func(c usage.Counts) []int64 { return c.WaitMicros[:] })
	s.Counters("client_reported_total", "Commands as applications counted them, by LEASEHOLD REPORT.", []string{"count"}, func(t *Tenant, emit series.Emit) {
		// All of the series appear together, so that a rate sees the first timeout.
		if reported := t.Metrics.Counts().Client; reported != (usage.ClientCounts{}) {
			for count, n := range reported {
				emit(float64(n), usage.ClientCount(count).String())
			}
		}
	})
	return s
}

func clusterSeries() *series.Table[*backend.Cluster] {
	type cluster = *backend.Cluster
	s := series.NewTable[cluster](metrics.Prefix, "cluster")
	s.Gauge("backend_connections", "Open connections to a cluster's nodes.", func(c cluster) float64 { return float64(c.Connections()) })
	s.Gauge("cluster_primaries", "Primaries that own slots in the gateway's view.", func(c cluster) float64 { return float64(len(c.Topology().Primaries)) })
	s.Gauge("down_primaries", "Primaries whose breaker is open.", func(c cluster) float64 { return float64(c.DownPrimaries()) })
	s.Counter("probes_total", "Probes of nodes that were silent or suspect.", cluster.Probes)
	return s
}

type node struct {
	*metrics.Node
	down bool
}

func nodeSeries() *series.Table[node] {
	s := series.NewTable[node](metrics.Prefix+"node_", "cluster", "node")
	s.Histogram("reply_duration_seconds", "Time from writing a command to the node's reply, for a sample.", func(n node) series.Distribution { return n.Latency.Export(2) })
	s.Gauge("breaker_open", "Whether the node's commands fail at once.", func(n node) float64 { return series.Truth(n.down) })
	s.Counter("breaker_trips_total", "Times that the breaker opened.", func(n node) int64 { return n.Trips.Load() })
	s.Counter("retries_total", "Commands tried again after the node failed them.", func(n node) int64 { return n.Retries.Load() })
	s.Counters("failures_total", "Commands for the node that got no reply.", []string{"cause"}, func(n node, emit series.Emit) {
		emit(float64(n.Unreachable.Load()), "unreachable")
		emit(float64(n.NoReply.Load()), "timeout")
		emit(float64(n.Lost.Load()), "connection_lost")
	})
	return s
}

func loopSeries() *series.Table[*loop.Loop] {
	s := series.NewTable[*loop.Loop](metrics.Prefix+"loop_", "loop")
	s.Counters("busy_seconds_total", "Time in which an event loop did not sleep.", nil, func(l *loop.Loop, emit series.Emit) { emit(l.BusyTime().Seconds()) })
	return s
}
