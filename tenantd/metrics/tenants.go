package metrics

import (
	"bytes"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"example.com/leasehold/internal/series"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/tenants"
)

// PageType is the content type of a TenantsPage.
const PageType = "text/plain; version=0.0.4; charset=utf-8"

// TenantsPage returns the metrics of some tenants, for a team's own Prometheus, and nothing about the installation. It
// includes their latency, which an admin's Prometheus gets from the gateways instead.
func TenantsPage(tenants []tenants.WithTotals) ([]byte, error) {
	table, registry := tenantSeries(), prometheus.NewRegistry()
	table.Histogram("command_duration_seconds", "Time from reading a command to its reply. The sum is estimated from the buckets.", latency)
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, t := range tenants {
			table.Collect(out, t, t.Name, t.Team)
		}
	}))
	families, err := registry.Gather()
	var page bytes.Buffer
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(&page, families[i])
	}
	return page.Bytes(), err
}

func latency(t tenants.WithTotals) series.Distribution {
	d, counts := series.Distribution{AtMost: map[float64]uint64{}}, t.Totals.Latency
	for bucket, n := range counts {
		bound := usage.LatencyBound(bucket).Seconds()
		d.Count, d.Sum = d.Count+uint64(n), d.Sum+float64(n)*bound*3/4
		if bucket < len(counts)-1 { // The last bucket has no upper bound.
			d.AtMost[bound] = d.Count
		}
	}
	return d
}

func tenantSeries() *series.Table[tenants.WithTotals] {
	type tenant = tenants.WithTotals
	s := series.NewTable[tenant]("leasehold_tenant_", "tenant", "team")
	s.Gauge("memory_used_bytes", "The tenant's data, as last measured.", func(t tenant) float64 { return float64(t.Used.MemoryBytes) })
	s.Gauge("memory_borrowed_bytes", "The part of that which is borrowed.", func(t tenant) float64 { return float64(t.Used.BorrowedMemoryBytes) })
	s.Gauge("keys", "Its keys, likewise.", func(t tenant) float64 { return float64(t.Used.Keys) })
	s.Gauge("quota_memory_bytes", "Its memory quota.", func(t tenant) float64 { return float64(t.Quota.MemoryBytes) })
	s.Gauge("quota_burst_memory_bytes", "The most that it may hold by borrowing.", func(t tenant) float64 { return float64(t.Quota.MemoryCeiling()) })
	s.Gauge("quota_operations_per_second", "Its quota of operations.", func(t tenant) float64 { return float64(t.Quota.OpsPerSecond) })
	s.Gauge("quota_bytes_per_second", "Its quota of traffic, in plus out.", func(t tenant) float64 { return float64(t.Quota.BytesPerSecond) })
	s.Gauge("quota_connections", "Its quota of connections.", func(t tenant) float64 { return float64(t.Quota.Connections) })
	s.Gauge("memory_unevictable_bytes", "The part of its data that its policy would not evict.", func(t tenant) float64 { return float64(t.UnevictableBytes) })
	s.Gauges("measured_timestamp_seconds", "When its memory and keys were measured.", nil, func(t tenant, emit series.Emit) {
		if at := t.Used.MeasuredAt; at != nil {
			emit(float64(at.Unix()))
		}
	})
	s.Gauge("connections", "Its open connections.", func(t tenant) float64 { return float64(t.Connections) })
	addHealth(s, func(t tenant) api.Health { return t.Health })

	s.Counter("commands_total", "Commands that its clients sent.", func(t tenant) int64 { return t.Totals.Commands })
	s.Counter("operations_total", "Operations taken from its quota.", func(t tenant) int64 { return t.Totals.Operations })
	s.Counter("traffic_bytes_total", "Its traffic, in plus out.", func(t tenant) int64 { return t.Totals.ReceivedBytes + t.Totals.SentBytes })
	s.Counter("hits_total", "Reads that found their key.", func(t tenant) int64 { return t.Totals.Hits })
	s.Counter("misses_total", "Reads that did not.", func(t tenant) int64 { return t.Totals.Misses })
	s.Counter("evicted_keys_total", "Its keys that were evicted.", func(t tenant) int64 { return t.Totals.Evictions })
	byReason := func(name, help string, unit float64, counts func(*usage.Counts) usage.ByReason) {
		s.Counters(name, help, []string{"reason"}, func(t tenant, emit series.Emit) {
			for reason, n := range counts(&t.Totals) {
				if n > 0 {
					emit(float64(n)*unit, usage.Reason(reason).String())
				}
			}
		})
	}
	byReason("errors_total", "Its error replies and refused connections.", 1, func(c *usage.Counts) usage.ByReason { return c.Errors })
	byReason("waits_total", "Its commands that were held up.", 1, func(c *usage.Counts) usage.ByReason { return c.Waits })
	byReason("wait_seconds_total", "The time for which they were.", time.Microsecond.Seconds(), func(c *usage.Counts) usage.ByReason { return c.WaitMicros })
	return s
}

// addHealth adds the gauges for a health status and its reasons.
func addHealth[T any](s *series.Table[T], of func(T) api.Health) {
	s.Gauges("health", "1 for its status, and 0 for the others.", []string{"status"}, func(row T, emit series.Emit) {
		for _, status := range api.HealthStatuses() {
			emit(series.Truth(of(row).Status == status), string(status))
		}
	})
	s.Gauges("health_reason", "1 for each kind of trouble that it is in.", []string{"kind"}, func(row T, emit series.Emit) {
		seen := map[api.Trouble]bool{}
		for _, r := range of(row).Reasons {
			if !seen[r.Kind] {
				seen[r.Kind] = true
				emit(1, string(r.Kind))
			}
		}
	})
}
