package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// AutoActor stands for tenantd itself in the audit log.
const AutoActor = "auto"

// Change is what one caller did to one object.
type Change struct {
	Actor, Action, Subject string
	// TeamID and Team are those of the object's owner, or zero.
	TeamID int64
	Team   string
	// Before and After are stored as JSON. Each is nil where the object did not exist.
	Before, After any
}

// AuditEntry is a Change as it was stored.
type AuditEntry struct {
	ID                           int64
	At                           time.Time
	Actor, Action, Subject, Team string
	Before, After                map[string]any
}

// Audit records a change, if and only if the write commits.
func (tx Tx) Audit(ctx context.Context, c Change) error {
	return tx.exec(ctx, "add audit entry",
		`INSERT INTO audit (actor, action, subject, team_id, team, before, after) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		c.Actor, c.Action, c.Subject, c.TeamID, c.Team, c.Before, c.After)
}

// auditMove tells a team, which sees no migration, that its tenant is about to be elsewhere.
func (tx Tx) auditMove(ctx context.Context, id snapshot.TenantID, to Layout) error {
	type place struct {
		Mode     snapshot.Mode `json:"mode"`
		Clusters []string      `json:"clusters"`
	}
	t, err := tx.TenantByID(ctx, id)
	if err != nil || slices.Equal(t.Partitions, to.Partitions) {
		return err
	}
	return tx.Audit(ctx, Change{
		Actor: AutoActor, Action: "tenant.move", Subject: "tenant/" + t.Name, TeamID: t.TeamID, Team: t.Team,
		Before: place{t.Mode, t.Clusters()}, After: place{to.Mode, to.Partitions.Clusters()},
	})
}

// AuditPage returns up to limit entries whose id is below before, newest first.
func (r Reader) AuditPage(ctx context.Context, scope Scope, before int64, limit int) ([]AuditEntry, error) {
	const (
		entries = `SELECT id, at, actor, action, subject, team, before, after FROM audit WHERE id < $1 `
		newest  = `ORDER BY id DESC LIMIT $2`
	)
	// Two statements, so that each is planned for its own index.
	if scope.All {
		return many(ctx, r, "list audit entries", pgx.RowToStructByPos[AuditEntry], entries+newest, before, limit)
	}
	return many(ctx, r, "list audit entries", pgx.RowToStructByPos[AuditEntry],
		`SELECT own.* FROM unnest($3::bigint[]) AS asked, LATERAL (`+entries+`AND team_id = asked `+newest+`) own `+newest, before, limit, scope.ids())
}
