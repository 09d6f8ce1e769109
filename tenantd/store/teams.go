package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Team owns tenants.
type Team struct {
	ID                int64
	Name, Description string
	// A nil budget is unlimited.
	BudgetMemoryBytes, BudgetOpsPerSecond *int64
	CreatedAt                             time.Time
	// Tenants counts all of the team's tenants. The two sums of their quotas leave out tenants that are being deleted.
	Tenants                   int
	MemoryBytes, OpsPerSecond int64
}

const selectTeams = `SELECT id, name, description, budget_memory_bytes, budget_ops_per_second, created_at, used.*
	FROM teams, LATERAL (
		SELECT count(*),
			coalesce(sum(memory_bytes) FILTER (WHERE state <> 'deleting'), 0)::bigint,
			coalesce(sum(ops_per_second) FILTER (WHERE state <> 'deleting'), 0)::bigint
		FROM tenants WHERE team_id = teams.id) used `

// Team returns the team with a name.
func (r Reader) Team(ctx context.Context, name string) (Team, error) {
	return one(ctx, r, "read team", pgx.RowToStructByPos[Team], selectTeams+`WHERE name = $1`, name)
}

// TeamPage returns one page of the teams, by name.
func (r Reader) TeamPage(ctx context.Context, scope Scope, page Page) ([]Team, error) {
	return many(ctx, r, "list teams", pgx.RowToStructByPos[Team],
		selectTeams+`WHERE name > $1 AND ($3::bigint[] IS NULL OR id = ANY ($3)) ORDER BY name LIMIT $2`, page.After, page.Limit, scope.ids())
}

// InsertTeam adds a team.
func (tx Tx) InsertTeam(ctx context.Context, t Team) error {
	return tx.exec(ctx, "add team",
		`INSERT INTO teams (id, name, description, budget_memory_bytes, budget_ops_per_second) VALUES ($1, $2, $3, $4, $5)`,
		tx.Version, t.Name, t.Description, t.BudgetMemoryBytes, t.BudgetOpsPerSecond)
}

// UpdateTeam stores a team's description and budget.
func (tx Tx) UpdateTeam(ctx context.Context, t Team) error {
	return tx.execOne(ctx, "update team",
		`UPDATE teams SET description = $2, budget_memory_bytes = $3, budget_ops_per_second = $4 WHERE id = $1`,
		t.ID, t.Description, t.BudgetMemoryBytes, t.BudgetOpsPerSecond)
}

// DeleteTeam removes a team that has no tenant.
func (tx Tx) DeleteTeam(ctx context.Context, id int64) error {
	return tx.execOne(ctx, "delete team", `DELETE FROM teams WHERE id = $1`, id)
}

// ScriptsLock says why a team may not turn scripts on, or returns "".
func (r Reader) ScriptsLock(ctx context.Context, team int64) (string, error) {
	return one(ctx, r, "read the team's scripts lock", pgx.RowTo[string], `
		SELECT coalesce((
			SELECT format('the scripts of the team''s tenant %s are locked: %s', name, scripts_suspended) FROM tenants
			WHERE team_id = $1 AND scripts_suspended <> '' AND state <> 'deleting' ORDER BY name LIMIT 1), scripts_lock)
		FROM teams WHERE id = $1`, team)
}

// LiftDeletedScriptsLock forgets the lock that a deleted tenant has left with its team.
func (tx Tx) LiftDeletedScriptsLock(ctx context.Context, team int64) error {
	return tx.exec(ctx, "lift the team's scripts lock", `UPDATE teams SET scripts_lock = '' WHERE id = $1`, team)
}
