package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// RegistryState says whether the registry is known to have every write that was made to it.
type RegistryState string

// These are the registry's states. See the package's comment for how it moves between them.
const (
	// Current means that nothing suggests lost writes.
	Current RegistryState = "current"
	// Checking means that Postgres has been restored, replaced or restarted, and gateways and nodes are being compared with
	// it.
	Checking RegistryState = "checking"
	// Unverified means that the check cannot end: no gateway has followed the registry, and too few nodes answer to rule out
	// later writes.
	Unverified RegistryState = "unverified"
	// Stale means that a gateway or a node has seen writes that the registry lacks.
	Stale RegistryState = "stale"
)

// NeedsRecovery reports whether the registry waits for an admin.
func (s RegistryState) NeedsRecovery() bool { return s == Stale || s == Unverified }

// WitnessWait is how long gateways get to reach a tenantd whose registry may be stale. It is twice the longest pause
// between a gateway's polls.
const WitnessWait = 3 * time.Second

// checkTimeout is how long Checking waits for clusters' leases to pass on, and for their nodes to be polled.
const checkTimeout = 10 * time.Second

// unverifiable is the SQL condition that no gateway has followed the registry since the check began, and that at least
// half of the nodes of shared clusters are silent. Every such node keeps the whole journal, so a few dead nodes hide
// nothing.
const unverifiable = `(NOT EXISTS (SELECT FROM gateways WHERE applied <> 0 AND NOT hung_up AND polled_at > arrived_at)
	AND (SELECT 2 * count(*) FILTER (WHERE node->>'problem' <> '') >= greatest(count(*), 1)
		FROM clusters, jsonb_path_query(observed, '$.nodes[*]') node WHERE kind <> 'external'))`

// RegistryState returns the registry's state.
func (r Reader) RegistryState(ctx context.Context) (RegistryState, error) {
	return one(ctx, r, "read the registry's standing", pgx.RowTo[RegistryState], `
		SELECT CASE
			WHEN EXISTS (SELECT FROM witnesses) OR EXISTS (SELECT FROM clusters WHERE stale) THEN 'stale'
			WHEN instance <> postgres_instance() THEN 'checking'
			WHEN arrived_at IS NULL THEN 'current'
			WHEN now() > arrived_at + $1::interval AND `+unverifiable+` THEN 'unverified'
			ELSE 'checking' END
		FROM registry`, checkTimeout)
}

// AwaitRegistryState waits until the registry is no longer Checking, and returns its state.
func (s *Store) AwaitRegistryState(ctx context.Context) (state RegistryState, err error) {
	err = s.Await(ctx, func() (bool, error) {
		if state, err = s.RegistryState(ctx); err == nil && state == Checking {
			return false, s.CheckWritable(ctx) // The check cannot end on a read-only server.
		}
		return true, err
	})
	return state, err
}

// NotShownStale reports whether gateways have had WitnessWait to show that the registry is stale, and no witness has.
// Unlike the state Current, this does not depend on any node's health.
func (r Reader) NotShownStale(ctx context.Context) (bool, error) {
	return one(ctx, r, "read the registry's standing", pgx.RowTo[bool], `
		SELECT instance = postgres_instance() AND coalesce(now() > arrived_at + $1::interval, true) AND NOT EXISTS (SELECT FROM witnesses)
		FROM registry`, WitnessWait)
}

// Verify advances the check of the registry by one step. It begins the check if Postgres is a new instance, and ends it
// once gateways and nodes have had their time and enough of them have answered.
func (s *Store) Verify(ctx context.Context) error {
	arrived, err := one(ctx, s.Reader, "check the registry's Postgres", pgx.RowTo[bool], `SELECT instance <> postgres_instance() FROM registry`)
	if err != nil {
		return err
	}
	if arrived {
		// The journal does not record that a sign-in link was used, so every link is deleted after what may be a restore.
		_, err = s.Write(ctx, func(tx Tx) error {
			return tx.exec(ctx, "start checking the registry", `
				WITH links AS (DELETE FROM sessions WHERE is_link)
				UPDATE registry SET instance = postgres_instance(), arrival_version = version, arrived_at = now()`)
		})
		return err
	}
	return s.exec(ctx, "verify the registry", `
		UPDATE registry SET arrival_version = NULL, arrived_at = NULL
		WHERE now() > arrived_at + $1::interval AND NOT `+unverifiable+`
			AND (now() > arrived_at + $2::interval OR NOT EXISTS (SELECT FROM clusters WHERE applied_version < arrival_version))
		RETURNING pg_notify($3, '')`, WitnessWait, checkTimeout, progressedChannel)
}
