// Package stats answers questions about a tenant's usage, from the reports that gateways have sent. It changes nothing.
package stats

import (
	"context"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	// RecentStep is the time between two Moments.
	RecentStep = 2 * time.Second
	// recentSpan is the time that Recent covers. It is short enough that the store still has all reports for the oldest rate.
	recentSpan = 54 * time.Second
)

// minRateSeconds is the shortest time over which a rate is computed, so that none is infinite.
const minRateSeconds = 0.001

// Service has the operations on usage.
type Service struct {
	Store *store.Store
}

// traffic is a tenant's present traffic, added up over all gateways.
type traffic struct {
	connections int64
	counts      usage.Counts
	rates       api.Rates
	// hotKeys has a key once for each gateway on which it is hot.
	hotKeys []usage.HotKey
}

// Usage returns a tenant's memory, present rates and totals.
func (s *Service) Usage(ctx context.Context, name string) (api.Usage, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Usage{}, err
	}
	totals, err := s.Store.Totals(ctx, tenant.ID)
	if err != nil {
		return api.Usage{}, err
	}
	now, err := s.traffic(ctx, tenant.ID)
	u := api.Usage{
		MemoryBytes: totals.Memory.Bytes, BorrowedMemoryBytes: totals.Memory.BorrowedBytes, Keys: totals.Memory.Keys, MeasuredAt: measuredAt(totals.Memory),
		Connections: now.connections, Rates: now.rates, Quality: present.Quality(now.counts), Totals: present.Counts(totals.Counts),
	}
	return u, err
}

func measuredAt(m usage.Memory) *time.Time {
	if m.MeasuredAt.IsZero() {
		return nil
	}
	return new(m.MeasuredAt.UTC())
}

// Moment is what Usage would have said at one time.
type Moment struct {
	At time.Time
	// MemoryBytes is nil if the measurement of that time is no longer known.
	MemoryBytes *int64
	api.Rates
	api.Quality
}

// Recent returns a tenant's usage at every RecentStep of the last recentSpan, oldest first.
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
			r.Age -= now.Sub(at)
			if r.Age < 0 {
				continue
			}
			then = append(then, r)
			if r.Report.Memory != nil && r.Report.Memory.MeasuredAt.After(measured) {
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

func (s *Service) traffic(ctx context.Context, tenant snapshot.TenantID) (traffic, error) {
	reports, err := s.Store.RecentReports(ctx, tenant, store.ConnectionLife)
	return sumTraffic(reports), err
}

// sumTraffic adds up reports, which must be in the order of store.RecentReports. Each gateway's rates are over the time
// that its own reports cover. Connections and hot keys come from each gateway's newest report.
func sumTraffic(reports []store.RecentReport) (now traffic) {
	seconds := map[string]float64{}
	for _, r := range reports {
		if fresh(r) {
			seconds[r.Gateway] += r.Report.Seconds
		}
	}
	for i, r := range reports {
		newest := i == 0 || reports[i-1].Gateway != r.Gateway
		if newest {
			now.connections += r.Report.Connections
		}
		if !fresh(r) {
			continue
		}
		if newest {
			now.hotKeys = append(now.hotKeys, r.Report.HotKeys...)
		}
		now.counts.Add(&r.Report.Counts, 1)
		if over := seconds[r.Gateway]; over >= minRateSeconds {
			addRates(&now.rates, r.Report.Counts, over)
		}
	}
	return now
}

// fresh reports whether a report is recent enough to count towards present rates.
func fresh(r store.RecentReport) bool {
	return r.Age.Seconds() <= store.RateWindow.Seconds()+r.Report.Pause
}

func addRates(r *api.Rates, c usage.Counts, seconds float64) {
	r.OpsPerSecond += float64(c.Operations) / seconds
	r.ReceivedBytesPerSecond += float64(c.ReceivedBytes) / seconds
	r.SentBytesPerSecond += float64(c.SentBytes) / seconds
	r.EvictionsPerSecond += float64(c.Evictions) / seconds
	r.NodeTimeMSPerSecond += present.Milliseconds(c.NodeMicros) / seconds
	r.ClientTimeoutsPerSecond += float64(c.Client[usage.ClientTimeouts]) / seconds
	r.ClientErrorsPerSecond += float64(c.Client[usage.ClientErrors]) / seconds
	r.CommandsPerSecond += float64(c.Commands) / seconds
	r.ErrorsPerSecond += float64(c.Errors.Sum()) / seconds
	r.WaitsPerSecond += float64(c.Waits.Sum()) / seconds
	for _, n := range c.Errors.Refusals() {
		r.RefusalsPerSecond += float64(n) / seconds
	}
}
