package tenants

import (
	"cmp"
	"context"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Counted is a tenant with all that its metrics give.
type Counted struct {
	api.ListedTenant
	Totals                        usage.Counts
	UnevictableBytes, Connections int64
}

// Inventory returns all the tenants that the caller sees: one team's, or else all.
func (s *Service) Inventory(ctx context.Context, team string) ([]Counted, error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return nil, err
	}
	return s.InventoryOf(ctx, scope)
}

func (s *Service) InventoryOf(ctx context.Context, scope store.Scope) ([]Counted, error) {
	e, err := s.examiner(ctx)
	if err != nil {
		return nil, err
	}
	listed, errListed := e.page(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: present.WholeList})
	ids := make([]snapshot.TenantID, len(listed))
	for i, t := range listed {
		ids[i] = t.vitals.ID
	}
	totals, err := s.Store.TotalCounts(ctx, ids)
	counted := make([]Counted, len(listed))
	for i, t := range listed {
		counted[i] = Counted{t.ListedTenant, totals[ids[i]], t.vitals.UnevictableBytes, t.vitals.Connections}
	}
	return counted, cmp.Or(errListed, err)
}
