package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// NewTenant asks for a tenant.
type NewTenant struct {
	Name        string        `json:"name"`
	Team        string        `json:"team"`
	Description string        `json:"description,omitempty"`
	Purpose     Purpose       `json:"purpose,omitempty" enum:"cache,queues" doc:"Chooses what the request leaves out, and is not stored. cache: eviction lru, and a burst of twice the memory quota. queues, which is also for sessions and locks: mode single and eviction none."`
	Mode        snapshot.Mode `json:"mode,omitempty" enum:"sharded,single" doc:"By default it follows the kind of clusters; without those, it is single if a standalone cluster has room, and otherwise sharded."`
	Clusters    []string      `json:"clusters,omitempty" doc:"Spread the tenant over exactly these. For admins only. By default, placement chooses."`
	Pools       []string      `json:"pools,omitempty" doc:"Have these pools of gateways serve it. For admins only. By default, placement chooses an open one."`
	Database    *int          `json:"database,omitempty" doc:"Where clusters names an external one: adopt only this one of its databases, as database 0. By default it adopts them all."`
	Quota       QuotaPatch    `json:"quota,omitzero"`
	Policy      PolicyPatch   `json:"policy,omitzero"`
}

// CreatedTenant is a new tenant with its first credential.
type CreatedTenant struct {
	Tenant
	Credential IssuedCredential `json:"credential"`
	Notes      []string         `json:"notes,omitempty" doc:"What was chosen for it that the request may not expect."`
}

// CreateTenant places a tenant and waits until it can be used. If its
// clusters do not get ready within NodeWait, nothing of it is kept.
func (s *Service) CreateTenant(ctx context.Context, request NewTenant) (CreatedTenant, error) {
	if len(request.Clusters) > 0 && !callerOf(ctx).Admin {
		return CreatedTenant{}, refuseField(Forbidden, "clusters", "only admins can choose a tenant's clusters; leave it to placement")
	}
	if len(request.Pools) > 0 && !callerOf(ctx).Admin {
		return CreatedTenant{}, refuseField(Forbidden, "pools", "only admins can choose a tenant's pools; leave it to placement")
	}
	request = request.withPurpose()
	tenant, err := request.check()
	if err := cmp.Or(err, checkRaise(callerOf(ctx), store.Tenant{Policy: defaultPolicy()}, tenant)); err != nil {
		return CreatedTenant{}, err
	}
	adopted, err := s.adoptSettings(ctx, &tenant, request)
	if err != nil {
		return CreatedTenant{}, err
	}
	type reservation struct {
		ID         snapshot.TenantID
		Credential IssuedCredential
		Notes      []string
	}
	reserved, _, err := once(ctx, s, func(tx store.Tx) (r reservation, err error) {
		if r.Notes, err = reserve(ctx, tx, &tenant, request); err != nil {
			return r, err
		}
		credential, err := s.issue(ctx, tx, tenant, NewCredential{})
		return reservation{tenant.ID, credential, slices.Concat(adopted, r.Notes, request.Purpose.notes(tenant))}, err
	})
	if err != nil {
		return CreatedTenant{}, err
	}
	s.Hook.Reach(provision.StepReserved)

	if tenant, err = s.awaitActive(ctx, reserved.ID); errors.Is(err, store.ErrNotFound) || err == nil && tenant.State == store.Deleting {
		return CreatedTenant{}, refuse(Conflict, "tenant %s was created and has been deleted; if this request repeats an earlier one, give it a new idempotency key", request.Name)
	} else if err != nil {
		return CreatedTenant{}, err
	}
	s.Feed.AwaitGateways(ctx, tenant.StateVersion)
	shown, err := s.examineTenant(ctx, tenant)
	if err != nil { // The secret is given only once, so the answer must not be lost for want of the health.
		s.Log.Warn("cannot judge a new tenant's health", "tenant", tenant.Name, "error", err)
		shown = presentTenant(tenant)
	}
	return CreatedTenant{shown, reserved.Credential, reserved.Notes}, nil
}

// reserve stores a new tenant, if its team and some clusters have room for it.
func reserve(ctx context.Context, tx store.Tx, tenant *store.Tenant, request NewTenant) (notes []string, err error) {
	team, err := find(ctx, "team", tenant.Team, tx.Team)
	if err != nil {
		return nil, referred(ctx, "team", err)
	}
	tenant.TeamID = team.ID
	attemptOf(ctx).found(*tenant)
	if err := cmp.Or(vacant(ctx, "tenant", tenant.Name, tx.Tenant), checkBudget(team, "quota", snapshot.Quota{}, tenant.Quota)); err != nil {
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
	return append(notes, locked...), auditTenant(ctx, tx, *tenant, "tenant.create", nil, presentTenant(*tenant))
}

// Preview returns the tenant that a request would create, all but what placement
// chooses, or what is wrong with the request whatever the registry holds.
func (n NewTenant) Preview() (Tenant, error) {
	tenant, err := n.withPurpose().check()
	return presentTenant(tenant), err
}

func (n NewTenant) check() (store.Tenant, error) {
	var c checker
	tenant := store.Tenant{Name: n.Name, Team: n.Team, Description: n.Description, Mode: n.Mode}
	c.name("name", n.Name)
	if n.Name == "default" {
		c.fail("name", "cannot be default, which clients send when they have no username")
	}
	c.name("team", n.Team)
	c.sentence("description", n.Description)
	oneOf(&c, "purpose", cmp.Or(n.Purpose, ForCache), ForCache, ForQueues)
	widest := cmp.Or(n.Mode, snapshot.ModeSharded)
	oneOf(&c, "mode", widest, snapshot.ModeSharded, snapshot.ModeSingle)
	if most := placement.MaxClusters(widest); len(n.Clusters) > most {
		c.fail("clusters", "must name at most %d in mode %s", most, widest)
	}
	if repeats(n.Clusters) {
		c.fail("clusters", "must not name a cluster twice")
	}
	tenant.Quota, tenant.Policy = c.quota(defaultQuota(), n.Quota), c.policy(defaultPolicy(), n.Policy)
	return tenant, c.err()
}

// awaitActive returns a tenant once it has left state Creating, or withdraws it.
func (s *Service) awaitActive(ctx context.Context, id snapshot.TenantID) (tenant store.Tenant, err error) {
	if done, err := s.awaitNodes(ctx, func() (bool, error) {
		tenant, err = s.Store.TenantByID(ctx, id)
		return tenant.State != store.Creating, err
	}); done || err != nil {
		return tenant, err
	}
	var refusal error
	_, err = s.Store.Write(ctx, func(tx store.Tx) (err error) {
		if tenant, err = tx.TenantByID(ctx, id); err != nil || tenant.State != store.Creating {
			return err
		}
		waiting := tenant.Databases[slices.IndexFunc(tenant.Databases, func(db store.Database) bool { return !db.Ready })]
		cluster, err := tx.Cluster(ctx, waiting.Cluster)
		if err != nil {
			return err
		}
		cause := "try again, or ask an admin" // the problem names a node
		if callerOf(ctx).Admin {
			cause = cmp.Or(cluster.Observed.Problem(), "it has no empty database, or no tenantd is looking after it")
		}
		refusal = refuse(Unavailable, "tenant %s was not created, because cluster %s did not get ready for it: %s", tenant.Name, cluster.Name, cause)
		return cmp.Or(tx.RetireTenant(ctx, id), forget(ctx, tx), tx.AuditFailedCreation(ctx, tenant.Name, "cluster "+cluster.Name+" did not get ready for it"),
			auditTenant(ctx, tx, tenant, "tenant.abandon", presentTenant(tenant), nil))
	})
	return tenant, cmp.Or(err, refusal)
}
