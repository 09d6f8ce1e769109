package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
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
	Description      string          `json:"description,omitempty"`
	Mode             snapshot.Mode   `json:"mode" enum:"sharded,single"`
	NextMode         snapshot.Mode   `json:"next_mode,omitempty" enum:"sharded,single" doc:"The other mode to which it is moving."`
	State            store.State     `json:"state" enum:"creating,active,deleting,deleted"`
	Clusters         []string        `json:"clusters" nullable:"false"`
	Pools            []string        `json:"pools" nullable:"false" doc:"The pools of gateways that serve it."`
	Databases        []int           `json:"databases" nullable:"false" doc:"Those that it has used, which are all that can hold keys."`
	Quota            snapshot.Quota  `json:"quota"`
	Policy           snapshot.Policy `json:"policy"`
	Suspended        string          `json:"suspended,omitempty" doc:"Why an admin has suspended it. No client can sign in meanwhile."`
	ScriptsSuspended string          `json:"scripts_suspended,omitempty" doc:"Why policy.scripts was turned off, where only an admin can turn it on again."`
	CreatedAt        time.Time       `json:"created_at"`
	Revised
}

// ListedTenant is a tenant with its present use.
type ListedTenant struct {
	Tenant
	Used Used `json:"used"`
}

// Used is the gist of a tenant's Usage.
type Used struct {
	MemoryBytes         int64   `json:"memory_bytes"`
	BorrowedMemoryBytes int64   `json:"borrowed_memory_bytes"`
	Keys                int64   `json:"keys"`
	OpsPerSecond        float64 `json:"ops_per_second"`
}

// TenantFilter narrows a list of tenants.
type TenantFilter struct {
	Team   string `query:"team" doc:"List only this team's."`
	Search string `query:"search" doc:"List only those whose names hold this, in any letter case."`
}

// TenantPatch changes the fields that it gives.
type TenantPatch struct {
	Description *string        `json:"description,omitempty"`
	Mode        *snapshot.Mode `json:"mode,omitempty" enum:"sharded,single" doc:"Start to move the tenant to clusters of this mode, while its applications run."`
	Force       *bool          `json:"force,omitempty" doc:"With mode sharded, or while that is the next_mode: move although recent traffic had atomic operations across hash tags."`
	Quota       QuotaPatch     `json:"quota,omitzero"`
	Policy      PolicyPatch    `json:"policy,omitzero"`
}

// Suspension asks to shut a tenant's clients out.
type Suspension struct {
	Reason string `json:"reason" doc:"For the team to read."`
}

func presentTenant(t store.Tenant) Tenant {
	return Tenant{
		t.Name, t.Team, t.Description, t.Mode, t.NextMode, t.State, t.Clusters(), t.Pools, t.Indexes(), presentQuota(t.Quota), t.Policy, t.Suspended, t.ScriptsSuspended, t.CreatedAt.UTC(),
		revise(t.ID, t.Description, t.Quota, t.Policy, t.Suspended, t.Pools),
	}
}

// Tenant returns a tenant.
func (s *Service) Tenant(ctx context.Context, name string) (Tenant, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	return presentTenant(tenant), err
}

// Tenants lists by name the tenants that the caller sees.
func (s *Service) Tenants(ctx context.Context, filter TenantFilter, page PageRequest) (Page[ListedTenant], error) {
	scope, err := s.scope(ctx, filter.Team)
	if err != nil {
		return Page[ListedTenant]{}, err
	}
	return s.listTenants(ctx, scope, strings.ToLower(strings.TrimSpace(store.Storable(filter.Search))), page)
}

func (s *Service) listTenants(ctx context.Context, scope store.Scope, text string, page PageRequest) (Page[ListedTenant], error) {
	var ids []snapshot.TenantID
	listed, err := list(page, func(p store.Page) ([]store.Tenant, error) { return s.Store.TenantPage(ctx, scope, text, p) },
		func(t store.Tenant) string { return t.Name },
		func(t store.Tenant) ListedTenant {
			ids = append(ids, t.ID)
			return ListedTenant{Tenant: presentTenant(t)}
		})
	if err != nil {
		return listed, err
	}
	uses, err := s.Store.Uses(ctx, ids, rateWindow)
	for i, use := range uses {
		listed.Items[i].Used = Used(use)
	}
	return listed, err
}

// UpdateTenant changes a tenant's settings. A larger memory quota has to fit where the
// tenant is. Another mode starts a migration, which ends by itself.
func (s *Service) UpdateTenant(ctx context.Context, name string, patch TenantPatch) (Tenant, error) {
	planned, err := s.planModeChange(ctx, name, patch)
	if err != nil {
		return Tenant{}, err
	}
	tenant, version, err := s.changeTenant(ctx, name, "tenant.update", func(tx store.Tx, tenant *store.Tenant) error {
		var c checker
		old := *tenant
		assign(&tenant.Description, patch.Description)
		c.sentence("description", tenant.Description)
		tenant.Quota, tenant.Policy = c.quota(old.Quota, patch.Quota), c.policy(old.Policy, patch.Policy)
		if err := cmp.Or(c.err(), checkRaise(callerOf(ctx), old, *tenant), lockScripts(ctx, tx, old, tenant)); err != nil {
			return err
		}
		team, err := tx.Team(ctx, tenant.Team)
		if err != nil {
			return err
		}
		if err := checkBudget(team, "quota", old.Quota, tenant.Quota); err != nil {
			return err
		}
		err = checkResize(ctx, tx, *tenant, old.Quota.MemoryBytes)
		if _, refused := errors.AsType[*Error](err); refused && planned != nil {
			return refuseField(Conflict, "quota.memory_bytes", "that quota does not fit where tenant %s is now; %s", name, changeModeFirst)
		} else if err != nil || patch.Mode == nil && patch.Force == nil {
			return err
		}
		// The migration is planned for the new quota and policy.
		if err := tx.UpdateTenant(ctx, *tenant); err != nil {
			return err
		}
		return changeMode(ctx, tx, tenant, patch, planned)
	})
	if err == nil && (patch.Policy.Scripts != nil || patch.Policy.NotifyKeyspaceEvents != nil) {
		if applied, err := s.awaitUsers(ctx, tenant.Clusters, version); err != nil {
			return Tenant{}, err
		} else if !applied {
			return Tenant{}, refuse(Unavailable, "the change is saved, but the nodes do not enforce it yet; repeat the request to wait for them")
		}
	}
	return tenant, err
}

// SuspendTenant disconnects a tenant's clients and refuses new ones. Its keys and its
// reservation stay.
func (s *Service) SuspendTenant(ctx context.Context, name string, request Suspension) (Tenant, error) {
	var c checker
	if c.sentence("reason", request.Reason); request.Reason == "" {
		c.fail("reason", "must tell the team why")
	}
	if err := c.err(); err != nil {
		return Tenant{}, err
	}
	return s.setSuspended(ctx, name, "tenant.suspend", request.Reason)
}

// ResumeTenant lets a suspended tenant's clients in again.
func (s *Service) ResumeTenant(ctx context.Context, name string) (Tenant, error) {
	return s.setSuspended(ctx, name, "tenant.resume", "")
}

func (s *Service) setSuspended(ctx context.Context, name, action, reason string) (Tenant, error) {
	tenant, _, err := s.changeTenant(ctx, name, action, func(_ store.Tx, tenant *store.Tenant) error {
		tenant.Suspended = reason
		return nil
	})
	return tenant, err
}

// changeTenant stores a change and waits for the gateways.
func (s *Service) changeTenant(ctx context.Context, name, action string, change func(store.Tx, *store.Tenant) error) (after Tenant, version int64, err error) {
	err = s.write(ctx, func(tx store.Tx) error {
		tenant, err := findLiving(ctx, tx, name)
		before := presentTenant(tenant)
		if err := cmp.Or(err, before.check(ctx)); err != nil {
			return err
		}
		if err := change(tx, &tenant); err != nil {
			return err
		}
		after, version = presentTenant(tenant), tx.Version
		return cmp.Or(tx.UpdateTenant(ctx, tenant), auditTenant(ctx, tx, tenant, action, before, after))
	})
	return after, version, err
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
		if err := presentTenant(tenant).check(ctx); err != nil || tenant.State == store.Deleting {
			return err
		}
		if tenant.Suspended != "" && !callerOf(ctx).Admin {
			return refuse(Forbidden, "only an admin can delete a tenant that is suspended: %s", tenant.Suspended)
		}
		return cmp.Or(tx.RetireTenant(ctx, tenant.ID), auditTenant(ctx, tx, tenant, "tenant.delete", presentTenant(tenant), nil))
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
