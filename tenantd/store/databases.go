package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Resident is a tenant's presence on one cluster: its databases and backend users there, and its state.
type Resident struct {
	Tenant snapshot.TenantID
	// State is the tenant's state, but api.TenantDeleting if a migration has left this cluster.
	State        api.TenantState
	StateVersion int64
	Scripts      bool
	Database     int
	UserTag      string
	Ready        bool
	Extra        []Extra
	// Whole is true if the tenant has adopted every database of an external cluster.
	Whole bool
	// Events is the policy notify_keyspace_events. It is empty if the database has no partitions, and so holds none of the
	// tenant's keys.
	Events string

	// The remaining fields are zero unless the tenant has a migration. NextUserTag names the users that will serve after the
	// next switch, and FencedUserTag those that served before the last. See Migration for MoverTag and Fencing.
	NextUserTag, FencedUserTag, MoverTag string
	Fencing                              bool
	// Notifies is true while a mover needs keyspace notifications from this cluster.
	Notifies bool
}

// Numbers returns the engine's numbers of the resident's databases, in order. Extra databases that have not been found
// empty yet are included only if reserved is true.
func (r Resident) Numbers(reserved bool) []int {
	numbers := []int{r.Database}
	for _, e := range r.Extra {
		if reserved || e.Stage != StageReserved {
			numbers = append(numbers, e.Number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Residents returns the tenants that have a database on a cluster.
func (r Reader) Residents(ctx context.Context, clusterID int64) ([]Resident, error) {
	return many(ctx, r, "list the cluster's tenants", pgx.RowToStructByPos[Resident], `
		SELECT t.id, CASE WHEN leaving THEN 'deleting' ELSE state END, greatest(t.state_version, d.state_version),
			(policy->'scripts')::boolean, number, user_tag, ready, `+selectExtra+`, whole,
			CASE WHEN d.partitions > 0 THEN coalesce(policy->>'notify_keyspace_events', '') ELSE '' END, next_user_tag, fenced_user_tag,
			coalesce(mover_tag, ''), coalesce(fencing, false),
			coalesce(strategy = 'copy' AND ended_at IS NULL AND d.partitions > 0 AND NOT leaving AND NOT paused AND progress->'spared' IS NULL, false)
		FROM databases d JOIN tenants t ON t.id = d.tenant_id LEFT JOIN migrations m ON m.tenant_id = t.id AND active
		WHERE cluster_id = $1 ORDER BY number`, clusterID)
}

// MarkReady records that a resident's database is ready, unless one of its extra databases is not. It activates the tenant
// once all its databases are ready.
func (tx Tx) MarkReady(ctx context.Context, lease Lease, r Resident) error {
	if err := tx.exec(ctx, "mark database ready",
		`UPDATE databases SET ready = true WHERE tenant_id = $1 AND cluster_id = $2 AND number = $3 AND user_tag = $4
			AND NOT EXISTS (SELECT FROM extra_databases WHERE tenant_id = $1 AND cluster_id = $2 AND stage <> 'ready')`,
		r.Tenant, lease.ClusterID, r.Database, r.UserTag); err != nil {
		return err
	}
	if err := tx.exec(ctx, "activate tenant", `
		UPDATE tenants SET state = 'active', state_version = $2 WHERE id = $1 AND state = 'creating'
			AND NOT EXISTS (SELECT FROM databases WHERE tenant_id = $1 AND NOT ready)`, r.Tenant, tx.Version); err != nil {
		return err
	}
	return tx.trackReservation(ctx, r.Tenant)
}

// Renumber reserves another database for a resident that is not ready.
func (tx Tx) Renumber(ctx context.Context, lease Lease, r Resident, number int) error {
	return tx.exec(ctx, "reserve another database", `
		WITH moved AS (
			UPDATE databases SET number = $3 WHERE tenant_id = $1 AND cluster_id = $2 AND NOT ready RETURNING tenant_id)
		UPDATE tenants SET state_version = $4 WHERE id IN (SELECT tenant_id FROM moved)`,
		r.Tenant, lease.ClusterID, number, tx.Version)
}

// Free removes a wiped database from the registry, and removes the tenant if that was its last database.
func (tx Tx) Free(ctx context.Context, lease Lease, r Resident) error {
	if err := tx.execOne(ctx, "free database",
		`DELETE FROM databases WHERE tenant_id = $1 AND cluster_id = $2 AND user_tag = $3`, r.Tenant, lease.ClusterID, r.UserTag); err != nil {
		return err
	}
	return tx.removeIfNoDatabases(ctx, r.Tenant)
}

func (tx Tx) removeIfNoDatabases(ctx context.Context, tenant snapshot.TenantID) error {
	return tx.exec(ctx, "remove tenant",
		`DELETE FROM tenants WHERE id = $1 AND NOT EXISTS (SELECT FROM databases WHERE tenant_id = $1)`, tenant)
}
