package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/api"
)

// BudgetRequest is a team's request for a larger budget.
type BudgetRequest struct {
	ID     string
	TeamID int64
	Team   string
	// These are the totals asked for. Nil leaves that limit as it is.
	MemoryBytes, OpsPerSecond *int64
	Reason                    string
	State                     api.Decision
	RequestedBy               string
	CreatedAt                 time.Time
	DecidedBy, Note           string
	DecidedAt                 *time.Time
	// These are the team's budget now.
	BudgetMemoryBytes, BudgetOpsPerSecond *int64
}

const selectBudgetRequests = `
	SELECT r.id, team_id, teams.name, memory_bytes, ops_per_second, reason, state, requested_by, r.created_at, decided_by, note, decided_at,
		budget_memory_bytes, budget_ops_per_second
	FROM budget_requests r JOIN teams ON teams.id = team_id `

// BudgetRequest returns the request with an id.
func (r Reader) BudgetRequest(ctx context.Context, id string) (BudgetRequest, error) {
	return one(ctx, r, "read budget request", pgx.RowToStructByPos[BudgetRequest], selectBudgetRequests+`WHERE r.id = $1`, id)
}

// BudgetRequestPage returns one page of requests, newest first. If state is not empty, it returns only the requests in
// that state.
func (r Reader) BudgetRequestPage(ctx context.Context, scope Scope, state api.Decision, page Page) ([]BudgetRequest, error) {
	return many(ctx, r, "list budget requests", pgx.RowToStructByPos[BudgetRequest], selectBudgetRequests+`
		WHERE ($1 = '' OR r.id < $1) AND ($3::bigint[] IS NULL OR team_id = ANY ($3)) AND $4 IN ('', state) ORDER BY r.id DESC LIMIT $2`,
		page.After, page.Limit, scope.ids(), state)
}

// InsertBudgetRequest adds a request, and returns it as stored.
func (tx Tx) InsertBudgetRequest(ctx context.Context, r BudgetRequest) (BudgetRequest, error) {
	if err := tx.exec(ctx, "add budget request",
		`INSERT INTO budget_requests (id, team_id, memory_bytes, ops_per_second, reason, requested_by) VALUES ($1, $2, $3, $4, $5, $6)`,
		r.ID, r.TeamID, r.MemoryBytes, r.OpsPerSecond, r.Reason, r.RequestedBy); err != nil {
		return BudgetRequest{}, err
	}
	return tx.BudgetRequest(ctx, r.ID)
}

// DecideBudgetRequest stores a request's State, DecidedBy and Note, and returns it as stored.
func (tx Tx) DecideBudgetRequest(ctx context.Context, r BudgetRequest) (BudgetRequest, error) {
	if err := tx.execOne(ctx, "decide budget request",
		`UPDATE budget_requests SET state = $2, decided_by = $3, note = $4, decided_at = now() WHERE id = $1`,
		r.ID, r.State, r.DecidedBy, r.Note); err != nil {
		return BudgetRequest{}, err
	}
	return tx.BudgetRequest(ctx, r.ID)
}
