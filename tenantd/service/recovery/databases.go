package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/migrations"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// displacedReason is the reason for the suspension of a displaced tenant, which its team is shown.
const displacedReason = "the registry was restored from before this tenant was last moved or deleted, so its latest keys are out of reach; " +
	"an admin can resume or delete it"

// planDatabases decides which databases each tenant keeps. It checks them all before it plans any step, because a tenant
// that has lost one database that serves it is displaced from the others too.
func (s *Service) planDatabases(
	ctx context.Context, r store.Reader, p *recoveryPlan, tenants map[snapshot.TenantID]store.Tenant, evidence map[int64]provision.Evidence,
) error {
	ownerships, err := s.checkOwnership(ctx, r, p, tenants, evidence)
	if err != nil {
		return err
	}
	displaced := map[snapshot.TenantID]bool{}
	for _, owned := range ownerships {
		if owned.serves && !owned.stillOwns {
			displaced[owned.resident.Tenant] = true
		}
	}
	if err := p.planAbandonedMigrations(ctx, r, tenants, displaced); err != nil {
		return err
	}

	planned, regained := map[snapshot.TenantID]bool{}, []lostExtra{}
	for _, owned := range ownerships {
		tenant, outcome := tenants[owned.resident.Tenant], api.DatabaseKept
		step := api.RecoveryStep{Subject: "tenant/" + tenant.Name, Team: tenant.Team}
		switch {
		case displaced[tenant.ID]:
			outcome = api.DatabaseAbandoned
			if owned.serves {
				outcome = api.DatabaseDisplaced
			}
			if !planned[tenant.ID] {
				planned[tenant.ID] = true
				step.Action = api.ActionDisplace
				step.Reason = "nothing shows that it has not been moved or deleted since the backup, " +
					"so it is suspended and gets empty databases; the keys stay where they are"
				p.add(step, func(tx store.Tx) error { return displace(ctx, tx, tenant.ID) })
			}
		case !owned.stillOwns:
			outcome = api.DatabaseAbandoned
			step.Action = api.ActionAbandon
			step.Reason = fmt.Sprintf("it gives up database %d of cluster %s, which it was leaving or migrating to, and any migration there",
				owned.resident.Database, owned.cluster)
			p.add(step, func(tx store.Tx) error { return abandon(ctx, tx, tenant, owned.cluster) })
		}
		for _, number := range owned.resident.Numbers(false) {
			p.databases[owned.cluster] = append(p.databases[owned.cluster], api.RecoveredDatabase{Number: number, Tenant: tenant.Name, Outcome: outcome})
		}
		if outcome == api.DatabaseKept && owned.resident.State != api.TenantDeleting {
			regained = append(regained, lostExtras(tenant, owned.cluster, owned.resident, owned.extra)...)
		}
	}
	p.planExtra(ctx, regained)
	return nil
}

// ownership is what the evidence says of a tenant's databases on one cluster.
type ownership struct {
	cluster  string
	resident store.Resident
	// stillOwns is true if the databases were still the tenant's when the lost writes ended.
	stillOwns bool
	// serves is true if the registry has the tenant's keys or ledger there. It is false for a migration's other side.
	serves bool
	// extra has the engine's number for each extra database that gateways or nodes show, by index.
	extra map[int]int
}

// checkOwnership compares every tenant's databases on every cluster with the evidence.
func (s *Service) checkOwnership(
	ctx context.Context, r store.Reader, p *recoveryPlan, tenants map[snapshot.TenantID]store.Tenant, evidence map[int64]provision.Evidence,
) (all []ownership, err error) {
	clusters, err := r.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	for _, cluster := range clusters {
		nodes, gathered := evidence[cluster.ID]
		if !gathered {
			return nil, refusal.Conflict.Errorf("cluster %s was registered meanwhile; try again", cluster.Name)
		}
		p.databases[cluster.Name] = nil // Recover waits for every cluster that has an entry.
		residents, err := r.Residents(ctx, cluster.ID)
		if err != nil {
			return nil, err
		}
		for _, resident := range residents {
			all = append(all, ownership{
				cluster:   cluster.Name,
				resident:  resident,
				stillOwns: s.stillOwns(p, cluster, resident, nodes),
				serves:    resident.State != api.TenantDeleting && tenants[resident.Tenant].Layout().Uses(cluster.Name),
				extra:     p.shownExtras(cluster, resident, nodes),
			})
		}
	}
	return all, nil
}

// stillOwns reports whether a database still belonged to a tenant when the lost writes ended.
func (s *Service) stillOwns(p *recoveryPlan, cluster store.Cluster, resident store.Resident, nodes provision.Evidence) bool {
	database := store.DatabaseSubject(resident.Tenant, cluster.ID)
	switch {
	// Users are created before a database has been found empty, so they do not show whose keys are in a database that is not
	// ready.
	case !resident.Ready, p.lost.Recorded(database) != 0, p.lost.Recorded(store.TenantSubject(resident.Tenant)) != 0:
		return false
	case nodes.Ahead && !nodes.Proves(resident):
		return false
	case p.lost.Unrecorded == 0:
		return true
	}
	user := s.Keyring.Database(resident.Tenant, store.Database{UserTag: resident.UserTag}).ReadWrite.Name
	if served := p.served[resident.Tenant]; p.reflects(served, database) && slices.ContainsFunc(served.Placement.Databases, func(db snapshot.Database) bool {
		return db.Cluster == cluster.Name && db.Number == resident.Database && db.ReadWrite.Name == user
	}) {
		return true
	}
	// The nodes' users are proof only if every node has answered, since a silent node may be the only one with current users.
	return len(nodes.Silent) == 0 && nodes.Proves(resident)
}

// planAbandonedMigrations ends each migration that may have gone further since the backup. Its other side may by now
// have been put to another use. A displaced tenant needs no such step, since it loses its migration anyway.
func (p *recoveryPlan) planAbandonedMigrations(
	ctx context.Context, r store.Reader, tenants map[snapshot.TenantID]store.Tenant, displaced map[snapshot.TenantID]bool,
) error {
	active, err := r.ActiveMigrations(ctx)
	if err != nil {
		return err
	}
	for _, m := range active {
		if subject := store.MigrationSubject(m.Tenant); !m.Phase.Ended() && !displaced[m.Tenant] && p.lost.Possible(subject) != 0 {
			tenant := tenants[m.Tenant]
			p.add(api.RecoveryStep{
				Subject: "migration/" + m.ID + " (" + tenant.Name + ")", Team: tenant.Team, Action: api.ActionAbandon, Reason: p.because("taken further", subject),
			}, func(tx store.Tx) error {
				_, err := dropMigration(ctx, tx, tenant, func(store.Layout) bool { return true })
				return err
			})
		}
	}
	return nil
}

// displace suspends a tenant and gives it empty databases. Its old keys stay on the nodes, in unclaimed databases.
func displace(ctx context.Context, tx store.Tx, id snapshot.TenantID) error {
	before, err := tx.TenantByID(ctx, id)
	if err != nil {
		return err
	}
	if err := tx.Displace(ctx, before, displacedReason); err != nil {
		return err
	}
	after, err := tx.TenantByID(ctx, id)
	return cmp.Or(err, audit.RecordObject(ctx, tx, after, "tenant.displace", present.Tenant(before), present.Tenant(after)))
}

// abandon gives up a database that does not serve its tenant, without wiping it. If the database is part of a migration's
// follower, the migration ends and the rest of the follower is given up too.
func abandon(ctx context.Context, tx store.Tx, tenant store.Tenant, cluster string) error {
	if dropped, err := dropMigration(ctx, tx, tenant, func(follower store.Layout) bool { return follower.Uses(cluster) }); dropped || err != nil {
		return err
	}
	return tx.Abandon(ctx, tenant.ID, cluster)
}

// dropMigration ends a tenant's migration if chosen accepts its follower, and gives up the follower's databases without
// wiping them.
func dropMigration(ctx context.Context, tx store.Tx, tenant store.Tenant, chosen func(follower store.Layout) bool) (dropped bool, err error) {
	active, err := tx.ActiveMigrations(ctx)
	for _, m := range active {
		leader, follower := m.Sides()
		if m.Tenant != tenant.ID || m.Phase.Ended() || !chosen(follower) {
			continue
		}
		before := m
		m.Phase = api.PhaseCancelled
		if before.Phase == api.PhaseSwitched {
			m.Phase = api.PhaseDone
		}
		left := slices.DeleteFunc(append(follower.Partitions.Clusters(), follower.Home), leader.Uses)
		if err := cmp.Or(tx.EndMigration(ctx, m), tx.Abandon(ctx, tenant.ID, left...)); err != nil {
			return false, err
		}
		_, err := migrations.Audit(ctx, tx, "abandon", &before, m.ID)
		return true, err
	}
	return false, err
}
