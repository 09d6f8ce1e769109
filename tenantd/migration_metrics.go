package tenantd

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/tenantd/service"
)

// migrationCollector reports on every active migration from the registry.
type migrationCollector struct {
	service *service.Service
	phase   *prometheus.Desc
	series  []migrationSeries
}

type migrationSeries struct {
	desc *prometheus.Desc
	// value is negative where there is none.
	value func(service.Progress) float64
}

func newMigrationCollector(s *service.Service) migrationCollector {
	gauge := func(name, help string, value func(service.Progress) float64) migrationSeries {
		return migrationSeries{prometheus.NewDesc("leasehold_migration_"+name, help, []string{"tenant"}, nil), value}
	}
	truth := func(b bool) float64 {
		if b {
			return 1
		}
		return 0
	}
	type p = service.Progress
	return migrationCollector{
		service: s,
		phase:   prometheus.NewDesc("leasehold_migration_phase", "1 for the phase of a tenant's active migration.", []string{"tenant", "phase", "strategy"}, nil),
		series: []migrationSeries{
			gauge("in_sync", "Whether the sides can be switched.", func(p p) float64 { return truth(p.InSync) }),
			gauge("done_ratio", "The part of the work until it is first in sync.", func(p p) float64 { return p.Percent / 100 }),
			gauge("keys", "About how many keys move.", func(p p) float64 { return float64(p.Keys) }),
			gauge("copied_keys", "Keys that the scan has copied.", func(p p) float64 { return float64(p.KeysCopied) }),
			gauge("copied_changes", "Copies of keys that changed.", func(p p) float64 { return float64(p.ChangesCopied) }),
			gauge("copied_bytes", "Bytes copied.", func(p p) float64 { return float64(p.BytesCopied) }),
			gauge("lag_keys", "Keys that have changed since they were copied.", func(p p) float64 { return float64(p.LagKeys) }),
			gauge("lag_seconds", "How long ago the first of them did.", func(p p) float64 { return float64(p.LagMS) / 1000 }),
			gauge("parity_passed", "Whether the last comparison passed.", func(p p) float64 { return truth(p.Parity.Passed) }),
			gauge("differing_keys", "Keys that differed in the last comparison.", func(p p) float64 { return float64(p.Parity.Differing) }),
			gauge("repaired_keys", "Keys that differed in any.", func(p p) float64 { return float64(p.Parity.Repaired) }),
			gauge("remaining_seconds", "About how long until it is first in sync.", func(p p) float64 {
				if p.SecondsLeft == nil {
					return -1
				}
				return float64(*p.SecondsLeft)
			}),
		},
	}
}

func (c migrationCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.phase
	for _, series := range c.series {
		out <- series.desc
	}
}

func (c migrationCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	active, _ := c.service.ActiveMigrations(ctx) // registry_up tells of a failure
	for _, m := range active {
		out <- prometheus.MustNewConstMetric(c.phase, prometheus.GaugeValue, 1, m.Tenant, string(m.Phase), string(m.Strategy))
		for _, series := range c.series {
			if value := series.value(m.Progress); value >= 0 {
				out <- prometheus.MustNewConstMetric(series.desc, prometheus.GaugeValue, value, m.Tenant)
			}
		}
	}
}
