package service

import (
	"cmp"
	"context"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/store"
)

// Inventory is all that an installation has, as an admin sees it.
type Inventory struct {
	Clusters []Cluster
	Tenants  []CountedTenant
	Pools    []Pool
	Gateways []Gateway
	// Migrations are the active ones.
	Migrations []Migration
}

// CountedTenant is a tenant with all that its metrics give.
type CountedTenant struct {
	ListedTenant
	Totals                        usage.Counts
	UnevictableBytes, Connections int64
}

// Inventory is for metrics and the checkup. It asks nobody's permission.
func (s *Service) Inventory(ctx context.Context) (Inventory, error) {
	clusters, errClusters := s.Clusters(ctx, PageRequest{Limit: WholeList})
	tenants, errTenants := s.allTenants(ctx, store.Scope{All: true})
	pools, errPools := s.Pools(ctx)
	gateways, errGateways := s.Gateways(ctx)
	migrations, errMigrations := s.ActiveMigrations(ctx)
	return Inventory{clusters.Items, tenants, pools.Items, gateways.Items, migrations}, cmp.Or(errClusters, errTenants, errPools, errGateways, errMigrations)
}

// TenantInventory returns all the tenants that the caller sees: one team's, or else all.
func (s *Service) TenantInventory(ctx context.Context, team string) ([]CountedTenant, error) {
	scope, err := s.scope(ctx, team)
	if err != nil {
		return nil, err
	}
	return s.allTenants(ctx, scope)
}

func (s *Service) allTenants(ctx context.Context, scope store.Scope) ([]CountedTenant, error) {
	e, err := s.examiner(ctx)
	if err != nil {
		return nil, err
	}
	listed, errListed := e.page(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: WholeList})
	ids := make([]snapshot.TenantID, len(listed))
	for i, t := range listed {
		ids[i] = t.vitals.ID
	}
	totals, err := s.Store.TotalCounts(ctx, ids)
	counted := make([]CountedTenant, len(listed))
	for i, t := range listed {
		counted[i] = CountedTenant{t, totals[ids[i]], t.vitals.UnevictableBytes, t.vitals.Connections}
	}
	return counted, cmp.Or(errListed, err)
}
