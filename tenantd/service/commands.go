package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

// commandWindow is as far back as reports are kept.
const commandWindow = time.Minute

// CommandUsage is what a tenant's clients have sent lately, and what became of it.
type CommandUsage struct {
	WindowSeconds int64          `json:"window_seconds" doc:"How far back the counts go."`
	Items         []CommandCount `json:"items" nullable:"false" doc:"Those with most operations first. Unknown commands are left out."`
	Reasons       []ReasonCount  `json:"reasons" nullable:"false" doc:"Why commands failed or were held up, the commonest first."`
}

// CommandCount is what became of one command's calls.
type CommandCount struct {
	Command    string `json:"command" doc:"In lower case, or (others) for commands that were too many to name."`
	Calls      int64  `json:"calls"`
	Operations int64  `json:"operations" doc:"One for each key of a call that was not refused, and at least one. Node time is not in it."`
	Errors     int64  `json:"errors"`
	Waits      int64  `json:"waits"`
}

// ReasonCount is the errors and waits that had one reason.
type ReasonCount struct {
	Explained
	Errors int64   `json:"errors"`
	Waits  int64   `json:"waits"`
	WaitMS float64 `json:"wait_ms" doc:"The time of those waits, in all."`
}

// MeanWaitMS returns the time of one wait, on average.
func (r ReasonCount) MeanWaitMS() float64 { return r.WaitMS / float64(max(r.Waits, 1)) }

// CommandUsage returns a tenant's last minute by command, and its errors and waits by reason.
func (s *Service) CommandUsage(ctx context.Context, name string) (CommandUsage, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return CommandUsage{}, err
	}
	reports, err := s.Store.RecentReports(ctx, tenant.ID, commandWindow)
	var all usage.Counts
	byCommand := map[string]usage.CommandCounts{}
	for _, r := range reports {
		all.Add(&r.Report.Counts, 1)
		for _, counts := range r.Report.ByCommand {
			counts.Add(byCommand[counts.Command], 1)
			byCommand[counts.Command] = counts
		}
	}
	used := CommandUsage{WindowSeconds: int64(commandWindow.Seconds()), Items: []CommandCount{}, Reasons: []ReasonCount{}}
	for _, counts := range byCommand {
		used.Items = append(used.Items, CommandCount(counts))
	}
	slices.SortFunc(used.Items, func(a, b CommandCount) int {
		return cmp.Or(cmp.Compare(b.Operations, a.Operations), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Command, b.Command))
	})
	for reason, failed := range all.Errors {
		if waits := all.Waits[reason]; failed+waits > 0 {
			used.Reasons = append(used.Reasons, ReasonCount{explainReason(usage.Reason(reason).String()), failed, waits, fromMicros(all.WaitMicros[reason])})
		}
	}
	slices.SortStableFunc(used.Reasons, func(a, b ReasonCount) int { return cmp.Compare(b.Errors+b.Waits, a.Errors+a.Waits) })
	return used, err
}
