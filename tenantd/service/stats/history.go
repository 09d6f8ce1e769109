package stats

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// maxSteps is the most steps in one answer of History. It allows a day by the minute, and a month by the hour.
const maxSteps = 1500

// History returns a tenant's usage over time.
func (s *Service) History(ctx context.Context, name string, request api.HistoryRequest) (api.History, error) {
	from, to, step, err := resolveRange(request, time.Now())
	if err != nil {
		return api.History{}, err
	}
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.History{}, err
	}
	periods, err := s.Store.History(ctx, tenant.ID, from, to, step)
	items := present.Whole(periods, func(p store.Period) api.Period {
		return api.Period{
			Start: p.Start.UTC(), PeakMemoryBytes: p.PeakMemoryBytes, PeakKeys: p.PeakKeys,
			PeakBorrowedMemoryBytes: p.PeakBorrowedBytes, PeakNeededMemoryBytes: p.PeakNeededBytes,
			PeakUnevictableMemoryBytes: p.PeakUnevictableBytes, PeakOpsPerSecond: p.PeakOpsPerSecond,
			PeakConnections: p.PeakConnections,
			Counts:          present.Counts(p.Counts), Quality: present.Quality(p.Counts),
		}
	}).Items
	return api.History{From: from.UTC(), To: to.UTC(), StepSeconds: int64(step.Seconds()), Items: items}, err
}

// resolveRange fills in a request's defaults. Without a step, it takes the shortest that checkStep allows.
func resolveRange(request api.HistoryRequest, now time.Time) (from, to time.Time, step time.Duration, err error) {
	to = request.To
	if to.IsZero() {
		to = now
	}
	from = request.From
	if from.IsZero() {
		from = to.Add(-time.Hour)
	}
	if from.Unix() < 0 || !from.Before(to) {
		return from, to, 0, refusal.Invalid.Errorf("from must be before to, and not before 1970")
	}
	if request.Step == "" {
		for _, step = range []time.Duration{time.Minute, time.Hour, store.Day} {
			if err = checkStep(from.Truncate(step), to, step, now); err == nil {
				break
			}
		}
		return from.Truncate(step), to, step, err
	}
	if step, err = time.ParseDuration(request.Step); err != nil || step <= 0 || step%time.Minute != 0 || step > store.KeepDays {
		return from, to, 0, refusal.Invalid.Errorf("step must be a time in whole minutes, such as 5m, 1h or 24h, of at most %d days", store.KeepDays/store.Day)
	}
	from = from.Truncate(step)
	return from, to, step, checkStep(from, to, step, now)
}

// checkStep refuses a step that is finer than the stored history, or that makes too many steps.
func checkStep(from, to time.Time, step time.Duration, now time.Time) error {
	switch {
	case from.Before(now.Add(-store.KeepHours).Truncate(store.Day)) && step%store.Day != 0:
		return refusal.Invalid.Errorf("step must be a multiple of 24h, since history older than %d days is kept by the day", store.KeepHours/store.Day)
	case from.Before(now.Add(-store.KeepMinutes).Truncate(time.Hour)) && step%time.Hour != 0:
		return refusal.Invalid.Errorf("step must be a multiple of 1h, since history older than %d days is kept by the hour", store.KeepMinutes/store.Day)
	case to.Sub(from)/step > maxSteps:
		return refusal.Invalid.Errorf("from and to are more than %d steps apart; give a longer step or a shorter range", maxSteps)
	}
	return nil
}
