package service

import (
	"context"
	"errors"
	"time"

	"example.com/leasehold/tenantd/store"
)

const maxPendingRequests = 10

// NewBudgetRequest asks the admins for a larger budget.
type NewBudgetRequest struct {
	Team   string `json:"team"`
	Budget Budget `json:"budget" doc:"The new limits, not the difference. One that is absent stays as it is."`
	Reason string `json:"reason"`
}

// BudgetRequest is a team's wish for a larger budget, and what became of it.
type BudgetRequest struct {
	ID string `json:"id"`
	NewBudgetRequest
	TeamBudget  Budget         `json:"team_budget" doc:"What the team has now."`
	State       store.Decision `json:"state" enum:"pending,approved,declined,withdrawn"`
	RequestedBy string         `json:"requested_by"`
	CreatedAt   time.Time      `json:"created_at"`
	DecidedBy   string         `json:"decided_by,omitempty"`
	DecidedAt   *time.Time     `json:"decided_at,omitempty"`
	Verdict
}

// Verdict goes with a decision on a request.
type Verdict struct {
	Note string `json:"note,omitempty" doc:"For the team to read."`
}

func presentBudgetRequest(r store.BudgetRequest) BudgetRequest {
	return BudgetRequest{
		r.ID, NewBudgetRequest{r.Team, Budget{r.MemoryBytes, r.OpsPerSecond}, r.Reason}, Budget{r.BudgetMemoryBytes, r.BudgetOpsPerSecond},
		r.State, r.RequestedBy, r.CreatedAt.UTC(), r.DecidedBy, utc(r.DecidedAt), Verdict{r.Note},
	}
}

func (n NewBudgetRequest) check() error {
	var c checker
	c.name("team", n.Team)
	if c.budget(n.Budget); n.Budget == (Budget{}) {
		c.fail("budget.memory_bytes", "give memory_bytes, ops_per_second or both")
	}
	if c.sentence("reason", n.Reason); n.Reason == "" {
		c.fail("reason", "must say what it is for")
	}
	return c.err()
}

// raised returns a limit once a request is approved, which never lowers one.
func raised(limit, asked *int64) *int64 {
	if limit == nil || asked == nil || *asked <= *limit {
		return limit
	}
	return asked
}

// RequestBudget files a request.
func (s *Service) RequestBudget(ctx context.Context, request NewBudgetRequest) (BudgetRequest, error) {
	if err := request.check(); err != nil {
		return BudgetRequest{}, err
	}
	return create(ctx, s, func(tx store.Tx) (BudgetRequest, error) {
		team, err := find(ctx, "team", request.Team, tx.Team)
		if err != nil {
			return BudgetRequest{}, referred(ctx, "team", err)
		}
		memory, ops := request.Budget.MemoryBytes, request.Budget.OpsPerSecond
		if raised(team.BudgetMemoryBytes, memory) == team.BudgetMemoryBytes && raised(team.BudgetOpsPerSecond, ops) == team.BudgetOpsPerSecond {
			return BudgetRequest{}, refuseField(Conflict, "budget", "team %s has that much already; ask for the new total, not the difference", team.Name)
		}
		pending, err := tx.BudgetRequestPage(ctx, store.Scope{Teams: []int64{team.ID}}, store.Undecided, store.Page{Limit: maxPendingRequests})
		if err != nil {
			return BudgetRequest{}, err
		} else if len(pending) == maxPendingRequests {
			return BudgetRequest{}, refuse(Conflict, "team %s has the most pending requests allowed (%d); withdraw one first", team.Name, maxPendingRequests)
		}
		filed, err := tx.InsertBudgetRequest(ctx, store.BudgetRequest{
			ID: sortableID(tx), TeamID: team.ID, MemoryBytes: memory, OpsPerSecond: ops, Reason: request.Reason, RequestedBy: callerOf(ctx).Name,
		})
		if err != nil {
			return BudgetRequest{}, err
		}
		return presentBudgetRequest(filed), auditBudgetRequest(ctx, tx, "create", nil, filed)
	})
}

// BudgetRequest returns a request.
func (s *Service) BudgetRequest(ctx context.Context, id string) (BudgetRequest, error) {
	request, err := findBudgetRequest(ctx, s.Store.Reader, id)
	return presentBudgetRequest(request), err
}

// BudgetRequests lists requests, newest first. The team and the state are optional.
func (s *Service) BudgetRequests(ctx context.Context, team string, state store.Decision, page PageRequest) (Page[BudgetRequest], error) {
	scope, err := s.scope(ctx, team)
	if err != nil {
		return Page[BudgetRequest]{}, err
	}
	return list(page, func(p store.Page) ([]store.BudgetRequest, error) {
		return s.Store.BudgetRequestPage(ctx, scope, state, p)
	},
		func(r store.BudgetRequest) string { return r.ID }, presentBudgetRequest)
}

// ApproveRequest raises the team's budget to what it asked for.
func (s *Service) ApproveRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return s.decide(ctx, id, "approve", store.Approved, verdict)
}

// DeclineRequest leaves the team's budget as it is.
func (s *Service) DeclineRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return s.decide(ctx, id, "decline", store.Declined, verdict)
}

// WithdrawRequest takes a request back.
func (s *Service) WithdrawRequest(ctx context.Context, id string, verdict Verdict) (BudgetRequest, error) {
	return s.decide(ctx, id, "withdraw", store.Withdrawn, verdict)
}

// decide answers a repeat of the decision that a request has had with the request as it is.
func (s *Service) decide(ctx context.Context, id, action string, decision store.Decision, verdict Verdict) (BudgetRequest, error) {
	var c checker
	if c.sentence("note", verdict.Note); c.err() != nil {
		return BudgetRequest{}, c.err()
	}
	var request store.BudgetRequest
	err := s.write(ctx, func(tx store.Tx) (err error) {
		if request, err = findBudgetRequest(ctx, tx.Reader, id); err != nil {
			return err
		}
		if request.State == decision {
			return errUnchanged
		} else if request.State != store.Undecided {
			return refuse(Conflict, "request %s has been %s already", id, request.State)
		}
		if decision == store.Approved {
			if _, err := changeTeam(ctx, tx, request.Team, func(team *store.Team) {
				team.BudgetMemoryBytes, team.BudgetOpsPerSecond = raised(team.BudgetMemoryBytes, request.MemoryBytes), raised(team.BudgetOpsPerSecond, request.OpsPerSecond)
			}); err != nil {
				return err
			}
		}
		before := presentBudgetRequest(request)
		request.State, request.DecidedBy, request.Note = decision, callerOf(ctx).Name, verdict.Note
		if request, err = tx.DecideBudgetRequest(ctx, request); err != nil {
			return err
		}
		return auditBudgetRequest(ctx, tx, action, before, request)
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return presentBudgetRequest(request), err
}

func findBudgetRequest(ctx context.Context, r store.Reader, id string) (store.BudgetRequest, error) {
	return lookUp(ctx, id, r.BudgetRequest, refuse(NotFound, "there is no budget request with the id %.80q", id))
}

func auditBudgetRequest(ctx context.Context, tx store.Tx, action string, before any, after store.BudgetRequest) error {
	return auditObject(ctx, tx, after, "budget_request."+action, before, presentBudgetRequest(after))
}
