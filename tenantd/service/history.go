package service

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/store"
)

// maxSteps lets a day be read by the minute, and a month by the hour.
const maxSteps = 1500

// HistoryRequest selects part of a tenant's history. Each field is optional.
type HistoryRequest struct {
	From, To time.Time
	// Step is a duration, such as 5m.
	Step string
}

// History is a tenant's usage over time.
type History struct {
	From        time.Time `json:"from" doc:"Rounded down to a whole step."`
	To          time.Time `json:"to"`
	StepSeconds int64     `json:"step_seconds"`
	Items       []Period  `json:"items" nullable:"false" doc:"Oldest first. A step with no report is left out."`
}

// Period is one step of a History.
type Period struct {
	Start           time.Time `json:"start"`
	PeakMemoryBytes int64     `json:"peak_memory_bytes"`
	PeakKeys        int64     `json:"peak_keys"`

	PeakBorrowedMemoryBytes    int64 `json:"peak_borrowed_memory_bytes"`
	PeakNeededMemoryBytes      int64 `json:"peak_needed_memory_bytes" doc:"By the hit-rate curve, or the memory in use while that was over an hour old. 0 before the first curve."`
	PeakUnevictableMemoryBytes int64 `json:"peak_unevictable_memory_bytes"`
	PeakOpsPerSecond           int64 `json:"peak_ops_per_second"`
	PeakConnections            int64 `json:"peak_connections"`
	Counts
	Quality
}

// History returns a tenant's usage over time.
func (s *Service) History(ctx context.Context, name string, request HistoryRequest) (History, error) {
	from, to, step, err := request.resolve(time.Now())
	if err != nil {
		return History{}, err
	}
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return History{}, err
	}
	periods, err := s.Store.History(ctx, tenant.ID, from, to, step)
	items := whole(periods, func(p store.Period) Period {
		return Period{
			p.Start.UTC(), p.PeakMemoryBytes, p.PeakKeys, p.PeakBorrowedBytes, p.PeakNeededBytes, p.PeakUnevictableBytes, p.PeakOpsPerSecond, p.PeakConnections,
			presentCounts(p.Counts), presentQuality(p.Counts),
		}
	}).Items
	return History{from.UTC(), to.UTC(), int64(step.Seconds()), items}, err
}

func (r HistoryRequest) resolve(now time.Time) (from, to time.Time, step time.Duration, err error) {
	if to = r.To; to.IsZero() {
		to = now
	}
	if from = r.From; from.IsZero() {
		from = to.Add(-time.Hour)
	}
	if from.Unix() < 0 || !from.Before(to) {
		return from, to, 0, refuse(Invalid, "from must be before to, and not before 1970")
	}
	if r.Step == "" {
		for _, step = range []time.Duration{time.Minute, time.Hour, store.Day} {
			if err = checkStep(from.Truncate(step), to, step, now); err == nil {
				break
			}
		}
		return from.Truncate(step), to, step, err
	}
	if step, err = time.ParseDuration(r.Step); err != nil || step <= 0 || step%time.Minute != 0 || step > store.KeepDays {
		return from, to, 0, refuse(Invalid, "step must be a time in whole minutes, such as 5m, 1h or 24h, of at most %d days", store.KeepDays/store.Day)
	}
	from = from.Truncate(step)
	return from, to, step, checkStep(from, to, step, now)
}

func checkStep(from, to time.Time, step time.Duration, now time.Time) error {
	switch {
	case from.Before(now.Add(-store.KeepHours).Truncate(store.Day)) && step%store.Day != 0:
		return refuse(Invalid, "step must be a multiple of 24h, since history older than %d days is kept by the day", store.KeepHours/store.Day)
	case from.Before(now.Add(-store.KeepMinutes).Truncate(time.Hour)) && step%time.Hour != 0:
		return refuse(Invalid, "step must be a multiple of 1h, since history older than %d days is kept by the hour", store.KeepMinutes/store.Day)
	case to.Sub(from)/step > maxSteps:
		return refuse(Invalid, "from and to are more than %d steps apart; give a longer step or a shorter range", maxSteps)
	}
	return nil
}
