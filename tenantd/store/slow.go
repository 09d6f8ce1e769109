package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// SlowCommand is an entry of a node's command log. Of the command's arguments it keeps only the first key.
type SlowCommand struct {
	// Entry is the node's number for it.
	Entry        int64             `json:"entry"`
	Tenant       snapshot.TenantID `json:"tenant_id"`
	At           time.Time         `json:"at"`
	Microseconds int64             `json:"microseconds"`
	Command      string            `json:"command"`
	// Key is its first key, and nil if it has none.
	Key    []byte `json:"key"`
	KeyCut bool   `json:"key_cut"`
}

const newestSlowFirst = ` ORDER BY at DESC, entry DESC, run_id `

// RecordSlowCommands stores entries from one run of a node. It ignores those of tenants that are not on the cluster.
// Passing an entry again changes nothing: either it is still stored, or it is pruned again for the same reason as before.
func (s *Store) RecordSlowCommands(ctx context.Context, lease Lease, runID string, commands []SlowCommand) error {
	tenants, err := many(ctx, s.Reader, "record slow commands", pgx.RowTo[int64], `
		WITH added AS (
			INSERT INTO slow_commands (run_id, entry, tenant_id, at, microseconds, command, key, key_cut)
			SELECT $2, entry, tenant_id, at, microseconds, command, decode(key, 'base64'), key_cut
			FROM jsonb_to_recordset($3) AS c (entry bigint, tenant_id bigint, at timestamptz, microseconds bigint, command text, key text, key_cut boolean)
				JOIN databases USING (tenant_id)
			WHERE cluster_id = $1 AND at > now() - $4::interval ORDER BY entry
			ON CONFLICT DO NOTHING RETURNING tenant_id)
		SELECT DISTINCT tenant_id FROM added`, lease.ClusterID, runID, commands, keepSlowCommands)
	if err != nil || len(tenants) == 0 {
		return err
	}
	return s.prune(ctx, "slow_commands", `(run_id, entry) IN (
		SELECT run_id, entry FROM unnest($1::bigint[]) AS tenant,
			LATERAL (SELECT run_id, entry FROM slow_commands WHERE tenant_id = tenant`+newestSlowFirst+`OFFSET $2) surplus)`,
		tenants, MaxSlowCommands)
}

// SlowCommands returns a tenant's slow commands, newest first.
func (r Reader) SlowCommands(ctx context.Context, tenant snapshot.TenantID) ([]SlowCommand, error) {
	return many(ctx, r, "list slow commands", pgx.RowToStructByPos[SlowCommand], `
		SELECT entry, tenant_id, at, microseconds, command, key, key_cut FROM slow_commands
		WHERE tenant_id = $1`+newestSlowFirst+`LIMIT $2`, tenant, MaxSlowCommands)
}
