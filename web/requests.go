package web

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (c *console) routeRequests() {
	c.action("/teams/{name}/requests", api.CreateBudgetRequest, "/teams/{name}", func(v *visit) (reply, error) {
		budget := api.Budget{MemoryBytes: v.form.size("budget.memory_bytes"), OpsPerSecond: v.form.count("budget.ops_per_second")}
		_, err := create(v, c.service.Teams.RequestBudget, api.NewBudgetRequest{Team: v.name(), Budget: budget, Reason: v.form.text("reason")})
		return v.done("The request is with the admins."), err
	})

	const page = "/requests"
	c.page(page, api.ListBudgetRequests, func(v *visit) (reply, error) {
		state := api.DecisionPending
		if v.query("show") == "all" {
			state = ""
		}
		requests, err := c.service.Teams.BudgetRequests(v.ctx, "", state, v.paging())
		return show("requests", "Budget requests", requests), err
	})
	decision := func(verb string, op api.Operation, decide func(context.Context, string, api.Verdict) (api.BudgetRequest, error)) {
		c.action(page+"/{id}/"+verb, op, page, func(v *visit) (reply, error) {
			request, err := decide(v.ctx, v.id(), api.Verdict{Note: v.form.text("note")})
			return v.done("The request of team %s is %s.", request.Team, request.State), err
		})
	}
	decision("approve", api.ApproveBudgetRequest, c.service.Teams.ApproveRequest)
	decision("decline", api.DeclineBudgetRequest, c.service.Teams.DeclineRequest)
	decision("withdraw", api.WithdrawBudgetRequest, c.service.Teams.WithdrawRequest)
}
