package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	// KeepGateways is how long a gateway that has died stays listed. The table is unlogged, so a crash of Postgres ends that
	// sooner.
	KeepGateways = 24 * time.Hour

	// heardLately is the SQL condition that a gateway is alive. It allows for one lost heartbeat. A gateway that has sent none
	// counts while its poll is open.
	heardLately = `coalesce(heard_at > now() - interval '5 s', expires_at > now())`
	// gatewayStatus is the SQL for an api.GatewayStatus, or 'stopped' for a gateway that has finished draining.
	gatewayStatus = `CASE
		WHEN draining THEN CASE WHEN hung_up OR NOT ` + heardLately + ` THEN 'stopped' ELSE 'draining' END
		WHEN ` + heardLately + ` THEN 'serving'
		WHEN hung_up OR greatest(heard_at, polled_at) < now() - interval '1 minute' THEN 'lost'
		ELSE 'silent' END`
)

// Poll is one request by a gateway for the next snapshot.
type Poll struct {
	ID                  string
	Gateway, Name, Pool string
	Applied             int64
}

// RecordPoll notes that a gateway serves a version, and counts it as
// connected for the given time.
func (s *Store) RecordPoll(ctx context.Context, poll Poll, valid time.Duration) error {
	return s.exec(ctx, "record gateway", `
		WITH expired AS (DELETE FROM gateways WHERE id IN (
			SELECT id FROM gateways WHERE greatest(heard_at, polled_at) < now() - $7::interval AND id <> $1 FOR UPDATE SKIP LOCKED))
		INSERT INTO gateways (id, poll, applied, expires_at, name, pool) VALUES ($1, $2, $3, now() + $4, $6, $8)
		ON CONFLICT (id) DO UPDATE SET poll = $2, applied = $3, expires_at = now() + $4, polled_at = now(), hung_up = false
		RETURNING pg_notify($5, '')`, poll.Gateway, poll.ID, poll.Applied, valid, progressedChannel, poll.Name, KeepGateways, poll.Pool)
}

// DropPoll records that a gateway hung up, unless it has polled again since. A gateway that never sent a heartbeat is
// removed from the list, since it was not known to serve.
func (s *Store) DropPoll(ctx context.Context, poll Poll) error {
	return s.exec(ctx, "note that a gateway hung up", `
		WITH forgotten AS (DELETE FROM gateways WHERE id = $1 AND poll = $2 AND heard_at IS NULL),
			kept AS (UPDATE gateways SET hung_up = true, expires_at = '-infinity' WHERE id = $1 AND poll = $2 AND heard_at IS NOT NULL)
		SELECT pg_notify($3, '')`, poll.Gateway, poll.ID, progressedChannel)
}

// RecordHeartbeat records that a gateway is alive. A dead gateway of the same name and pool is removed, since this one is
// its restart.
func (s *Store) RecordHeartbeat(ctx context.Context, h snapshot.Heartbeat) error {
	return s.exec(ctx, "record heartbeat", `
		WITH restarted AS (
			DELETE FROM gateways WHERE id IN (
				SELECT id FROM gateways WHERE name = $2 AND pool = $3 AND id <> $1 AND (hung_up OR NOT `+heardLately+`) FOR UPDATE SKIP LOCKED)
			RETURNING joined_at)
		INSERT INTO gateways AS old (id, name, pool, poll, applied, expires_at, joined_at, heard_at, draining, heartbeat)
		SELECT $1, $2, $3, '', 0, '-infinity', least(min(joined_at), now()), now(), $4, $5 FROM restarted
		ON CONFLICT (id) DO UPDATE
		SET joined_at = least(old.joined_at, excluded.joined_at), heard_at = now(), draining = old.draining OR $4, heartbeat = $5`,
		h.Gateway, h.Name, h.Pool, h.Draining, h.Obstacles)
}

// GatewaysBehind counts the connected gateways that have not applied version.
func (s *Store) GatewaysBehind(ctx context.Context, version int64) (int, error) {
	return one(ctx, s.Reader, "check the gateways' progress", pgx.RowTo[int],
		`SELECT count(*) FROM gateways WHERE applied < $1 AND expires_at > now()`, version)
}

// DropGateways stops counting the gateways that have not applied version as connected, until they poll again. It returns
// their ids.
func (s *Store) DropGateways(ctx context.Context, version int64) ([]string, error) {
	return many(ctx, s.Reader, "forget gateways", pgx.RowTo[string],
		`UPDATE gateways SET expires_at = '-infinity' WHERE applied < $1 AND expires_at > now() RETURNING id`, version)
}

// Gateway is a gateway as it was last heard of.
type Gateway struct {
	ID, Name, Pool string
	Status         api.GatewayStatus
	Applied        int64
	// HeardAt is the time of the gateway's last poll or heartbeat.
	JoinedAt, PolledAt, HeardAt time.Time
	// Connected is true while the gateway is alive and polls for snapshots.
	Connected bool
	Obstacles snapshot.Obstacles
}

const selectGateways = `
	SELECT * FROM (
		SELECT id, name, pool, ` + gatewayStatus + ` AS status, applied, joined_at, polled_at, greatest(heard_at, polled_at) AS heard_at,
			expires_at > now() AND ` + heardLately + ` AS connected, heartbeat
		FROM gateways) listed
	WHERE status <> 'stopped' AND heard_at > now() - $1::interval `

// Gateways returns the gateways that are running or have died within KeepGateways, by pool and name.
func (r Reader) Gateways(ctx context.Context) ([]Gateway, error) {
	return many(ctx, r, "list gateways", pgx.RowToStructByPos[Gateway], selectGateways+`ORDER BY pool, name, id`, KeepGateways)
}

// Gateway returns the listed gateway with an id.
func (r Reader) Gateway(ctx context.Context, id string) (Gateway, error) {
	return one(ctx, r, "read gateway", pgx.RowToStructByPos[Gateway], selectGateways+`AND id = $2`, KeepGateways, id)
}

// ForgetGateway takes a gateway off the list, until it is heard from again.
func (tx Tx) ForgetGateway(ctx context.Context, id string) error {
	return tx.exec(ctx, "forget gateway", `DELETE FROM gateways WHERE id = $1`, id)
}
