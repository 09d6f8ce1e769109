package stats

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	// RecentStep is the time between two Moments.
	RecentStep = 2 * time.Second
	// recentSpan is as far back as the kept reports give whole rates.
	recentSpan = 54 * time.Second
)

// Moment is what Usage would have said at one time.
type Moment struct {
	At time.Time
	// MemoryBytes is nil where the reading of that time is no longer known.
	MemoryBytes *int64
	api.Rates
	api.Quality
}

// Recent returns the last minute or so, oldest first.
func (s *Service) Recent(ctx context.Context, name string) ([]Moment, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return nil, err
	}
	totals, err := s.Store.Totals(ctx, tenant.ID)
	if err != nil {
		return nil, err
	}
	reports, err := s.Store.RecentReports(ctx, tenant.ID, recentSpan+store.RateWindow)
	now := time.Now()
	var moments []Moment
	for at := now.Add(-recentSpan).Truncate(RecentStep).Add(RecentStep); !at.After(now); at = at.Add(RecentStep) {
		moment, measured := Moment{At: at.UTC()}, time.Time{}
		var then []store.RecentReport
		for _, r := range reports {
			if r.Age -= now.Sub(at); r.Age < 0 {
				continue
			}
			if then = append(then, r); r.Report.Memory != nil && r.Report.Memory.MeasuredAt.After(measured) {
				moment.MemoryBytes, measured = &r.Report.Memory.Bytes, r.Report.Memory.MeasuredAt
			}
		}
		if !totals.Memory.MeasuredAt.After(at) {
			moment.MemoryBytes = &totals.Memory.Bytes
		}
		seen := sumTraffic(then)
		moment.Rates, moment.Quality = seen.rates, present.Quality(seen.counts)
		moments = append(moments, moment)
	}
	return moments, err
}
