package service

import (
	"cmp"
	"context"

	"example.com/leasehold/tenantd/store"
)

// Inventory is all that an installation has, as an admin sees it.
type Inventory struct {
	Clusters []Cluster
	Tenants  []ListedTenant
	Pools    []Pool
	Gateways []Gateway
	// Migrations are the active ones.
	Migrations []Migration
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
func (s *Service) TenantInventory(ctx context.Context, team string) ([]ListedTenant, error) {
	scope, err := s.scope(ctx, team)
	if err != nil {
		return nil, err
	}
	return s.allTenants(ctx, scope)
}

func (s *Service) allTenants(ctx context.Context, scope store.Scope) (all []ListedTenant, err error) {
	e, err := s.examiner(ctx)
	if err != nil {
		return nil, err
	}
	err = e.each(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: MaxPageSize}, func(t ListedTenant) bool {
		all = append(all, t)
		return true
	})
	return all, err
}
