package store

import (
	"context"
	"slices"

	"example.com/leasehold/internal/snapshot"
)

// Stage says how near an extra database is to being usable.
type Stage string

// These are the stages, in order. The tenant's users are already in use, so they get access to a database only after it
// has been found empty on every node.
const (
	StageReserved Stage = "reserved"
	StageEmpty    Stage = "empty"
	// StageReady means that the nodes let the tenant's users select the database.
	StageReady Stage = "ready"
)

// Extra is one of a tenant's databases on a cluster, other than its database 0.
type Extra struct {
	// Index is what the tenant gives to SELECT, and Number is the engine's.
	Index  int   `json:"index"`
	Number int   `json:"number"`
	Stage  Stage `json:"stage"`
	// StateVersion is the registry version that the nodes must apply before the database can leave Stage.
	StateVersion int64 `json:"state_version"`
}

// selectExtra is a subquery for the extra databases of the row d of databases, by index.
const selectExtra = `(SELECT json_agg(json_build_object('index', index, 'number', e.number, 'stage', stage, 'state_version', e.state_version) ORDER BY index)
	FROM extra_databases e WHERE (e.tenant_id, e.cluster_id) = (d.tenant_id, d.cluster_id))`

// HoldsKeys reports whether the database holds partitions, on either side of a migration. One that is there only for a
// ledger does not.
func (db Database) HoldsKeys() bool { return db.Partitions > 0 && !db.Leaving }

// ExtraAt returns the extra database with an index.
func (db Database) ExtraAt(index int) (Extra, bool) {
	at := slices.IndexFunc(db.Extra, func(e Extra) bool { return e.Index == index })
	if at < 0 {
		return Extra{}, false
	}
	return db.Extra[at], true
}

// ReservedIndexes returns the indexes of the tenant's extra databases, in any stage, in order.
func (t Tenant) ReservedIndexes() (indexes []int) {
	for _, db := range t.Databases {
		for _, e := range db.Extra {
			indexes = append(indexes, e.Index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// Indexes returns the indexes of the databases that the tenant can use, in order from 0. Each is ready on all of the
// tenant's ready clusters. A migration's new cluster becomes ready only once it has them all, so the list never shrinks.
func (t Tenant) Indexes() []int {
	return append([]int{0}, slices.DeleteFunc(t.ReservedIndexes(), func(index int) bool {
		return slices.ContainsFunc(t.Databases, func(db Database) bool {
			e, _ := db.ExtraAt(index)
			return db.HoldsKeys() && db.Ready && e.Stage != StageReady
		})
	})...)
}

// Numbers maps each of the tenant's Indexes to the engine's number on the cluster of db.
func (t Tenant) Numbers(db Database) map[int]int {
	numbers := map[int]int{0: db.Number}
	for _, index := range t.Indexes() {
		if e, found := db.ExtraAt(index); found {
			numbers[index] = e.Number
		}
	}
	return numbers
}

// PutExtra adds an extra database, or replaces its number and stage.
func (tx Tx) PutExtra(ctx context.Context, tenant snapshot.TenantID, cluster string, e Extra) error {
	return tx.execOne(ctx, "store an extra database", `
		INSERT INTO extra_databases (tenant_id, cluster_id, index, number, stage, state_version)
		SELECT $1, id, $3, $4, $5, $6 FROM clusters WHERE name = $2
		ON CONFLICT (tenant_id, cluster_id, index) DO UPDATE SET number = $4, stage = $5, state_version = $6`,
		tenant, cluster, e.Index, e.Number, e.Stage, tx.Version)
}

// AdvanceExtra gives an extra database its next stage or another number, unless it has changed since it was read. It does
// nothing during a switch, because the mover must know every database that it has to copy.
func (tx Tx) AdvanceExtra(ctx context.Context, lease Lease, tenant snapshot.TenantID, was, next Extra) error {
	return tx.exec(ctx, "advance an extra database", `
		UPDATE extra_databases SET number = $5, stage = $6, state_version = $7
		WHERE tenant_id = $1 AND cluster_id = $2 AND index = $3 AND state_version = $4
			AND NOT EXISTS (SELECT FROM migrations WHERE tenant_id = $1 AND fencing)`,
		tenant, lease.ClusterID, was.Index, was.StateVersion, next.Number, next.Stage, tx.Version)
}

// MoveReservation gives the number to to the database that has reserved the number from. It does nothing if that database
// has already been found empty.
func (tx Tx) MoveReservation(ctx context.Context, clusterID int64, from, to int) error {
	return tx.exec(ctx, "reserve another database", `
		WITH first AS (UPDATE databases SET number = $3, state_version = $4 WHERE cluster_id = $1 AND number = $2 AND NOT ready)
		UPDATE extra_databases SET number = $3, state_version = $4 WHERE cluster_id = $1 AND number = $2 AND stage = 'reserved'`,
		clusterID, from, to, tx.Version)
}
