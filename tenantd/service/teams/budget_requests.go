package teams

import (
	"context"
	"errors"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const maxPendingRequests = 10

// RequestBudget stores a team's request for a larger budget, for an admin to decide.
func (s *Service) RequestBudget(ctx context.Context, request api.NewBudgetRequest, retry commit.Retry) (api.BudgetRequest, error) {
	if err := checkBudgetRequest(request); err != nil {
		return api.BudgetRequest{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.BudgetRequest, error) {
		team, err := access.Find(ctx, "team", request.Team, tx.Team)
		if err != nil {
			return api.BudgetRequest{}, access.BlameField(ctx, "team", err)
		}
		memory, ops := request.Budget.MemoryBytes, request.Budget.OpsPerSecond
		if raised(team.BudgetMemoryBytes, memory) == team.BudgetMemoryBytes && raised(team.BudgetOpsPerSecond, ops) == team.BudgetOpsPerSecond {
			return api.BudgetRequest{}, refusal.Conflict.FieldErrorf("budget", "team %s has that much already; ask for the new total, not the difference", team.Name)
		}
		pending, err := tx.BudgetRequestPage(ctx, store.Scope{Teams: []int64{team.ID}}, api.DecisionPending, store.Page{Limit: maxPendingRequests})
		if err != nil {
			return api.BudgetRequest{}, err
		} else if len(pending) == maxPendingRequests {
			return api.BudgetRequest{}, refusal.Conflict.Errorf("team %s has the most pending requests allowed (%d); withdraw one first", team.Name, maxPendingRequests)
		}
		filed, err := tx.InsertBudgetRequest(ctx, store.BudgetRequest{
			ID: commit.SortableID(tx), TeamID: team.ID, MemoryBytes: memory, OpsPerSecond: ops, Reason: request.Reason, RequestedBy: access.CallerOf(ctx).Name,
		})
		if err != nil {
			return api.BudgetRequest{}, err
		}
		return presentBudgetRequest(filed), audit.RecordObject(ctx, tx, filed, api.CreateBudgetRequest.Action, nil, presentBudgetRequest(filed))
	})
}

func checkBudgetRequest(request api.NewBudgetRequest) error {
	var c check.Checker
	c.Name("team", request.Team)
	c.Budget(request.Budget)
	if request.Budget == (api.Budget{}) {
		c.Fail("budget.memory_bytes", "give memory_bytes, ops_per_second or both")
	}
	c.Sentence("reason", request.Reason)
	if request.Reason == "" {
		c.Fail("reason", "must say what it is for")
	}
	return c.Err()
}

// BudgetRequest returns the budget request with an id.
func (s *Service) BudgetRequest(ctx context.Context, id string) (api.BudgetRequest, error) {
	request, err := access.FindBudgetRequest(ctx, s.Store.Reader, id)
	return presentBudgetRequest(request), err
}

// BudgetRequests returns requests, newest first. The team and the state are optional.
func (s *Service) BudgetRequests(ctx context.Context, team string, state api.Decision, page api.PageRequest) (api.Page[api.BudgetRequest], error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return api.Page[api.BudgetRequest]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.BudgetRequest, error) {
		return s.Store.BudgetRequestPage(ctx, scope, state, p)
	},
		func(r store.BudgetRequest) string { return r.ID }, presentBudgetRequest)
}

// ApproveRequest raises the team's budget to what it asked for.
func (s *Service) ApproveRequest(ctx context.Context, id string, note api.Verdict) (api.BudgetRequest, error) {
	return s.decide(ctx, id, api.ApproveBudgetRequest.Action, api.DecisionApproved, note)
}

// DeclineRequest leaves the team's budget as it is.
func (s *Service) DeclineRequest(ctx context.Context, id string, note api.Verdict) (api.BudgetRequest, error) {
	return s.decide(ctx, id, api.DeclineBudgetRequest.Action, api.DecisionDeclined, note)
}

// WithdrawRequest takes a request back.
func (s *Service) WithdrawRequest(ctx context.Context, id string, note api.Verdict) (api.BudgetRequest, error) {
	return s.decide(ctx, id, api.WithdrawBudgetRequest.Action, api.DecisionWithdrawn, note)
}

// decide approves, declines or withdraws a pending request. Repeating the decision that a request has already had changes
// nothing, and is no error.
func (s *Service) decide(ctx context.Context, id, action string, decision api.Decision, note api.Verdict) (api.BudgetRequest, error) {
	var c check.Checker
	c.Sentence("note", note.Note)
	if c.Err() != nil {
		return api.BudgetRequest{}, c.Err()
	}
	var request store.BudgetRequest
	err := s.Write(ctx, func(tx store.Tx) (err error) {
		if request, err = access.FindBudgetRequest(ctx, tx.Reader, id); err != nil {
			return err
		}
		if request.State == decision {
			return commit.ErrUnchanged
		} else if request.State != api.DecisionPending {
			return refusal.Conflict.Errorf("request %s has been %s already", id, request.State)
		}
		if decision == api.DecisionApproved {
			if _, err := changeTeam(ctx, tx, request.Team, nil, func(team *store.Team) {
				team.BudgetMemoryBytes = raised(team.BudgetMemoryBytes, request.MemoryBytes)
				team.BudgetOpsPerSecond = raised(team.BudgetOpsPerSecond, request.OpsPerSecond)
			}); err != nil {
				return err
			}
		}
		before := presentBudgetRequest(request)
		request.State, request.DecidedBy, request.Note = decision, access.CallerOf(ctx).Name, note.Note
		if request, err = tx.DecideBudgetRequest(ctx, request); err != nil {
			return err
		}
		return audit.RecordObject(ctx, tx, request, action, before, presentBudgetRequest(request))
	})
	if errors.Is(err, commit.ErrUnchanged) {
		err = nil
	}
	return presentBudgetRequest(request), err
}

// raised returns what a limit becomes when a request is approved. Approval never lowers a limit, and nil means unlimited.
func raised(limit, asked *int64) *int64 {
	if limit == nil || asked == nil || *asked <= *limit {
		return limit
	}
	return asked
}

func presentBudgetRequest(r store.BudgetRequest) api.BudgetRequest {
	return api.BudgetRequest{
		ID:               r.ID,
		NewBudgetRequest: api.NewBudgetRequest{Team: r.Team, Budget: api.Budget{MemoryBytes: r.MemoryBytes, OpsPerSecond: r.OpsPerSecond}, Reason: r.Reason},
		TeamBudget:       api.Budget{MemoryBytes: r.BudgetMemoryBytes, OpsPerSecond: r.BudgetOpsPerSecond},
		State:            r.State, RequestedBy: r.RequestedBy, CreatedAt: r.CreatedAt.UTC(), DecidedBy: r.DecidedBy,
		DecidedAt: present.UTC(r.DecidedAt), Verdict: api.Verdict{Note: r.Note},
	}
}
