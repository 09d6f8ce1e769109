package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// shownExtras returns the extra databases that gateways or nodes show a tenant to have on a cluster. It maps each index to
// the engine's number. An extra database is never freed by itself, so it is still the tenant's if the tenant's database 0
// is.
func (p *recoveryPlan) shownExtras(cluster store.Cluster, r store.Resident, nodes provision.Evidence) map[int]int {
	numbers := nodes.Extra(r)
	served := p.served[r.Tenant].Placement.Databases
	if i := slices.IndexFunc(served, func(db snapshot.Database) bool { return db.Cluster == cluster.Name && db.Number == r.Database }); i >= 0 {
		maps.Copy(numbers, served[i].Extra)
	}
	return numbers
}

// lostExtra is a database that a tenant first used after the backup.
type lostExtra struct {
	tenant  store.Tenant
	cluster string
	store.Extra
}

// lostExtras returns the extra databases in shown that the registry lacks, or has only reserved.
func lostExtras(tenant store.Tenant, cluster string, r store.Resident, shown map[int]int) (lost []lostExtra) {
	for _, index := range slices.Sorted(maps.Keys(shown)) {
		if !slices.ContainsFunc(r.Extra, func(e store.Extra) bool { return e.Index == index && e.Stage != store.StageReserved }) {
			lost = append(lost, lostExtra{tenant, cluster, store.Extra{Index: index, Number: shown[index], Stage: store.StageReady}})
		}
	}
	return lost
}

// planExtra gives tenants their lost extra databases back. Its steps must follow those that take databases from other
// tenants.
func (p *recoveryPlan) planExtra(ctx context.Context, lost []lostExtra) {
	for _, e := range lost {
		reason := fmt.Sprintf("it first used its database %d since the backup, and keeps it as database %d of cluster %s", e.Index, e.Number, e.cluster)
		p.add(api.RecoveryStep{Subject: "tenant/" + e.tenant.Name, Team: e.tenant.Team, Action: api.ActionRestore, Reason: reason}, func(tx store.Tx) error {
			return cmp.Or(freeDatabaseNumber(ctx, tx, e.cluster, e.Number), tx.PutExtra(ctx, e.tenant.ID, e.cluster, e.Extra))
		})
		p.databases[e.cluster] = append(p.databases[e.cluster], api.RecoveredDatabase{Number: e.Number, Tenant: e.tenant.Name, Outcome: api.DatabaseKept})
	}
	// Reserve the same index on the tenant's other clusters, since the evidence may not cover them all.
	for _, e := range lost {
		p.work = append(p.work, func(tx store.Tx) error {
			tenant, err := tx.TenantByID(ctx, e.tenant.ID)
			if err == nil {
				_, err = provision.ReserveExtra(ctx, tx, tenant, []int{e.Index})
			}
			return err
		})
	}
}

// freeDatabaseNumber moves any tenant that has only reserved a database number, as a displaced tenant has, to a free
// number.
func freeDatabaseNumber(ctx context.Context, tx store.Tx, name string, number int) error {
	cluster, errCluster := tx.Cluster(ctx, name)
	loads, err := tx.Loads(ctx)
	if err := cmp.Or(errCluster, err); err != nil {
		return err
	}
	free, _ := cluster.ForPlanning(loads[cluster.ID]).FreeDatabase() // If none is free, the reconciler waits for one.
	return tx.MoveReservation(ctx, cluster.ID, number, free)
}
