package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeTeams() {
	route(s, api.CreateTeam, func(ctx context.Context, in *body[api.NewTeam]) (api.Team, error) {
		return s.Service.Teams.Create(ctx, in.Body, in.retry)
	})
	route(s, api.ListTeams, func(ctx context.Context, in *api.PageRequest) (api.Page[api.Team], error) {
		return s.Service.Teams.List(ctx, *in)
	})
	route(s, api.GetTeam, func(ctx context.Context, in *Named) (api.Team, error) {
		return s.Service.Teams.Get(ctx, in.Name)
	})
	route(s, api.UpdateTeam, func(ctx context.Context, in *namedBody[api.TeamPatch]) (api.Team, error) {
		return s.Service.Teams.Update(ctx, in.Name, in.Body, in.revisions)
	})
	routeWithoutAnswer(s, api.DeleteTeam, func(ctx context.Context, in *Named) error {
		return s.Service.Teams.Delete(ctx, in.Name, in.revisions)
	})
}

func (s *server) routeBudgetRequests() {
	route(s, api.CreateBudgetRequest, func(ctx context.Context, in *body[api.NewBudgetRequest]) (api.BudgetRequest, error) {
		return s.Service.Teams.RequestBudget(ctx, in.Body, in.retry)
	})
	type listBudgetRequests struct {
		api.PageRequest
		api.BudgetRequestFilter
	}
	route(s, api.ListBudgetRequests, func(ctx context.Context, in *listBudgetRequests) (api.Page[api.BudgetRequest], error) {
		return s.Service.Teams.BudgetRequests(ctx, in.Team, in.State, in.PageRequest)
	})
	route(s, api.GetBudgetRequest, func(ctx context.Context, in *Identified) (api.BudgetRequest, error) {
		return s.Service.Teams.BudgetRequest(ctx, in.ID)
	})
	route(s, api.ApproveBudgetRequest, func(ctx context.Context, in *identifiedBody[*api.Verdict]) (api.BudgetRequest, error) {
		return s.Service.Teams.ApproveRequest(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.DeclineBudgetRequest, func(ctx context.Context, in *identifiedBody[*api.Verdict]) (api.BudgetRequest, error) {
		return s.Service.Teams.DeclineRequest(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.WithdrawBudgetRequest, func(ctx context.Context, in *identifiedBody[*api.Verdict]) (api.BudgetRequest, error) {
		return s.Service.Teams.WithdrawRequest(ctx, in.ID, orZero(in.Body))
	})
}
