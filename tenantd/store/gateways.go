package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// keepGateways is how long one that has gone silent, without hanging up, stays listed.
const keepGateways = 10 * time.Minute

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
			SELECT id FROM gateways WHERE polled_at < now() - $7::interval AND id <> $1 FOR UPDATE SKIP LOCKED))
		INSERT INTO gateways (id, poll, applied, expires_at, name, pool) VALUES ($1, $2, $3, now() + $4, $6, $8)
		ON CONFLICT (id) DO UPDATE SET poll = $2, applied = $3, expires_at = now() + $4, polled_at = now()
		RETURNING pg_notify($5, '')`, poll.Gateway, poll.ID, poll.Applied, valid, progressedChannel, poll.Name, keepGateways, poll.Pool)
}

// DropPoll forgets a gateway that hung up, unless it has polled again since.
func (s *Store) DropPoll(ctx context.Context, poll Poll) error {
	return s.exec(ctx, "forget gateway",
		`DELETE FROM gateways WHERE id = $1 AND poll = $2 RETURNING pg_notify($3, '')`,
		poll.Gateway, poll.ID, progressedChannel)
}

// GatewaysBehind counts the connected gateways that have not applied version.
func (s *Store) GatewaysBehind(ctx context.Context, version int64) (int, error) {
	return one(ctx, s.Reader, "check the gateways' progress", pgx.RowTo[int],
		`SELECT count(*) FROM gateways WHERE applied < $1 AND expires_at > now()`, version)
}

// DropGateways stops counting as connected, until they poll again, the gateways that
// have not applied version. It returns their ids.
func (s *Store) DropGateways(ctx context.Context, version int64) ([]string, error) {
	return many(ctx, s.Reader, "forget gateways", pgx.RowTo[string],
		`UPDATE gateways SET expires_at = '-infinity' WHERE applied < $1 AND expires_at > now() RETURNING id`, version)
}

// Gateway is a gateway as of its last poll.
type Gateway struct {
	ID, Name, Pool string
	Applied        int64
	PolledAt       time.Time
	Connected      bool
}

// Gateways returns those that have polled lately, by pool and name.
func (r Reader) Gateways(ctx context.Context) ([]Gateway, error) {
	return many(ctx, r, "list gateways", pgx.RowToStructByPos[Gateway],
		`SELECT id, name, pool, applied, polled_at, expires_at > now() FROM gateways WHERE polled_at > now() - $1::interval ORDER BY pool, name, id`, keepGateways)
}
