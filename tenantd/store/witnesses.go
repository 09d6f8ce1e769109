package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Standing says whether the registry can be acted on.
type Standing string

// The standings. A registry that tenantd finds in a Postgres that has been restored, replaced
// or restarted is Checking, and becomes Current once gateways and nodes have had their say.
const (
	Current  Standing = "current"
	Checking Standing = "checking"
	// Unverified is Checking that cannot end: no gateway has followed the registry, and too
	// few nodes answer to rule out later writes.
	Unverified Standing = "unverified"
	// Stale means that a gateway or a node has seen writes that the registry lacks.
	Stale Standing = "stale"
)

// NeedsRecovery reports whether the registry waits for an admin.
func (s Standing) NeedsRecovery() bool { return s == Stale || s == Unverified }

// WitnessWait is how long gateways get to reach a tenantd whose registry may be stale. It is
// twice the longest that one rests between two polls.
const WitnessWait = 3 * time.Second

// checkTimeout is how long Checking waits for clusters' leases to pass on, and for their nodes to be tried.
const checkTimeout = 10 * time.Second

// unverifiable is true while no gateway has followed the registry since its arrival, and at least half of
// the nodes that keep its journal are silent. Each keeps all of it, so a few that are dead hide nothing.
const unverifiable = `(NOT EXISTS (SELECT FROM gateways WHERE applied <> 0 AND NOT hung_up AND polled_at > arrived_at)
	AND (SELECT 2 * count(*) FILTER (WHERE node->>'problem' <> '') >= greatest(count(*), 1)
		FROM clusters, jsonb_path_query(observed, '$.nodes[*]') node WHERE kind <> 'external'))`

// Standing returns the registry's.
func (r Reader) Standing(ctx context.Context) (Standing, error) {
	return one(ctx, r, "read the registry's standing", pgx.RowTo[Standing], `
		SELECT CASE
			WHEN EXISTS (SELECT FROM witnesses) OR EXISTS (SELECT FROM clusters WHERE stale) THEN 'stale'
			WHEN instance <> postgres_instance() THEN 'checking'
			WHEN arrived_at IS NULL THEN 'current'
			WHEN now() > arrived_at + $1::interval AND `+unverifiable+` THEN 'unverified'
			ELSE 'checking' END
		FROM registry`, checkTimeout)
}

// Unchallenged reports whether gateways have had time to show the registry Stale, and nothing has.
// Unlike Current, it does not depend on any node's health.
func (r Reader) Unchallenged(ctx context.Context) (bool, error) {
	return one(ctx, r, "read the registry's standing", pgx.RowTo[bool], `
		SELECT instance = postgres_instance() AND coalesce(now() > arrived_at + $1::interval, true) AND NOT EXISTS (SELECT FROM witnesses)
		FROM registry`, WitnessWait)
}

// AwaitStanding returns the registry's standing once that is not Checking.
func (s *Store) AwaitStanding(ctx context.Context) (state Standing, err error) {
	err = s.Await(ctx, func() (bool, error) {
		if state, err = s.Standing(ctx); err == nil && state == Checking {
			return false, s.CheckWritable(ctx) // the check cannot end on a read-only server
		}
		return true, err
	})
	return state, err
}

// Verify takes a registry that is Checking or Unverified towards Current.
func (s *Store) Verify(ctx context.Context) error {
	arrived, err := one(ctx, s.Reader, "check the registry's Postgres", pgx.RowTo[bool], `SELECT instance <> postgres_instance() FROM registry`)
	if err != nil {
		return err
	}
	if arrived {
		// Nothing records that a link has been used, so none survives what may be a restore.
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

// Witness is what a gateway or a node has kept of writes that the registry lacks.
type Witness struct {
	// Source is "pool NAME" for a gateway, and "cluster NAME" for a node.
	Source  string
	Mark    int64
	Journal string
	// Tenants are those of a gateway's snapshot, without backend passwords.
	Tenants    []snapshot.Tenant
	RecordedAt time.Time
}

// Witnesses returns those that no recovery has dealt with, the newest first.
func (r Reader) Witnesses(ctx context.Context) ([]Witness, error) {
	return many(ctx, r, "list witnesses", pgx.RowToStructByPos[Witness],
		`SELECT source, mark, journal, tenants, recorded_at FROM witnesses ORDER BY mark DESC, source`)
}

// HasWitness reports whether a source's word on a mark is recorded.
func (r Reader) HasWitness(ctx context.Context, source string, mark int64) (bool, error) {
	return one(ctx, r, "look for a witness", pgx.RowTo[bool], `SELECT EXISTS (SELECT FROM witnesses WHERE source = $1 AND mark = $2)`, source, mark)
}

// AddWitness makes the registry and every cluster Stale, unless a recovery has accounted for the
// mark meanwhile. The first ends all sessions, since any of them may have been ended before.
func (s *Store) AddWitness(ctx context.Context, w Witness) error {
	if recorded, err := s.HasWitness(ctx, w.Source, w.Mark); recorded || err != nil {
		return err
	}
	_, err := s.Write(ctx, func(tx Tx) error {
		return tx.exec(ctx, "record that the registry is stale", `
			WITH added AS (
				INSERT INTO witnesses (source, mark, journal, tenants)
				SELECT $1, $2, $3, coalesce($4::jsonb, '[]') FROM registry WHERE $2 > recovered_mark ON CONFLICT DO NOTHING RETURNING mark
			), ended AS (
				DELETE FROM sessions WHERE EXISTS (TABLE added) AND NOT EXISTS (TABLE witnesses)
			)
			UPDATE clusters SET stale = true, `+endTerm+` WHERE NOT stale AND EXISTS (TABLE added)`, w.Source, w.Mark, w.Journal, w.Tenants)
	})
	return err
}

// Recover makes the registry Current, with the lost versions up to a mark accounted for. Every
// cluster gets a new mark, and its lease ends.
func (tx Tx) Recover(ctx context.Context, upTo int64) error {
	return tx.exec(ctx, "recover the registry", `
		WITH heard AS (DELETE FROM witnesses),
			marked AS (INSERT INTO marks SELECT $2, id FROM clusters ON CONFLICT DO NOTHING),
			released AS (UPDATE clusters SET stale = false, `+endTerm+`)
		UPDATE registry SET recovered_mark = greatest(recovered_mark, $1),
			instance = postgres_instance(), arrival_version = NULL, arrived_at = NULL`, upTo, tx.Version)
}

// Entry is a token, a member, a fault rule, a cluster or a team: a row that gateways have no full copy of.
type JournaledObject struct {
	Kind, ID string
	// Name is what people know it by, and Team its team, or empty.
	Name, Team string
	TeamID     int64
}

// Subject changes when the entry is removed or changed.
func (e JournaledObject) Subject() Subject { return Subject(e.Kind + "/" + e.ID) }

// JournaledObjects returns all that have not expired.
func (r Reader) JournaledObjects(ctx context.Context) ([]JournaledObject, error) {
	return many(ctx, r, "list tokens, members, faults, clusters and teams", pgx.RowToStructByPos[JournaledObject], `
		SELECT e.kind, e.id, e.name, coalesce(teams.name, ''), coalesce(team_id, 0) FROM (
			SELECT 'token' AS kind, id, name, team_id FROM tokens WHERE`+unexpired+`
			UNION ALL SELECT 'member', id, email || group_name, team_id FROM members
			UNION ALL SELECT 'fault', id, kind, NULL FROM faults WHERE`+unexpired+`
			UNION ALL SELECT 'cluster', id::text, name, NULL FROM clusters
			UNION ALL SELECT 'team', id::text, name, id FROM teams
		) e LEFT JOIN teams ON teams.id = team_id ORDER BY 1, 4, 3, 2`)
}

// AdoptCredential gives a tenant a credential as a gateway has it.
func (tx Tx) AdoptCredential(ctx context.Context, tenant snapshot.TenantID, c snapshot.Credential) error {
	var expires *time.Time
	if !c.ExpiresAt.IsZero() {
		expires = &c.ExpiresAt
	}
	return tx.exec(ctx, "adopt credential", `
		INSERT INTO credentials (id, tenant_id, secret_hash, read_only, expires_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET expires_at = $5`, c.ID, tenant, c.SecretHash, c.ReadOnly, expires)
}

// ReplaceKeyLimits gives a tenant some key limits, and no others.
func (tx Tx) ReplaceKeyLimits(ctx context.Context, tenant snapshot.TenantID, limits []snapshot.KeyLimit) error {
	err := tx.exec(ctx, "clear key limits", `DELETE FROM key_limits WHERE tenant_id = $1`, tenant)
	for i := 0; i < len(limits) && err == nil; i++ {
		err = tx.PutKeyLimit(ctx, KeyLimit{tenant, limits[i]})
	}
	return err
}
