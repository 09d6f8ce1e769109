package tenants

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/service/teams"
	"example.com/leasehold/tenantd/store"
)

// Create places a tenant, and waits until clients can use it. If its clusters do not get ready within NodeWait, the tenant
// is removed again.
func (s *Service) Create(ctx context.Context, request api.NewTenant, retry commit.Retry) (api.CreatedTenant, error) {
	if len(request.Clusters) > 0 && !access.CallerOf(ctx).Admin {
		return api.CreatedTenant{}, refusal.Forbidden.FieldErrorf("clusters", "only admins can choose a tenant's clusters; leave it to placement")
	}
	if len(request.Pools) > 0 && !access.CallerOf(ctx).Admin {
		return api.CreatedTenant{}, refusal.Forbidden.FieldErrorf("pools", "only admins can choose a tenant's pools; leave it to placement")
	}
	request = check.WithPurpose(request)
	checked, err := check.NewTenant(request)
	tenant := store.Tenant{
		Name: checked.Name, Team: checked.Team, Description: checked.Description, Mode: checked.Mode, Quota: checked.Quota, Policy: checked.Policy,
	}
	if err := cmp.Or(err, checkRaise(access.CallerOf(ctx), store.Tenant{Policy: check.DefaultPolicy()}, tenant)); err != nil {
		return api.CreatedTenant{}, err
	}
	adopted, err := s.adoptSettings(ctx, &tenant, request)
	if err != nil {
		return api.CreatedTenant{}, err
	}
	type reservation struct {
		ID         snapshot.TenantID
		Credential api.IssuedCredential
		Notes      []string
	}
	reserved, _, err := commit.WriteOnce(ctx, s.Writer, retry, func(tx store.Tx) (r reservation, err error) {
		if r.Notes, err = reserve(ctx, tx, &tenant, request); err != nil {
			return r, err
		}
		credential, err := s.issueCredential(ctx, tx, tenant, api.NewCredential{})
		return reservation{ID: tenant.ID, Credential: credential, Notes: slices.Concat(adopted, r.Notes, purposeNotes(request.Purpose, tenant))}, err
	})
	if err != nil {
		return api.CreatedTenant{}, err
	}
	s.Hook.Reach(provision.StepReserved)

	tenant, err = s.awaitActive(ctx, reserved.ID, retry)
	if errors.Is(err, store.ErrNotFound) || err == nil && tenant.State == api.TenantDeleting {
		return api.CreatedTenant{}, refusal.Conflict.Errorf("tenant %s was created and has been deleted; if this request repeats an earlier one, give it a new idempotency key",
			request.Name)
	} else if err != nil {
		return api.CreatedTenant{}, err
	}
	s.Feed.AwaitGateways(ctx, tenant.StateVersion)
	shown, err := s.presentWithHealth(ctx, tenant)
	if err != nil { // The secret is shown only once, so answer without the health.
		s.Log.Warn("cannot judge a new tenant's health", "tenant", tenant.Name, "error", err)
		shown = present.Tenant(tenant)
	}
	return api.CreatedTenant{Tenant: shown, Credential: reserved.Credential, Notes: reserved.Notes}, nil
}

// reserve stores a new tenant, if its team's budget and some clusters have room for it.
func reserve(ctx context.Context, tx store.Tx, tenant *store.Tenant, request api.NewTenant) (notes []string, err error) {
	team, err := access.Find(ctx, "team", tenant.Team, tx.Team)
	if err != nil {
		return nil, access.BlameField(ctx, "team", err)
	}
	tenant.TeamID = team.ID
	access.NoteObject(ctx, *tenant)
	if err := cmp.Or(access.CheckUnused(ctx, "tenant", tenant.Name, tx.Tenant), teams.CheckBudget(team, "quota", snapshot.Quota{}, tenant.Quota)); err != nil {
		return nil, err
	}
	locked, err := inheritScriptsLock(ctx, tx, tenant, request.Policy.Scripts)
	if err != nil {
		return nil, err
	}
	if notes, err = place(ctx, tx, tenant, request); err != nil {
		return nil, err
	}
	if err := choosePools(ctx, tx, tenant, request.Pools); err != nil {
		return nil, err
	}
	id, err := tx.InsertTenant(ctx, *tenant)
	if err != nil {
		return nil, err
	}
	if *tenant, err = tx.TenantByID(ctx, id); err != nil {
		return nil, err
	}
	return append(notes, locked...), audit.RecordObject(ctx, tx, *tenant, api.CreateTenant.Action, nil, present.Tenant(*tenant))
}

// purposeNotes says where the request's own choices have made a tenant unfit for its purpose.
func purposeNotes(purpose api.Purpose, tenant store.Tenant) (notes []string) {
	if purpose == api.ForQueues && tenant.Mode == snapshot.ModeSharded {
		notes = append(notes, "its mode is sharded, so a queue's transactions and scripts get CROSSSLOT unless their keys share a hash tag")
	}
	if purpose == api.ForQueues && tenant.Policy.Eviction != snapshot.EvictNone {
		notes = append(notes, "its eviction is "+string(tenant.Policy.Eviction)+", so it can lose jobs and sessions when its memory is full")
	}
	return notes
}

// awaitActive returns a tenant once it has left api.TenantCreating. If that takes longer than NodeWait, it removes the
// tenant and returns a refusal.
func (s *Service) awaitActive(ctx context.Context, id snapshot.TenantID, retry commit.Retry) (tenant store.Tenant, err error) {
	if done, err := s.AwaitNodes(ctx, func() (bool, error) {
		tenant, err = s.Store.TenantByID(ctx, id)
		return tenant.State != api.TenantCreating, err
	}); done || err != nil {
		return tenant, err
	}
	var refused error
	_, err = s.Store.Write(ctx, func(tx store.Tx) (err error) {
		if tenant, err = tx.TenantByID(ctx, id); err != nil || tenant.State != api.TenantCreating {
			return err
		}
		waiting := tenant.Databases[slices.IndexFunc(tenant.Databases, func(db store.Database) bool { return !db.Ready })]
		cluster, err := tx.Cluster(ctx, waiting.Cluster)
		if err != nil {
			return err
		}
		cause := "try again, or ask an admin" // The real cause names a node, so only admins are told it.
		if access.CallerOf(ctx).Admin {
			cause = cmp.Or(cluster.Observed.Problem(), "it has no empty database, or no tenantd is looking after it")
		}
		refused = refusal.Unavailable.Errorf("tenant %s was not created, because cluster %s did not get ready for it: %s", tenant.Name, cluster.Name, cause)
		return cmp.Or(tx.BeginTenantDeletion(ctx, id), retry.Forget(ctx, tx),
			tx.AuditFailedCreation(ctx, tenant.Name, "cluster "+cluster.Name+" did not get ready for it"),
			audit.RecordObject(ctx, tx, tenant, "tenant.abandon", present.Tenant(tenant), nil))
	})
	return tenant, cmp.Or(err, refused)
}
