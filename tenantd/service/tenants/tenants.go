// Package tenants creates, changes and deletes tenants and their credentials, and shows them with their health.
package tenants

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/migrations"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/service/teams"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on tenants.
type Service struct {
	*commit.Writer
	Keyring    *provision.Keyring
	Migrations *migrations.Service
	// GatewayURL is the address of the default pool, unless an admin has given that pool another.
	GatewayURL *url.URL
	// Hook lets a test stop an operation at a named step.
	Hook provision.Hook
}

// Get returns a tenant, with its health.
func (s *Service) Get(ctx context.Context, name string) (api.Tenant, error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Tenant{}, err
	}
	return s.presentWithHealth(ctx, tenant)
}

// List returns the tenants that the caller sees, by name.
func (s *Service) List(ctx context.Context, filter api.TenantFilter, page api.PageRequest) (api.Page[api.ListedTenant], error) {
	selected, err := s.selection(ctx, filter)
	if err != nil {
		return api.Page[api.ListedTenant]{}, err
	}
	view, err := s.newHealthView(ctx)
	if err == nil && filter.Health != "" {
		selected.Among, err = view.withStatus(ctx, selected, filter.Health)
	}
	if err != nil {
		return api.Page[api.ListedTenant]{}, err
	}
	return present.List(page, func(p store.Page) ([]listedTenant, error) { return view.page(ctx, selected, p) },
		func(t listedTenant) string { return t.Name }, func(t listedTenant) api.ListedTenant { return t.ListedTenant })
}

// selection validates a filter, and returns the part of it that the store can apply, which is all but Health.
func (s *Service) selection(ctx context.Context, filter api.TenantFilter) (selected store.TenantFilter, err error) {
	clean := func(text string) string { return strings.ToLower(strings.TrimSpace(store.Storable(text))) }
	selected = store.TenantFilter{Text: clean(filter.Search), Cluster: clean(filter.Cluster), Pool: clean(filter.Pool)}
	if filter.Health != "" && !slices.Contains(api.HealthStatuses(), filter.Health) {
		return selected, refusal.Invalid.FieldErrorf("health", "must be ok, limited, degraded or down")
	}
	if selected.Scope, err = access.Scope(ctx, s.Store.Reader, filter.Team); err != nil || filter.Node == "" {
		return selected, err
	}
	if !access.CallerOf(ctx).Admin {
		return selected, refusal.Forbidden.FieldErrorf("node", "only admins can name a node; give a cluster")
	}
	// Every node of a cluster serves each of its tenants, so a filter by node is a filter by that node's cluster.
	clusters, err := s.Store.Clusters(ctx)
	if err != nil {
		return selected, err
	}
	at := slices.IndexFunc(clusters, func(c store.Cluster) bool {
		return slices.Contains(c.Observed.Addrs(), strings.TrimSpace(filter.Node)) && cmp.Or(selected.Cluster, c.Name) == c.Name
	})
	if at < 0 {
		return selected, refusal.NotFound.FieldErrorf("node", "there is no node at %.80q", filter.Node)
	}
	selected.Cluster = clusters[at].Name
	return selected, nil
}

// Update changes a tenant's settings. A larger memory quota must fit on the tenant's present clusters. A change of mode
// starts an automatic migration.
func (s *Service) Update(ctx context.Context, name string, patch api.TenantPatch, revisions commit.Revisions) (api.Tenant, error) {
	planned, err := s.Migrations.PlanModeChange(ctx, name, patch)
	if err != nil {
		return api.Tenant{}, err
	}
	tenant, version, err := s.changeTenant(ctx, name, api.UpdateTenant.Action, revisions, func(tx store.Tx, tenant *store.Tenant) error {
		var c check.Checker
		old := *tenant
		check.Assign(&tenant.Description, patch.Description)
		c.Sentence("description", tenant.Description)
		tenant.Quota, tenant.Policy = c.Quota(old.Quota, patch.Quota), c.Policy(old.Policy, patch.Policy)
		if err := cmp.Or(c.Err(), checkRaise(access.CallerOf(ctx), old, *tenant), lockScripts(ctx, tx, old, tenant)); err != nil {
			return err
		}
		team, err := tx.Team(ctx, tenant.Team)
		if err != nil {
			return err
		}
		if err := teams.CheckBudget(team, "quota", old.Quota, tenant.Quota); err != nil {
			return err
		}
		err = checkResize(ctx, tx, *tenant, old.Quota.MemoryBytes)
		if _, refused := errors.AsType[*refusal.Error](err); refused && planned != nil {
			return refusal.Conflict.FieldErrorf("quota.memory_bytes", "that quota does not fit where tenant %s is now; %s", name, migrations.ChangeModeFirst)
		} else if err != nil || patch.Mode == nil && patch.Force == nil {
			return err
		}
		// The migration is planned for the new quota and policy.
		if err := tx.UpdateTenant(ctx, *tenant); err != nil {
			return err
		}
		return migrations.ChangeMode(ctx, tx, tenant, patch, planned)
	})
	if err == nil && (patch.Policy.Scripts != nil || patch.Policy.NotifyKeyspaceEvents != nil) {
		if applied, err := s.AwaitUsers(ctx, tenant.Clusters, version); err != nil {
			return api.Tenant{}, err
		} else if !applied {
			return api.Tenant{}, &refusal.Error{
				Reason: refusal.Unavailable, Saved: true, Message: "the change is saved, but the nodes do not enforce it yet; repeat the request to wait for them",
			}
		}
	}
	return tenant, err
}

// Suspend disconnects a tenant's clients and refuses new ones. Its keys and its
// reservation stay.
func (s *Service) Suspend(ctx context.Context, name string, request api.Suspension, revisions commit.Revisions) (api.Tenant, error) {
	var c check.Checker
	c.Sentence("reason", request.Reason)
	if request.Reason == "" {
		c.Fail("reason", "must tell the team why")
	}
	if err := c.Err(); err != nil {
		return api.Tenant{}, err
	}
	return s.setSuspended(ctx, name, api.SuspendTenant.Action, request.Reason, revisions)
}

// Resume lets a suspended tenant's clients in again.
func (s *Service) Resume(ctx context.Context, name string, revisions commit.Revisions) (api.Tenant, error) {
	return s.setSuspended(ctx, name, api.ResumeTenant.Action, "", revisions)
}

func (s *Service) setSuspended(ctx context.Context, name, action, reason string, revisions commit.Revisions) (api.Tenant, error) {
	tenant, _, err := s.changeTenant(ctx, name, action, revisions, func(_ store.Tx, tenant *store.Tenant) error {
		tenant.Suspended = reason
		return nil
	})
	return tenant, err
}

// changeTenant applies change to a tenant in a write, audits it, and waits until gateways have applied it.
func (s *Service) changeTenant(
	ctx context.Context, name, action string, revisions commit.Revisions, change func(store.Tx, *store.Tenant) error,
) (after api.Tenant, version int64, err error) {
	var tenant store.Tenant
	if err := s.Write(ctx, func(tx store.Tx) (err error) {
		tenant, err = access.FindLiveTenant(ctx, tx, name)
		before := present.Tenant(tenant)
		if err := cmp.Or(err, revisions.Check(before.Revised)); err != nil {
			return err
		}
		if err := change(tx, &tenant); err != nil {
			return err
		}
		version = tx.Version
		return cmp.Or(tx.UpdateTenant(ctx, tenant), audit.RecordObject(ctx, tx, tenant, action, before, present.Tenant(tenant)))
	}); err != nil {
		return api.Tenant{}, 0, err
	}
	after, err = s.presentWithHealth(ctx, tenant)
	return after, version, err
}

// Delete disconnects a tenant's clients, and waits up to NodeWait for its databases to be wiped and freed. The result's
// state is api.TenantDeleted, or api.TenantDeleting if the wiping takes longer, as it does while a node is down.
func (s *Service) Delete(ctx context.Context, name string, revisions commit.Revisions) (api.Tenant, error) {
	var tenant store.Tenant
	version, err := s.Store.Write(ctx, func(tx store.Tx) (err error) {
		if tenant, err = access.Find(ctx, "tenant", name, tx.Tenant); err != nil {
			return err
		}
		if err := revisions.Check(present.Tenant(tenant).Revised); err != nil || tenant.State == api.TenantDeleting {
			return err
		}
		if tenant.Suspended != "" && !access.CallerOf(ctx).Admin {
			return refusal.Forbidden.Errorf("only an admin can delete a tenant that is suspended: %s", tenant.Suspended)
		}
		return cmp.Or(tx.BeginTenantDeletion(ctx, tenant.ID), audit.RecordObject(ctx, tx, tenant, api.DeleteTenant.Action, present.Tenant(tenant), nil))
	})
	if err != nil {
		return api.Tenant{}, err
	}
	s.Hook.Reach(provision.StepRetired)
	s.Feed.AwaitGateways(ctx, version)
	gone, err := s.AwaitNodes(ctx, func() (bool, error) {
		_, err := s.Store.TenantByID(ctx, tenant.ID)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return false, err
	})
	tenant.State = api.TenantDeleting
	if gone {
		tenant.State = api.TenantDeleted
	}
	return present.Tenant(tenant), err
}
