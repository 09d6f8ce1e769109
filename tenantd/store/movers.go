package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/loss"
)

// MoverLease is one tenantd's right to drive a migration. The term rises whenever
// the holder changes.
type MoverLease struct {
	Migration string
	Term      int64
}

// ClaimMigrations renews holder's leases and returns them. It also takes free migrations, the oldest first, until holder
// has an even share among the running tenantds.
func (s *Store) ClaimMigrations(ctx context.Context, holder string, duration time.Duration) ([]MoverLease, error) {
	return many(ctx, s.Reader, "claim migrations", pgx.RowToStructByPos[MoverLease], `
		WITH renewed AS (
			INSERT INTO movers VALUES ($1, now() + $2) ON CONFLICT (holder) DO UPDATE SET expires_at = excluded.expires_at
		), forgotten AS (
			DELETE FROM movers WHERE holder IN (
				SELECT holder FROM movers WHERE holder <> $1 AND expires_at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)
		), share AS (
			SELECT ceil(count(*) / (SELECT count(*) + 1.0 FROM movers WHERE holder <> $1 AND expires_at > now()))
				- count(*) FILTER (WHERE lease_holder = $1) AS wanted
			FROM migrations WHERE active
		), free AS (
			SELECT id FROM migrations WHERE active AND lease_holder <> $1 AND lease_expires_at < now()
			ORDER BY id LIMIT (SELECT greatest(wanted, 0) FROM share) FOR NO KEY UPDATE SKIP LOCKED
		)
		UPDATE migrations SET lease_holder = $1, lease_expires_at = now() + $2,
			lease_term = CASE lease_holder WHEN $1 THEN lease_term ELSE next_stamp(lease_term) END
		WHERE active AND (lease_holder = $1 OR id IN (TABLE free))
		RETURNING id, lease_term`, holder, duration)
}

// ReleaseMigrations lets other tenantds take holder's migrations at once.
func (s *Store) ReleaseMigrations(ctx context.Context, holder string) error {
	return s.exec(ctx, "release migrations", `
		WITH gone AS (DELETE FROM movers WHERE holder = $1),
			released AS (UPDATE migrations SET lease_expires_at = '-infinity' WHERE lease_holder = $1)
		SELECT pg_notify($2, '')`, holder, changedChannel)
}

// LeasedMigration returns a migration, or ErrLeaseLost if a later term has begun or the migration is no longer active. It
// locks the row, so the lease cannot pass on before the write ends.
func (tx Tx) LeasedMigration(ctx context.Context, lease MoverLease) (Migration, error) {
	m, err := one(ctx, tx.Reader, "check the mover's lease", pgx.RowToStructByPos[Migration],
		selectMigrations+`WHERE m.id = $1 AND lease_term = $2 AND active FOR NO KEY UPDATE OF m`, lease.Migration, lease.Term)
	return m, leaseError(err)
}

// Progress is how far a migration's follower has got.
type Progress struct {
	// InSync is true if the sides can be switched. Problem says why they cannot, unless waiting is all that is needed.
	InSync  bool   `json:"in_sync"`
	Problem string `json:"problem,omitempty"`
	// Percent and SecondsLeft describe the work until the follower is first in sync.
	Percent     float64 `json:"percent"`
	SecondsLeft *int64  `json:"seconds_left,omitempty"`
	// Keys estimates how many keys have to move. KeysCopied counts the keys that the scan has copied, and ChangesCopied counts
	// later copies of keys that changed.
	Keys          int64 `json:"keys"`
	KeysCopied    int64 `json:"keys_copied"`
	ChangesCopied int64 `json:"changes_copied"`
	BytesCopied   int64 `json:"bytes_copied"`
	// LagKeys counts the keys that have changed since they were copied. LagMS is the age of the oldest such change.
	LagKeys int64 `json:"lag_keys"`
	LagMS   int64 `json:"lag_ms"`
	// RateFactor is the fraction of the rate limits that the mover uses. It falls while nodes answer slowly.
	RateFactor float64 `json:"rate_factor"`
	Parity     Parity  `json:"parity"`
	// PauseMS is how long the last switch took from the fence to the commit.
	PauseMS float64 `json:"pause_ms,omitempty"`
	// SyncedAt is a time up to which the follower has every write. It is nil until the follower is first in sync, and again
	// after the follower has lost keys.
	SyncedAt *time.Time `json:"synced_at,omitempty"`
	// Lost says how the leader may have lost keys. The mover then stops changing the follower, which may have the last copy.
	Lost string `json:"spared,omitempty"`
}

// Parity is the outcome of the last comparison of both sides.
type Parity struct {
	Passed    bool       `json:"passed"`
	CheckedAt *time.Time `json:"checked_at,omitempty"`
	Compared  int64      `json:"compared"`
	Differing int64      `json:"differing"`
	// Missing counts the keys that a mirrored follower has yet to be given.
	Missing int64 `json:"missing,omitempty"`
	// Repaired counts the differing keys of all comparisons, and Keys has the latest.
	Repaired int64       `json:"repaired"`
	Keys     []usage.Key `json:"keys,omitempty"`
	// Reads counts the reads that gateways have lately compared on both sides.
	Reads usage.Mirror `json:"reads,omitzero"`
}

// RecordPrimaries stores what was seen of both sides' primaries, together with the progress that follows from it.
func (r Reader) RecordPrimaries(ctx context.Context, lease MoverLease, primaries []loss.Primary, progress Progress) error {
	return leaseError(r.execOne(ctx, "record the primaries",
		`UPDATE migrations SET primaries = coalesce($3, '[]'::jsonb), progress = $4 WHERE id = $1 AND lease_term = $2 AND active`,
		lease.Migration, lease.Term, primaries, progress))
}

// ReportProgress stores a migration's progress. Before the switch it also sets the phase to ready or dual_write, as InSync
// says, unless the migration is paused. It makes no new version of the registry.
func (s *Store) ReportProgress(ctx context.Context, lease MoverLease, progress Progress) error {
	return leaseError(s.execOne(ctx, "report progress", `
		UPDATE migrations SET progress = $3, idle_since = coalesce(idle_since, CASE WHEN $4 THEN now() END),
			phase = CASE WHEN paused OR phase NOT IN ('dual_write', 'ready') THEN phase WHEN $4 THEN 'ready' ELSE 'dual_write' END
		WHERE id = $1 AND lease_term = $2 AND active`, lease.Migration, lease.Term, progress, progress.InSync))
}
