package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

type showAdvice struct{ ofTenant }

func (c *showAdvice) Run(ctx context.Context, s *session) error {
	advice, err := s.client.GetAdvice(ctx, string(c.Tenant))
	return show(s, advice, err, func(a api.Advice) []table {
		var lines table
		for _, item := range a.Items {
			lines = append(lines, row{item.Text})
		}
		return append([]table{lines, sentence(a.Caveat())}, describeCurve(a.Curve)...)
	})
}

type showCurve struct{ ofTenant }

func (c *showCurve) Run(ctx context.Context, s *session) error {
	curve, err := s.client.GetHitRateCurve(ctx, string(c.Tenant))
	return show(s, curve, err, describeCurve)
}

func describeCurve(c api.HitRateCurve) []table {
	about := sentence(c.Text)
	if c.MeasuredAt != nil {
		about = append(about, row{fmt.Sprintf("Measured at %s, with %s reads a second.", timeText(*c.MeasuredAt), rateText(c.ReadsPerSecond))})
	}
	if len(c.Items) == 0 {
		return []table{about}
	}
	return []table{tabulate(row{"MEMORY", "HIT-RATE"}, c.Items, func(p usage.CurvePoint) row {
		return row{bytesText(p.MemoryBytes), percentText(&p.HitRate)}
	}), about}
}

type showFleetMemory struct {
	Limit int `default:"100" placeholder:"N" help:"The most tenants to list (default: 100)."`
}

func (c *showFleetMemory) Run(ctx context.Context, s *session) error {
	memory, err := s.client.GetFleetMemory(ctx, api.FleetMemoryRequest{Limit: sentLimit(c.Limit)})
	return show(s, memory, err, func(m api.FleetMemory) []table {
		m.Clusters = append(m.Clusters, api.ClusterMemory{Cluster: "(all)", PooledMemory: m.Total})
		clusters := tabulate(row{"CLUSTER", "CAPACITY", "RESERVED", "DATA", "LENT"}, m.Clusters, func(c api.ClusterMemory) row {
			return row{c.Cluster, bytesText(c.CapacityBytes), bytesText(c.ReservedBytes), bytesText(c.DataBytes), bytesText(c.LentBytes)}
		})
		if m.ShrinkableTenants == 0 {
			return []table{clusters, sentence("No memory quota could be smaller at no cost.")}
		}
		tenants := tabulate(row{"TENANT", "TEAM", "QUOTA", "WOULD-DO", "FREES", "PEAKS-OF"}, m.Shrinkable, func(t api.Shrinkable) row {
			return row{t.Tenant, t.Team, bytesText(t.QuotaBytes), bytesText(t.SuggestedBytes), bytesText(t.FreedBytes), t.Length()}
		})
		return []table{clusters, tenants, sentence(fmt.Sprintf("Smaller quotas would free %s. Listed: %d of %d.", bytesText(m.ShrinkableBytes), len(m.Shrinkable), m.ShrinkableTenants))}
	})
}
