package cli

import (
	"context"

	"github.com/alecthomas/kong"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

type requestsCommand struct {
	connection
	List     listRequests  `cmd:"" help:"List budget requests, newest first."`
	Show     showRequest   `cmd:"" help:"Show a request, and what became of it."`
	Create   createRequest `cmd:"" help:"Ask the admins for a larger budget."`
	Approve  decideRequest `cmd:"" help:"Raise the team's budget to what it asked for."`
	Decline  decideRequest `cmd:"" help:"Leave the team's budget as it is."`
	Withdraw decideRequest `cmd:"" help:"Take a request back."`
}

type listRequests struct {
	Team  string `predictor:"team" placeholder:"TEAM" help:"List only this team's."`
	State string `placeholder:"STATE" help:"List only those that are pending, approved, declined or withdrawn."`
}

func (c *listRequests) Run(ctx context.Context, s *session) error {
	header := row{"ID", "TEAM", "STATE", "MEMORY", "OPS/S", "REASON"}
	all, err := api.All(func(page api.PageRequest) (api.Page[api.BudgetRequest], error) {
		return s.client.ListBudgetRequests(ctx, api.BudgetRequestFilter{Team: c.Team, State: api.Decision(c.State)}, page)
	})
	return showList(s, all, err, header, func(r api.BudgetRequest) row {
		return row{r.ID, r.Team, string(r.State), askedText(r.Budget.MemoryBytes, units.ExactSize), askedText(r.Budget.OpsPerSecond, countText), r.Reason}
	})
}

type oneRequest struct {
	ID name `arg:"" help:"The request's id, as list shows it."`
}

type showRequest struct{ oneRequest }

func (c *showRequest) Run(ctx context.Context, s *session) error {
	request, err := s.client.GetBudgetRequest(ctx, string(c.ID))
	return show(s, request, err, describeRequest)
}

type createRequest struct {
	Team         string `arg:"" predictor:"team" help:"The team."`
	Memory       *size  `placeholder:"SIZE" help:"The new memory budget, not the difference."`
	OpsPerSecond *int64 `placeholder:"N" help:"The new budget of operations."`
	Reason       string `required:"" placeholder:"TEXT" help:"What it is for."`
}

func (c *createRequest) Run(ctx context.Context, s *session) error {
	budget := api.Budget{MemoryBytes: (*int64)(c.Memory), OpsPerSecond: c.OpsPerSecond}
	request, err := s.client.CreateBudgetRequest(ctx, api.NewBudgetRequest{Team: c.Team, Budget: budget, Reason: c.Reason})
	return show(s, request, err, describeRequest)
}

// decideRequest is each of the verbs that have a route of their name.
type decideRequest struct {
	oneRequest
	Note string `placeholder:"TEXT" help:"For the team to read."`
}

func (c *decideRequest) Run(ctx context.Context, s *session, parsed *kong.Context) error {
	take := map[string]func(context.Context, string, api.Verdict) (api.BudgetRequest, error){
		"approve": s.client.ApproveBudgetRequest, "decline": s.client.DeclineBudgetRequest, "withdraw": s.client.WithdrawBudgetRequest,
	}[parsed.Selected().Name]
	request, err := take(ctx, string(c.ID), api.Verdict{Note: c.Note})
	return show(s, request, err, describeRequest)
}

func askedText(asked *int64, format func(int64) string) string {
	if asked == nil {
		return ""
	}
	return format(*asked)
}

func describeRequest(r api.BudgetRequest) []table {
	facts := table{
		{"request", r.ID},
		{"team", r.Team},
		{"state", string(r.State)},
		{"reason", r.Reason},
		{"asked", timeText(r.CreatedAt) + " by " + r.RequestedBy},
	}
	if r.DecidedAt != nil {
		facts = append(facts, row{"decided", timeText(*r.DecidedAt) + " by " + r.DecidedBy}, row{"note", r.Note})
	}
	return []table{facts, {
		{"BUDGET", "ASKED", "NOW"},
		{"memory", askedText(r.Budget.MemoryBytes, units.ExactSize), units.Limit(r.TeamBudget.MemoryBytes, units.ExactSize)},
		{"ops-per-second", askedText(r.Budget.OpsPerSecond, countText), units.Limit(r.TeamBudget.OpsPerSecond, countText)},
	}}
}
