package stats

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// commandWindow is the time that CommandUsage covers. The store keeps single reports no longer.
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
			used.Reasons = append(used.Reasons, api.ReasonCount{
				Explained: explainReason(usage.Reason(reason).String()), Errors: failed, Waits: waits, WaitMS: present.Milliseconds(all.WaitMicros[reason]),
			})
		}
	}
	slices.SortStableFunc(used.Reasons, func(a, b api.ReasonCount) int { return cmp.Compare(b.Errors+b.Waits, a.Errors+a.Waits) })
	return used, err
}

// RefusedCommands returns a tenant's refused commands of the last week, the latest first.
func (s *Service) RefusedCommands(ctx context.Context, name string) (api.Newest[api.RefusedCommand], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Newest[api.RefusedCommand]{}, err
	}
	refused, err := s.Store.RefusedCommands(ctx, tenant.ID)
	return present.Newest(refused, store.MaxRefusedCommands, func(r store.RefusedCommand) api.RefusedCommand {
		return api.RefusedCommand{
			Command: r.Command, Explained: explainReason(r.Reason), Count: r.Count, At: r.At.UTC(), Code: r.Code, Message: r.Message,
			Client: r.Client, Clients: present.Whole(r.Senders, presentSender).Items, ClientsCut: r.MoreSenders,
		}
	}), err
}

func explainReason(name string) api.Explained {
	explained := api.Explained{Reason: name}
	if reason, known := usage.ParseReason(name); known { // Gateways are upgraded first, and may report newer reasons.
		explained.Cause, explained.Remedy = health.Describe(reason)
	}
	return explained
}

// Flushes returns a tenant's flushes, newest first.
func (s *Service) Flushes(ctx context.Context, name string) (api.Flushes, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Flushes{}, err
	}
	kept, omitted, err := s.Store.Flushes(ctx, tenant.ID)
	for _, f := range kept {
		omitted -= f.Count
	}
	return api.Flushes{Page: present.Whole(kept, presentFlush), Omitted: omitted}, err
}

func presentFlush(f store.Flush) api.Flush {
	flush := api.Flush{At: f.At.UTC(), Command: strings.ToUpper(f.Command), Failed: f.Failed, Count: f.Count, Client: presentSender(f.Sender)}
	flush.Client.At = flush.At
	if f.Command == "flushdb" {
		flush.Database = &f.Database
	}
	return flush
}

func presentSender(s store.Sender) api.Sender {
	return api.Sender{Address: s.Address, Name: s.Name, CredentialID: s.Credential, CredentialDescription: s.Description, At: s.At.UTC()}
}
