package stats

import (
	"context"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

func explainReason(name string) api.Explained {
	explained := api.Explained{Reason: name}
	if reason, known := usage.ParseReason(name); known { // Gateways are upgraded first, and may know of more.
		explained.Cause, explained.Remedy = health.Describe(reason)
	}
	return explained
}

// RefusedCommands lists a tenant's refused commands of the last week, the latest first.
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
