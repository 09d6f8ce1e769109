package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func (s *server) routeTeams() {
	route(s, "POST /v1/teams", "Create team", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewTeam]) (*body[service.Team], error) {
			return answer(s.Service.CreateTeam(ctx, in.Body))
		})
	route(s, "GET /v1/teams", "List teams", http.StatusOK, service.List,
		func(ctx context.Context, in *Paged) (*body[service.Page[service.Team]], error) {
			return answer(s.Service.Teams(ctx, service.PageRequest(*in)))
		})
	route(s, "GET /v1/teams/{name}", "Get team", http.StatusOK, service.SeeTeam,
		func(ctx context.Context, in *Named) (*body[service.Team], error) {
			return answer(s.Service.Team(ctx, in.Name))
		})
	route(s, "PATCH /v1/teams/{name}", "Update team", http.StatusOK, service.AdministerTeam,
		func(ctx context.Context, in *namedBody[service.TeamPatch]) (*body[service.Team], error) {
			return answer(s.Service.UpdateTeam(ctx, in.Name, in.Body))
		}).guarded().says("A budget cannot go below what is reserved.")
	route(s, "DELETE /v1/teams/{name}", "Delete team", http.StatusNoContent, service.AdministerTeam,
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return nil, s.Service.DeleteTeam(ctx, in.Name)
		}).guarded().says("It must have no tenant.")
}

func (s *server) routeBudgetRequests() {
	type listRequest struct {
		Paged
		Team  string         `query:"team" doc:"List only this team's."`
		State store.Decision `query:"state" enum:"pending,approved,declined,withdrawn"`
	}
	route(s, "POST /v1/budget-requests", "Create budget request", http.StatusCreated, service.Create,
		func(ctx context.Context, in *body[service.NewBudgetRequest]) (*body[service.BudgetRequest], error) {
			return answer(s.Service.RequestBudget(ctx, in.Body))
		})
	route(s, "GET /v1/budget-requests", "List budget requests", http.StatusOK, service.List,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.BudgetRequest]], error) {
			return answer(s.Service.BudgetRequests(ctx, in.Team, in.State, service.PageRequest(in.Paged)))
		}).says("Newest first.")
	route(s, "GET /v1/budget-requests/{id}", "Get budget request", http.StatusOK, service.SeeRequest,
		func(ctx context.Context, in *Identified) (*body[service.BudgetRequest], error) {
			return answer(s.Service.BudgetRequest(ctx, in.ID))
		})
	route(s, "POST /v1/budget-requests/{id}/approve", "Approve budget request", http.StatusOK, service.AdministerRequest,
		func(ctx context.Context, in *identifiedBody[*service.Verdict]) (*body[service.BudgetRequest], error) {
			return answer(s.Service.ApproveRequest(ctx, in.ID, orZero(in.Body)))
		}).says("It raises the team's budget, and never lowers it.")
	route(s, "POST /v1/budget-requests/{id}/decline", "Decline budget request", http.StatusOK, service.AdministerRequest,
		func(ctx context.Context, in *identifiedBody[*service.Verdict]) (*body[service.BudgetRequest], error) {
			return answer(s.Service.DeclineRequest(ctx, in.ID, orZero(in.Body)))
		})
	route(s, "POST /v1/budget-requests/{id}/withdraw", "Withdraw budget request", http.StatusOK, service.WithdrawRequest,
		func(ctx context.Context, in *identifiedBody[*service.Verdict]) (*body[service.BudgetRequest], error) {
			return answer(s.Service.WithdrawRequest(ctx, in.ID, orZero(in.Body)))
		})
}
