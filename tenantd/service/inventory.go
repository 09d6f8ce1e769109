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
	clusters, errClusters := everyPage(func(p PageRequest) (Page[Cluster], error) { return s.Clusters(ctx, p) })
	tenants, errTenants := everyPage(func(p PageRequest) (Page[ListedTenant], error) {
		return s.listTenants(ctx, store.Scope{All: true}, "", p)
	})
	pools, errPools := s.Pools(ctx)
	gateways, errGateways := s.Gateways(ctx)
	migrations, errMigrations := s.ActiveMigrations(ctx)
	return Inventory{clusters, tenants, pools.Items, gateways.Items, migrations}, cmp.Or(errClusters, errTenants, errPools, errGateways, errMigrations)
}

func everyPage[T any](get func(PageRequest) (Page[T], error)) (all []T, err error) {
	for request := (PageRequest{Limit: MaxPageSize}); ; {
		page, err := get(request)
		if all, request.Cursor = append(all, page.Items...), page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}
