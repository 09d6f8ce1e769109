package api

import (
	"context"
	"net/http"
	"time"
)

// NewBudgetRequest asks the admins for a larger budget.
type NewBudgetRequest struct {
	Team   string `json:"team"`
	Budget Budget `json:"budget" doc:"The new limits, not the difference. One that is absent stays as it is."`
	Reason string `json:"reason"`
}

// BudgetRequest is a team's request for a larger budget, and what became of it.
type BudgetRequest struct {
	ID string `json:"id"`
	NewBudgetRequest
	TeamBudget  Budget     `json:"team_budget" doc:"What the team has now."`
	State       Decision   `json:"state" enum:"pending,approved,declined,withdrawn"`
	RequestedBy string     `json:"requested_by"`
	CreatedAt   time.Time  `json:"created_at"`
	DecidedBy   string     `json:"decided_by,omitempty"`
	DecidedAt   *time.Time `json:"decided_at,omitempty"`
	Verdict
}

// Verdict goes with a decision on a request.
type Verdict struct {
	Note string `json:"note,omitempty" doc:"For the team to read."`
}

// Decision is what has become of a budget request.
type Decision string

// These are the decisions. Only a pending request can change.
const (
	DecisionPending   Decision = "pending"
	DecisionApproved  Decision = "approved"
	DecisionDeclined  Decision = "declined"
	DecisionWithdrawn Decision = "withdrawn"
)

// BudgetRequestFilter narrows a list of budget requests.
type BudgetRequestFilter struct {
	Team  string   `query:"team" doc:"List only this team's."`
	State Decision `query:"state" enum:"pending,approved,declined,withdrawn"`
}

// These operations have a method of the same name on Client.
var (
	CreateBudgetRequest = Operation{
		Route: "POST /v1/budget-requests", Summary: "Create budget request", Status: http.StatusCreated, Role: RoleMember,
		Action: "budget_request.create",
	}
	ListBudgetRequests = Operation{
		Route: "GET /v1/budget-requests", Summary: "List budget requests", Status: http.StatusOK, Role: RoleViewer,
		Description: "The newest come first.",
	}
	GetBudgetRequest = Operation{
		Route: "GET /v1/budget-requests/{id}", Summary: "Get budget request", Status: http.StatusOK, Role: RoleViewer,
	}
	ApproveBudgetRequest = Operation{
		Route: "POST /v1/budget-requests/{id}/approve", Summary: "Approve budget request", Status: http.StatusOK, Role: RoleAdmin,
		Action:      "budget_request.approve",
		Description: "It raises the team's budget, and never lowers it.",
	}
	DeclineBudgetRequest = Operation{
		Route: "POST /v1/budget-requests/{id}/decline", Summary: "Decline budget request", Status: http.StatusOK, Role: RoleAdmin,
		Action: "budget_request.decline",
	}
	WithdrawBudgetRequest = Operation{
		Route: "POST /v1/budget-requests/{id}/withdraw", Summary: "Withdraw budget request", Status: http.StatusOK, Role: RoleMember,
		Action: "budget_request.withdraw",
	}
)

// CreateBudgetRequest asks the admins for a larger budget.
func (c Client) CreateBudgetRequest(ctx context.Context, request NewBudgetRequest) (BudgetRequest, error) {
	return call[BudgetRequest](ctx, c, CreateBudgetRequest.at(), request)
}

// ListBudgetRequests lists requests, newest first.
func (c Client) ListBudgetRequests(ctx context.Context, filter BudgetRequestFilter, page PageRequest) (Page[BudgetRequest], error) {
	return call[Page[BudgetRequest]](ctx, c, ListBudgetRequests.at().with(filter, page), nil)
}

// GetBudgetRequest returns a request.
func (c Client) GetBudgetRequest(ctx context.Context, id string) (BudgetRequest, error) {
	return call[BudgetRequest](ctx, c, GetBudgetRequest.at(id), nil)
}

// ApproveBudgetRequest raises a team's budget to what it asked for.
func (c Client) ApproveBudgetRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return call[BudgetRequest](ctx, c, ApproveBudgetRequest.at(id), verdict)
}

// DeclineBudgetRequest closes a request, and leaves the team's budget as it is.
func (c Client) DeclineBudgetRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return call[BudgetRequest](ctx, c, DeclineBudgetRequest.at(id), verdict)
}

// WithdrawBudgetRequest takes a request back.
func (c Client) WithdrawBudgetRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return call[BudgetRequest](ctx, c, WithdrawBudgetRequest.at(id), verdict)
}
