package tenants

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/store"
)

// maxPoolsPerTenant is enough for a tenant to change pools without a gap, or to have a pool in each zone.
const maxPoolsPerTenant = 8

// Assign replaces a tenant's pools. The gateways of a pool that the tenant leaves disconnect its clients.
func (s *Service) Assign(ctx context.Context, name string, request api.Assignment, revisions commit.Revisions) (api.Tenant, error) {
	tenant, _, err := s.changeTenant(ctx, name, api.AssignTenant.Action, revisions, func(tx store.Tx, tenant *store.Tenant) error {
		tenant.Pools = request.Pools
		return checkPools(ctx, tx, request.Pools)
	})
	return tenant, err
}

// choosePools gives a new tenant the pools that were asked for, or else an open one.
func choosePools(ctx context.Context, tx store.Tx, tenant *store.Tenant, asked []string) error {
	tenant.Pools = asked
	if len(asked) > 0 {
		return checkPools(ctx, tx, asked)
	}
	pools, err := tx.Pools(ctx)
	if err != nil {
		return err
	}
	var open []placement.Pool
	for _, p := range pools {
		if p.Open {
			open = append(open, placement.Pool{Name: p.Name, Gateways: p.Gateways, ReservedOps: p.OpsPerSecond})
		}
	}
	if len(open) == 0 {
		return refusal.Conflict.Errorf("no pool of gateways is open to new tenants; an admin can open one")
	}
	tenant.Pools = []string{placement.ChoosePool(open, tenant.Quota.OpsPerSecond)}
	return nil
}

func checkPools(ctx context.Context, tx store.Tx, names []string) error {
	if len(names) < 1 || len(names) > maxPoolsPerTenant || check.Repeats(names) {
		return refusal.Invalid.FieldErrorf("pools", "must name from 1 to %d pools, each once", maxPoolsPerTenant)
	}
	for _, name := range names {
		if _, err := access.FindOr(ctx, name, tx.PoolURL, refusal.Invalid.FieldErrorf("pools", "there is no pool named %.80q", name)); err != nil {
			return err
		}
	}
	return nil
}
