package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Runaway is the latest incident in which a script or a command kept a node busy for too long.
type Runaway struct {
	Tenant             snapshot.TenantID
	TenantName         string
	Cluster, Node, SHA string
	// Command is empty for a script.
	Command string
	At      time.Time
	// Age is the time since it was reported.
	Age     time.Duration
	Outcome api.RunawayOutcome
}

const runawayColumns = `tenant_id, coalesce((SELECT name FROM tenants WHERE id = tenant_id), ''),
	cluster, node, sha, command, at, now() - reported_at, outcome`

// Runaways returns a tenant's runaways, newest first.
func (r Reader) Runaways(ctx context.Context, tenant snapshot.TenantID) ([]Runaway, error) {
	return many(ctx, r, "list runaway scripts", pgx.RowToStructByPos[Runaway],
		`SELECT `+runawayColumns+` FROM runaway_scripts WHERE tenant_id = $1 ORDER BY at DESC, sha, node LIMIT $2`, tenant, MaxRunaways)
}

// PendingRunaways returns a cluster's runaways that have no outcome yet, oldest first.
func (r Reader) PendingRunaways(ctx context.Context, lease Lease) ([]Runaway, error) {
	return many(ctx, r, "list pending runaway scripts", pgx.RowToStructByPos[Runaway],
		`SELECT `+runawayColumns+` FROM runaway_scripts WHERE cluster = $1 AND outcome = 'pending' ORDER BY at`, lease.Cluster)
}

// RecordRunawayOutcome stores the outcome of a pending runaway, and reports whether it did. If the script was not found on the
// node but has been reported again since, it stays pending, because that may be a new run.
func (s *Store) RecordRunawayOutcome(ctx context.Context, r Runaway) (settled bool, err error) {
	tag, err := s.db.Exec(ctx, `
		UPDATE runaway_scripts SET outcome = $5
		WHERE (tenant_id, cluster, node, sha, outcome) = ($1, $2, $3, $4, 'pending') AND (at = $6 OR $5 IN ('failed_over', 'needs_restart'))`,
		r.Tenant, r.Cluster, r.Node, r.SHA, r.Outcome, r.At)
	return tag.RowsAffected() > 0, wrap("settle runaway script", err)
}

// SuspendScripts turns a tenant's scripts off, and says why.
func (tx Tx) SuspendScripts(ctx context.Context, tenant snapshot.TenantID, reason string) error {
	return tx.exec(ctx, "suspend scripts", `
		WITH suspended AS (
			UPDATE tenants SET policy = policy || '{"scripts": false}', scripts_suspended = $2 WHERE id = $1 RETURNING name, team_id)
		INSERT INTO audit (actor, action, subject, team_id, team, tenant, outcome, before, after)
		SELECT $3, 'tenant.suspend_scripts', 'tenant/' || s.name, team_id, teams.name, s.name, 'succeeded', '{}', json_build_object('scripts_suspended', $2::text)
		FROM suspended s JOIN teams ON teams.id = team_id`, tenant, reason, AutoActor)
}
