package stats

import (
	"context"
	"strings"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Flushes lists a tenant's flushes, newest first.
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
