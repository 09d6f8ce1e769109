package service

import (
	"context"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
)

// CurveStatus says whether a HitRateCurve has items, or why not.
type CurveStatus string

// The statuses of a curve.
const (
	CurveCurrent          CurveStatus = "current"
	CurveTooLittleTraffic CurveStatus = "too_little_traffic"
	CurveTooOld           CurveStatus = "too_old"
)

// HitRateCurve is what a tenant's latest reads would have hit with other amounts of memory.
type HitRateCurve struct {
	Items          []usage.CurvePoint `json:"items" nullable:"false" doc:"By rising size, from a quarter of the memory quota to eight times it. Empty unless the status is current."`
	Status         CurveStatus        `json:"status" enum:"current,too_little_traffic,too_old"`
	Text           string             `json:"text" doc:"The status, as a sentence."`
	Provisional    bool               `json:"provisional" doc:"Many reads were of keys last used before sampling began, so the smaller sizes are partly guessed."`
	MeasuredAt     *time.Time         `json:"measured_at" doc:"Null until a gateway has made an estimate."`
	ReadsPerSecond float64            `json:"reads_per_second" doc:"At that time."`
}

// HitRateCurve returns a tenant's curve.
func (s *Service) HitRateCurve(ctx context.Context, name string) (HitRateCurve, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return HitRateCurve{}, err
	}
	curve, err := s.Store.Curve(ctx, tenant.ID)
	return presentCurve(curve, tenant.Quota.MemoryBytes), err
}

func presentCurve(c usage.Curve, quota int64) HitRateCurve {
	shown := HitRateCurve{
		Items: []usage.CurvePoint{}, ReadsPerSecond: c.ReadsPerSecond,
		Status: CurveTooLittleTraffic, Text: "There are too few reads to tell what other amounts of memory would hit.",
	}
	if c.MeasuredAt.IsZero() {
		return shown
	}
	shown.MeasuredAt = new(c.MeasuredAt.UTC())
	switch {
	case time.Since(c.MeasuredAt) > advice.CurveLife:
		shown.Status, shown.Text = CurveTooOld, "The last estimate is over an hour old. Gateways make one only while there are reads."
	case len(c.Points) > 0 && c.Points[0].MemoryBytes != usage.CurveSizes(quota)[0]:
		shown.Text = "There have been too few reads since the memory quota changed."
	case len(c.Points) > 0:
		shown.Items, shown.Status = c.Points, CurveCurrent
		shown.Text = "This is estimated from a sample of the latest reads, as if any key could be evicted, the least recently used first."
		if shown.Provisional = c.Provisional; c.Provisional {
			shown.Text += " The smaller sizes are partly guessed until more of the keys have been read."
		}
	}
	return shown
}
