package stats

import (
	"cmp"
	"context"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
)

// Advice returns which quotas would suit a tenant.
func (s *Service) Advice(ctx context.Context, name string) (api.Advice, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Advice{}, err
	}
	stored, errCurve := s.Store.Curve(ctx, tenant.ID)
	sizing, err := s.Store.Sizing(ctx, tenant.ID)
	if err := cmp.Or(errCurve, err); err != nil {
		return api.Advice{}, err
	}
	curve := presentCurve(stored, tenant.Quota.MemoryBytes)
	return api.Advice{Items: sizing.Items(curve.Items), AdvicePeriod: present.AdvicePeriod(sizing.Since), Peaks: sizing.Peaks, Curve: curve}, nil
}

// HitRateCurve returns the hit rate that a tenant would have with other amounts of memory.
func (s *Service) HitRateCurve(ctx context.Context, name string) (api.HitRateCurve, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.HitRateCurve{}, err
	}
	curve, err := s.Store.Curve(ctx, tenant.ID)
	return presentCurve(curve, tenant.Quota.MemoryBytes), err
}

func presentCurve(c usage.Curve, quota int64) api.HitRateCurve {
	shown := api.HitRateCurve{
		Items: []usage.CurvePoint{}, ReadsPerSecond: c.ReadsPerSecond,
		Status: api.CurveTooLittleTraffic, Text: "There are too few reads to tell what other amounts of memory would hit.",
	}
	if c.MeasuredAt.IsZero() {
		return shown
	}
	shown.MeasuredAt = new(c.MeasuredAt.UTC())
	switch {
	case time.Since(c.MeasuredAt) > advice.CurveLife:
		shown.Status, shown.Text = api.CurveTooOld, "The last estimate is over an hour old. Gateways make one only while there are reads."
	case len(c.Points) > 0 && c.Points[0].MemoryBytes != usage.CurveSizes(quota)[0]:
		shown.Text = "There have been too few reads since the memory quota changed."
	case len(c.Points) > 0:
		shown.Items, shown.Status = c.Points, api.CurveCurrent
		shown.Text = "This is estimated from a sample of the latest reads, as if any key could be evicted, the least recently used first."
		shown.Provisional = c.Provisional
		if c.Provisional {
			shown.Text += " The smaller sizes are partly guessed until more of the keys have been read."
		}
	}
	return shown
}
