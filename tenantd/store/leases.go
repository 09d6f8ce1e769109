package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrLeaseLost means that a lease's term is over.
var ErrLeaseLost = errors.New("the lease has ended")

// Lease is one tenantd's right to change a cluster's nodes. The term rises
// whenever the holder changes.
type Lease struct {
	ClusterID int64
	Cluster   string
	Term      int64
}

// ClaimLeases renews holder's leases, takes those that have run out, and
// returns both.
func (s *Store) ClaimLeases(ctx context.Context, holder string, duration time.Duration) ([]Lease, error) {
	return many(ctx, s.Reader, "claim leases", pgx.RowToStructByPos[Lease], `
		UPDATE clusters SET lease_holder = $1, lease_expires_at = now() + $2,
			lease_term = CASE lease_holder WHEN $1 THEN lease_term ELSE next_stamp(lease_term) END
		WHERE id IN (SELECT id FROM clusters WHERE lease_holder = $1 OR lease_expires_at < now()
			ORDER BY id FOR NO KEY UPDATE)
		RETURNING id, name, lease_term`, holder, duration)
}

// ReleaseLeases lets other tenantds take holder's leases at once.
func (s *Store) ReleaseLeases(ctx context.Context, holder string) error {
	return s.exec(ctx, "release leases", `
		WITH released AS (UPDATE clusters SET lease_expires_at = '-infinity' WHERE lease_holder = $1)
		SELECT pg_notify($2, '')`, holder, changedChannel)
}

// endTerm is the SQL assignments that free a cluster's lease.
const endTerm = `lease_holder = '', lease_term = next_stamp(lease_term), lease_expires_at = '-infinity'`

// EndTerm frees a lease, so that its next holder starts afresh.
func (tx Tx) EndTerm(ctx context.Context, lease Lease) error {
	return tx.execOne(ctx, "end the lease", `UPDATE clusters SET `+endTerm+` WHERE id = $1`, lease.ClusterID)
}

// CheckLease returns ErrLeaseLost if a later term has begun.
func (r Reader) CheckLease(ctx context.Context, lease Lease) error {
	return leaseError(r.execOne(ctx, "check the lease",
		`SELECT FROM clusters WHERE id = $1 AND lease_term = $2`, lease.ClusterID, lease.Term))
}

// RecordObservation stores what the holder of a lease has seen of the nodes, and the version that they have applied. It makes no new
// version of the registry.
func (s *Store) RecordObservation(ctx context.Context, lease Lease, seen Observation, applied int64) error {
	return leaseError(s.execOne(ctx, "report on the cluster", `
		UPDATE clusters SET observed = $3, applied_version = $4 WHERE id = $1 AND lease_term = $2
		RETURNING pg_notify($5, '')`, lease.ClusterID, lease.Term, seen, applied, progressedChannel))
}

// Publish stores an observation in a write, so that gateways get it in their next snapshot.
func (tx Tx) Publish(ctx context.Context, lease Lease, seen Observation, ready bool) error {
	return leaseError(tx.execOne(ctx, "publish the cluster",
		`UPDATE clusters SET observed = $3, ready = $4 WHERE id = $1 AND lease_term = $2`,
		lease.ClusterID, lease.Term, seen, ready))
}

// ClustersBehind counts the named clusters whose nodes have not reached version.
func (r Reader) ClustersBehind(ctx context.Context, names []string, version int64) (int, error) {
	return one(ctx, r, "check the clusters' progress", pgx.RowTo[int],
		`SELECT count(*) FROM clusters WHERE name = ANY($1) AND applied_version < $2`, names, version)
}

func leaseError(err error) error {
	if errors.Is(err, ErrNotFound) {
		return ErrLeaseLost
	}
	return err
}

// SaveNotifications stores the notify-keyspace-events that the nodes had before tenantd changed it. Nil records that the
// setting has been restored.
func (tx Tx) SaveNotifications(ctx context.Context, lease Lease, flags *string) error {
	return tx.execOne(ctx, "save the nodes' notifications", `UPDATE clusters SET own_notifications = $2 WHERE id = $1`, lease.ClusterID, flags)
}
