package service

import (
	"context"
	"errors"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// Deleted is the state in the answer to a delete that has finished.
const Deleted store.State = "deleted"

// Tenant is a keyspace.
type Tenant struct {
	Name             string          `json:"name"`
	Team             string          `json:"team"`
	Mode             snapshot.Mode   `json:"mode" enum:"sharded,single"`
	State            store.State     `json:"state" enum:"creating,active,deleting,deleted"`
	Clusters         []string        `json:"clusters" nullable:"false"`
	Quota            snapshot.Quota  `json:"quota"`
	Policy           snapshot.Policy `json:"policy"`
	ScriptsSuspended string          `json:"scripts_suspended,omitempty" doc:"Why tenantd turned policy.scripts off. Turning it on clears this."`
	CreatedAt        time.Time       `json:"created_at"`
}

// TenantPatch changes the fields that it gives.
type TenantPatch struct {
	Quota  QuotaPatch  `json:"quota,omitzero"`
	Policy PolicyPatch `json:"policy,omitzero"`
}

func presentTenant(t store.Tenant) Tenant {
	return Tenant{t.Name, t.Team, t.Mode, t.State, t.Clusters(), t.Quota, t.Policy, t.ScriptsSuspended, t.CreatedAt.UTC()}
}

// Tenant returns a tenant.
func (s *Service) Tenant(ctx context.Context, name string) (Tenant, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	return presentTenant(tenant), err
}

// Tenants lists tenants by name: one team's, or else all that the caller sees.
func (s *Service) Tenants(ctx context.Context, team string, page PageRequest) (Page[Tenant], error) {
	listed, err := s.listedTeam(ctx, team)
	if err != nil {
		return Page[Tenant]{}, err
	}
	return list(page, func(p store.Page) ([]store.Tenant, error) { return s.Store.TenantPage(ctx, listed.Name, p) },
		func(t store.Tenant) string { return t.Name }, presentTenant)
}

// UpdateTenant changes a tenant's quota and policy. The tenant stays where it
// is, so a larger memory quota has to fit there.
func (s *Service) UpdateTenant(ctx context.Context, name string, patch TenantPatch) (Tenant, error) {
	var tenant store.Tenant
	version, err := s.Store.Write(ctx, func(tx store.Tx) (err error) {
		if tenant, err = findLiving(ctx, tx, name); err != nil {
			return err
		}
		var c checker
		old := tenant.Quota
		tenant.Quota, tenant.Policy = c.quota(old, patch.Quota), c.policy(tenant.Policy, patch.Policy)
		if err := c.err(); err != nil {
			return err
		}
		if tenant.Policy.Scripts {
			tenant.ScriptsSuspended = ""
		}
		team, err := tx.Team(ctx, tenant.Team)
		if err != nil {
			return err
		}
		if err := checkBudget(team, "quota", old, tenant.Quota); err != nil {
			return err
		}
		if err := checkResize(ctx, tx, tenant, old.MemoryBytes); err != nil {
			return err
		}
		return tx.UpdateTenant(ctx, tenant)
	})
	if err != nil {
		return Tenant{}, err
	}
	s.Feed.AwaitGateways(ctx, version)
	if patch.Policy.Scripts != nil {
		if applied, err := s.awaitUsers(ctx, tenant.Clusters(), version); err != nil {
			return Tenant{}, err
		} else if !applied {
			return Tenant{}, refuse(Unavailable, "the change is saved, but the nodes do not enforce it yet; repeat the request to wait for them")
		}
	}
	return presentTenant(tenant), nil
}

// DeleteTenant disconnects a tenant, wipes it and frees its databases. The
// result is in state Deleted, or in store.Deleting if the work goes on after
// NodeWait, as it does while a node is down.
func (s *Service) DeleteTenant(ctx context.Context, name string) (Tenant, error) {
	var tenant store.Tenant
	version, err := s.Store.Write(ctx, func(tx store.Tx) (err error) {
		if tenant, err = find(ctx, "tenant", name, tx.Tenant); err != nil {
			return err
		}
		return tx.RetireTenant(ctx, tenant.ID)
	})
	if err != nil {
		return Tenant{}, err
	}
	s.Hook.Reach(provision.StepRetired)
	s.Feed.AwaitGateways(ctx, version)
	gone, err := s.awaitNodes(ctx, func() (bool, error) {
		_, err := s.Store.TenantByID(ctx, tenant.ID)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return false, err
	})
	if tenant.State = store.Deleting; gone {
		tenant.State = Deleted
	}
	return presentTenant(tenant), err
}

// findLiving returns a tenant that can still be changed.
func findLiving(ctx context.Context, tx store.Tx, name string) (store.Tenant, error) {
	tenant, err := find(ctx, "tenant", name, tx.Tenant)
	if err == nil && tenant.State == store.Deleting {
		err = refuse(Conflict, "tenant %s is being deleted", name)
	}
	return tenant, err
}
