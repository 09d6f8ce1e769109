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

// displacedReason is shown to the team of a tenant that is Displaced.
const displacedReason = "the registry was restored from before this tenant was last moved or deleted, so its latest keys are out of reach; " +
	"an admin can resume or delete it"

// holds reports whether a database was still a resident's when the lost writes ended.
func (s *Service) holds(p *recoveryPlan, cluster store.Cluster, r store.Resident, nodes provision.Evidence) bool {
	database := store.DatabaseSubject(r.Tenant, cluster.ID)
	switch {
	// Users are written before a database is found empty, so nothing shows whose keys are in one that is not ready.
	case !r.Ready, p.lost.Recorded(database) != 0, p.lost.Recorded(store.TenantSubject(r.Tenant)) != 0:
		return false
	case nodes.Ahead && !nodes.Proves(r):
		return false
	case p.lost.Unrecorded == 0:
		return true
	}
	user := s.Keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag}).ReadWrite.Name
	if served := p.served[r.Tenant]; p.shows(served, database) && slices.ContainsFunc(served.Placement.Databases, func(db snapshot.Database) bool {
		return db.Cluster == cluster.Name && db.Number == r.Database && db.ReadWrite.Name == user
	}) {
		return true
	}
	// A node that is silent may have the only users that are not old.
	return len(nodes.Silent) == 0 && nodes.Proves(r)
}

// planDatabases judges every database before it plans anything, since one can displace a tenant from the others.
func (s *Service) planDatabases(ctx context.Context, r store.Reader, p *recoveryPlan, tenants map[snapshot.TenantID]store.Tenant, evidence map[int64]provision.Evidence) error {
	type verdict struct {
		cluster       string
		resident      store.Resident
		holds, serves bool
		extra         map[int]int
	}
	var verdicts []verdict
	displaced := map[snapshot.TenantID]bool{}
	clusters, err := r.Clusters(ctx)
	for i := 0; i < len(clusters) && err == nil; i++ {
		cluster := clusters[i]
		nodes, gathered := evidence[cluster.ID]
		if !gathered {
			return refusal.Conflict.Errorf("cluster %s was registered meanwhile; try again", cluster.Name)
		}
		p.databases[cluster.Name] = nil
		var residents []store.Resident
		residents, err = r.Residents(ctx, cluster.ID)
		for _, resident := range residents {
			v := verdict{cluster: cluster.Name, resident: resident, holds: s.holds(p, cluster, resident, nodes), serves: resident.State != api.TenantDeleting && tenants[resident.Tenant].Layout().Uses(cluster.Name), extra: p.extraOf(cluster, resident, nodes)}
			verdicts, displaced[resident.Tenant] = append(verdicts, v), displaced[resident.Tenant] || v.serves && !v.holds
		}
	}
	active, errMigrations := r.ActiveMigrations(ctx)
	if err := cmp.Or(err, errMigrations); err != nil {
		return err
	}
	for _, m := range active {
		// It may have ended since, and the other side have been put to another use.
		if subject := store.MigrationSubject(m.Tenant); !m.Phase.Ended() && !displaced[m.Tenant] && p.lost.Possible(subject) != 0 {
			tenant := tenants[m.Tenant]
			p.add(api.RecoveryStep{Subject: "migration/" + m.ID + " (" + tenant.Name + ")", Team: tenant.Team, Action: api.ActionAbandon, Reason: p.because("taken further", subject)}, func(tx store.Tx) error {
				_, err := dropMigration(ctx, tx, tenant, func(store.Layout) bool { return true })
				return err
			})
		}
	}
	planned, regained := map[snapshot.TenantID]bool{}, []lostExtra{}
	for _, v := range verdicts {
		tenant, outcome := tenants[v.resident.Tenant], api.DatabaseKept
		step := api.RecoveryStep{Subject: "tenant/" + tenant.Name, Team: tenant.Team}
		switch {
		case displaced[tenant.ID]:
			if outcome = api.DatabaseAbandoned; v.serves {
				outcome = api.DatabaseDisplaced
			}
			if !planned[tenant.ID] {
				planned[tenant.ID] = true
				step.Action, step.Reason = api.ActionDisplace, "nothing shows that it has not been moved or deleted since the backup, so it is suspended and gets empty databases; the keys stay where they are"
				p.add(step, func(tx store.Tx) error { return displace(ctx, tx, tenant.ID) })
			}
		case !v.holds:
			outcome = api.DatabaseAbandoned
			step.Action, step.Reason = api.ActionAbandon, fmt.Sprintf("it gives up database %d of cluster %s, which it was leaving or migrating to, and any migration there", v.resident.Database, v.cluster)
			p.add(step, func(tx store.Tx) error { return abandon(ctx, tx, tenant, v.cluster) })
		}
		for _, number := range v.resident.Numbers(false) {
			p.databases[v.cluster] = append(p.databases[v.cluster], api.RecoveredDatabase{Number: number, Tenant: tenant.Name, Outcome: outcome})
		}
		if outcome == api.DatabaseKept && v.resident.State != api.TenantDeleting {
			regained = append(regained, lostExtras(tenant, v.cluster, v.resident, v.extra)...)
		}
	}
	p.planExtra(ctx, regained)
	return nil
}

func displace(ctx context.Context, tx store.Tx, id snapshot.TenantID) error {
	before, err := tx.TenantByID(ctx, id)
	if err != nil {
		return err
	}
	if err := tx.Displace(ctx, before, displacedReason); err != nil {
		return err
	}
	after, err := tx.TenantByID(ctx, id)
	return cmp.Or(err, audit.Object(ctx, tx, after, "tenant.displace", present.Tenant(before), present.Tenant(after)))
}

// abandon gives up a database that does not serve its tenant. If it is part of a
// migration's follower, the migration ends and the rest of the follower goes too.
func abandon(ctx context.Context, tx store.Tx, tenant store.Tenant, cluster string) error {
	if dropped, err := dropMigration(ctx, tx, tenant, func(follower store.Layout) bool { return follower.Uses(cluster) }); dropped || err != nil {
		return err
	}
	return tx.Abandon(ctx, tenant.ID, cluster)
}

// dropMigration ends a tenant's migration, if it has one whose follower is chosen, and gives that up unwiped.
func dropMigration(ctx context.Context, tx store.Tx, tenant store.Tenant, chosen func(follower store.Layout) bool) (dropped bool, err error) {
	active, err := tx.ActiveMigrations(ctx)
	for _, m := range active {
		leader, follower := m.Sides()
		if m.Tenant != tenant.ID || m.Phase.Ended() || !chosen(follower) {
			continue
		}
		before := m
		if m.Phase = api.PhaseCancelled; before.Phase == api.PhaseSwitched {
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
