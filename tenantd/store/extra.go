package store

import (
	"context"
	"slices"

	"example.com/leasehold/internal/snapshot"
)

// Stage is how far an Extra has got.
type Stage string

// The stages, in order. A tenant's users are live, so they get a database only after it has been found empty.
const (
	StageReserved Stage = "reserved"
	StageEmpty    Stage = "empty"
	// StageReady says that the nodes let the users into it.
	StageReady Stage = "ready"
)

// Extra is one of a tenant's databases on a cluster, other than its database 0.
type Extra struct {
	// Index is what the tenant gives to SELECT, and Number is the engine's.
	Index  int   `json:"index"`
	Number int   `json:"number"`
	Stage  Stage `json:"stage"`
	// StateVersion is what nodes must reach before it leaves Stage.
	StateVersion int64 `json:"state_version"`
}

// selectExtra lists those of database d, by index.
const selectExtra = `(SELECT json_agg(json_build_object('index', index, 'number', e.number, 'stage', stage, 'state_version', e.state_version) ORDER BY index)
	FROM extra_databases e WHERE (e.tenant_id, e.cluster_id) = (d.tenant_id, d.cluster_id))`

// HoldsKeys reports whether the database is for keys, on either side of a migration, and not only for a ledger.
func (db Database) HoldsKeys() bool { return db.Partitions > 0 && !db.Leaving }

// ExtraAt returns the one that has an index.
func (db Database) ExtraAt(index int) (Extra, bool) {
	at := slices.IndexFunc(db.Extra, func(e Extra) bool { return e.Index == index })
	if at < 0 {
		return Extra{}, false
	}
	return db.Extra[at], true
}

// ReservedIndexes returns those of the tenant's extra databases, at whatever stage, in order.
func (t Tenant) ReservedIndexes() (indexes []int) {
	for _, db := range t.Databases {
		for _, e := range db.Extra {
			indexes = append(indexes, e.Index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// Indexes returns the indexes of the databases that the tenant can use, in order from 0. Each is ready on all of the tenant's
// ready clusters. A migration's cluster becomes ready only once it has them all, so none is ever taken back.
func (t Tenant) Indexes() []int {
	return append([]int{0}, slices.DeleteFunc(t.ReservedIndexes(), func(index int) bool {
		return slices.ContainsFunc(t.Databases, func(db Database) bool {
			e, _ := db.ExtraAt(index)
			return db.HoldsKeys() && db.Ready && e.Stage != StageReady
		})
	})...)
}

// Numbers returns the engine's number for each of the Indexes, on the cluster of one of the tenant's databases.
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

// AdvanceExtra gives an extra database its next stage or another number, unless it is no longer as it was.
// None advances during a switch, which must know all that it has to copy.
func (tx Tx) AdvanceExtra(ctx context.Context, lease Lease, tenant snapshot.TenantID, was, next Extra) error {
	return tx.exec(ctx, "advance an extra database", `
		UPDATE extra_databases SET number = $5, stage = $6, state_version = $7
		WHERE tenant_id = $1 AND cluster_id = $2 AND index = $3 AND state_version = $4
			AND NOT EXISTS (SELECT FROM migrations WHERE tenant_id = $1 AND fencing)`,
		tenant, lease.ClusterID, was.Index, was.StateVersion, next.Number, next.Stage, tx.Version)
}

// MoveReservation gives another number to whichever database has one, unless that has been found empty.
func (tx Tx) MoveReservation(ctx context.Context, clusterID int64, from, to int) error {
	return tx.exec(ctx, "reserve another database", `
		WITH first AS (UPDATE databases SET number = $3, state_version = $4 WHERE cluster_id = $1 AND number = $2 AND NOT ready)
		UPDATE extra_databases SET number = $3, state_version = $4 WHERE cluster_id = $1 AND number = $2 AND stage = 'reserved'`,
		clusterID, from, to, tx.Version)
}
