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
	Name     string        `json:"name"`
	Team     string        `json:"team"`
	Mode     snapshot.Mode `json:"mode,omitempty" enum:"sharded,single" doc:"sharded by default."`
	Clusters []string      `json:"clusters,omitempty" doc:"Spread the tenant over exactly these. For admins only. By default, placement chooses."`
	Database *int          `json:"database,omitempty" doc:"Where clusters names an external one: which of its databases to adopt. 0 by default."`
	Quota    QuotaPatch    `json:"quota,omitzero"`
	Policy   PolicyPatch   `json:"policy,omitzero"`
}

// CreatedTenant is a new tenant with its first credential.
type CreatedTenant struct {
	Tenant
	Credential IssuedCredential `json:"credential"`
}

// CreateTenant places a tenant and waits until it can be used. If its
// clusters do not get ready within NodeWait, nothing of it is kept.
func (s *Service) CreateTenant(ctx context.Context, request NewTenant) (CreatedTenant, error) {
	if len(request.Clusters) > 0 && !callerOf(ctx).isAdmin() {
		return CreatedTenant{}, refuseField(Forbidden, "clusters", "only admins can choose a tenant's clusters; leave it to placement")
	}
	tenant, err := request.check()
	if err != nil {
		return CreatedTenant{}, err
	}
	var credential IssuedCredential
	if _, err := s.Store.Write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", tenant.Team, tx.Team)
		if err != nil {
			return referred(ctx, "team", err)
		}
		if err := vacant(ctx, "tenant", tenant.Name, tx.Tenant); err != nil {
			return err
		}
		if err := checkBudget(team, "quota", snapshot.Quota{}, tenant.Quota); err != nil {
			return err
		}
		if err := place(ctx, tx, &tenant, request); err != nil {
			return err
		}
		if tenant.ID, err = tx.InsertTenant(ctx, tenant); err != nil {
			return err
		}
		credential, err = issue(ctx, tx, tenant, false)
		return err
	}); err != nil {
		return CreatedTenant{}, err
	}
	s.Hook.Reach(provision.StepReserved)

	if tenant, err = s.awaitActive(ctx, tenant.ID); errors.Is(err, store.ErrNotFound) || err == nil && tenant.State == store.Deleting {
		return CreatedTenant{}, refuse(Conflict, "tenant %s was deleted while it was being created", request.Name)
	} else if err != nil {
		return CreatedTenant{}, err
	}
	s.Feed.AwaitGateways(ctx, tenant.StateVersion)
	return CreatedTenant{presentTenant(tenant), credential}, nil
}

func (n NewTenant) check() (store.Tenant, error) {
	var c checker
	tenant := store.Tenant{Name: n.Name, Team: n.Team, Mode: cmp.Or(n.Mode, snapshot.ModeSharded)}
	c.name("name", n.Name)
	if n.Name == "default" {
		c.fail("name", "cannot be default, which clients send when they have no username")
	}
	c.name("team", n.Team)
	oneOf(&c, "mode", tenant.Mode, snapshot.ModeSharded, snapshot.ModeSingle)
	if most := placement.MaxClusters(tenant.Mode); len(n.Clusters) > most {
		c.fail("clusters", "must name at most %d in mode %s", most, tenant.Mode)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(n.Clusters)))) < len(n.Clusters) {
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
		if callerOf(ctx).isAdmin() {
			cause = cmp.Or(cluster.Observed.Problem(), "it has no empty database, or no tenantd is looking after it")
		}
		refusal = refuse(Unavailable, "tenant %s was not created, because cluster %s did not get ready for it: %s", tenant.Name, cluster.Name, cause)
		return tx.RetireTenant(ctx, id)
	})
	return tenant, cmp.Or(err, refusal)
}
