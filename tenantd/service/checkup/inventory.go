package checkup

import (
	"cmp"
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/service/tenants"
	"example.com/leasehold/tenantd/store"
)

// Inventory is all that an installation has, as an admin sees it.
type Inventory struct {
	Clusters []api.Cluster
	Tenants  []tenants.WithTotals
	Pools    []api.Pool
	Gateways []api.Gateway
	// Migrations are the active ones.
	Migrations []api.Migration
}

// Inventory is for metrics and the checkup. It asks nobody's permission.
func (s *Service) Inventory(ctx context.Context) (Inventory, error) {
	clusters, errClusters := s.Clusters.List(ctx, api.PageRequest{Limit: present.WholeList})
	tenants, errTenants := s.Tenants.InventoryOf(ctx, store.Scope{All: true})
	pools, errPools := s.Gateways.Pools(ctx)
	gateways, errGateways := s.Gateways.List(ctx)
	migrations, errMigrations := s.Migrations.Active(ctx)
	return Inventory{clusters.Items, tenants, pools.Items, gateways.Items, migrations}, cmp.Or(errClusters, errTenants, errPools, errGateways, errMigrations)
}
