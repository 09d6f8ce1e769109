package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/health"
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

	// These are observed, so the audit log does not have them.
	Health    health.Health    `json:"health,omitzero" doc:"Absent from the answer to a delete."`
	Migration *TenantMigration `json:"migration,omitempty" doc:"The one that is under way."`
}

// ListedTenant is a tenant with its present use.
type ListedTenant struct {
	Tenant
	Used   Used `json:"used"`
	vitals *store.Vitals
}

// Used is the gist of a tenant's Usage.
type Used struct {
	MemoryBytes         int64      `json:"memory_bytes"`
	BorrowedMemoryBytes int64      `json:"borrowed_memory_bytes"`
	Keys                int64      `json:"keys"`
	MeasuredAt          *time.Time `json:"measured_at" doc:"When those were measured. Null until they have been."`
	OpsPerSecond        float64    `json:"ops_per_second"`
}

// Old reports whether memory and keys were measured so long ago that a list should say when.
func (u Used) Old() bool { return u.MeasuredAt != nil && time.Since(*u.MeasuredAt) > 15*time.Second }

// TenantFilter narrows a list of tenants.
type TenantFilter struct {
	Team    string        `query:"team" doc:"List only this team's."`
	Search  string        `query:"search" doc:"List only those whose names hold this, in any letter case."`
	Health  health.Status `query:"health" enum:"ok,limited,degraded,down" doc:"List only those with this status."`
	Cluster string        `query:"cluster" doc:"List only those that have a database on this cluster."`
	Node    string        `query:"node" doc:"List only those that have a database on the node at HOST:PORT. For admins."`
	Pool    string        `query:"pool" doc:"List only those that this pool serves."`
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
		revise(t.ID, t.Description, t.Quota, t.Policy, t.Suspended, t.Pools), health.Health{}, nil,
	}
}

// Tenant returns a tenant.
func (s *Service) Tenant(ctx context.Context, name string) (Tenant, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Tenant{}, err
	}
	return s.examineTenant(ctx, tenant)
}

// Tenants lists by name the tenants that the caller sees.
func (s *Service) Tenants(ctx context.Context, filter TenantFilter, page PageRequest) (Page[ListedTenant], error) {
	selected, err := s.selection(ctx, filter)
	if err != nil {
		return Page[ListedTenant]{}, err
	}
	e, err := s.examiner(ctx)
	if err == nil && filter.Health != "" {
		selected.Among, err = e.withStatus(ctx, selected, filter.Health)
	}
	if err != nil {
		return Page[ListedTenant]{}, err
	}
	return list(page, func(p store.Page) ([]ListedTenant, error) { return e.page(ctx, selected, p) },
		func(t ListedTenant) string { return t.Name }, func(t ListedTenant) ListedTenant { return t })
}

// selection checks a filter, and returns the part of it that the registry can apply.
func (s *Service) selection(ctx context.Context, filter TenantFilter) (selected store.TenantFilter, err error) {
	clean := func(text string) string { return strings.ToLower(strings.TrimSpace(store.Storable(text))) }
	selected = store.TenantFilter{Text: clean(filter.Search), Cluster: clean(filter.Cluster), Pool: clean(filter.Pool)}
	if filter.Health != "" && !slices.Contains(health.Statuses(), filter.Health) {
		return selected, refuseField(Invalid, "health", "must be ok, limited, degraded or down")
	}
	if selected.Scope, err = s.scope(ctx, filter.Team); err != nil || filter.Node == "" {
		return selected, err
	}
	if !callerOf(ctx).Admin {
		return selected, refuseField(Forbidden, "node", "only admins can name a node; give a cluster")
	}
	// Every node of a cluster has a database of each of its tenants.
	clusters, err := s.Store.Clusters(ctx)
	if err != nil {
		return selected, err
	}
	at := slices.IndexFunc(clusters, func(c store.Cluster) bool {
		return slices.Contains(c.Observed.Addrs(), strings.TrimSpace(filter.Node)) && cmp.Or(selected.Cluster, c.Name) == c.Name
	})
	if at < 0 {
		return selected, refuseField(NotFound, "node", "there is no node at %.80q", filter.Node)
	}
	selected.Cluster = clusters[at].Name
	return selected, nil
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
	var tenant store.Tenant
	if err := s.write(ctx, func(tx store.Tx) (err error) {
		tenant, err = findLiving(ctx, tx, name)
		before := presentTenant(tenant)
		if err := cmp.Or(err, before.check(ctx)); err != nil {
			return err
		}
		if err := change(tx, &tenant); err != nil {
			return err
		}
		version = tx.Version
		return cmp.Or(tx.UpdateTenant(ctx, tenant), auditTenant(ctx, tx, tenant, action, before, presentTenant(tenant)))
	}); err != nil {
		return Tenant{}, 0, err
	}
	after, err = s.examineTenant(ctx, tenant)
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
