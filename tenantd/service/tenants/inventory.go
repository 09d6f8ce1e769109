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

// WithTotals is a tenant with all that its metrics give.
type WithTotals struct {
	api.ListedTenant
	Totals                        usage.Counts
	UnevictableBytes, Connections int64
}

// Inventory returns all the tenants that the caller sees: one team's, or else all.
func (s *Service) Inventory(ctx context.Context, team string) ([]WithTotals, error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return nil, err
	}
	return s.InventoryOf(ctx, scope)
}

func (s *Service) InventoryOf(ctx context.Context, scope store.Scope) ([]WithTotals, error) {
	view, err := s.newHealthView(ctx)
	if err != nil {
		return nil, err
	}
	listed, errListed := view.page(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: present.WholeList})
	ids := make([]snapshot.TenantID, len(listed))
	for i, t := range listed {
		ids[i] = t.inputs.ID
	}
	totals, err := s.Store.TotalCounts(ctx, ids)
	counted := make([]WithTotals, len(listed))
	for i, t := range listed {
		counted[i] = WithTotals{t.ListedTenant, totals[ids[i]], t.inputs.UnevictableBytes, t.inputs.Connections}
	}
	return counted, cmp.Or(errListed, err)
}
