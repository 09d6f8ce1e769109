package stats

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// commandWindow is as far back as reports are kept.
const commandWindow = time.Minute

// CommandUsage returns a tenant's last minute by command, and its errors and waits by reason.
func (s *Service) CommandUsage(ctx context.Context, name string) (api.CommandUsage, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.CommandUsage{}, err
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
	used := api.CommandUsage{WindowSeconds: int64(commandWindow.Seconds()), Items: []api.CommandCount{}, Reasons: []api.ReasonCount{}}
	for _, counts := range byCommand {
		used.Items = append(used.Items, api.CommandCount(counts))
	}
	slices.SortFunc(used.Items, func(a, b api.CommandCount) int {
		return cmp.Or(cmp.Compare(b.Operations, a.Operations), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Command, b.Command))
	})
	for reason, failed := range all.Errors {
		if waits := all.Waits[reason]; failed+waits > 0 {
			used.Reasons = append(used.Reasons, api.ReasonCount{Explained: explainReason(usage.Reason(reason).String()), Errors: failed, Waits: waits, WaitMS: present.Milliseconds(all.WaitMicros[reason])})
		}
	}
	slices.SortStableFunc(used.Reasons, func(a, b api.ReasonCount) int { return cmp.Compare(b.Errors+b.Waits, a.Errors+a.Waits) })
	return used, err
}

func presentSender(s store.Sender) api.Sender {
	return api.Sender{Address: s.Address, Name: s.Name, CredentialID: s.Credential, CredentialDescription: s.Description, At: s.At.UTC()}
}
