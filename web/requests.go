package web

import (
	"context"

	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func (c *console) routeRequests() {
	c.action("/teams/{name}/requests", service.Create, "/teams/{name}", func(v *visit) (reply, error) {
		budget := service.Budget{MemoryBytes: v.form.size("budget.memory_bytes"), OpsPerSecond: v.form.count("budget.ops_per_second")}
		_, err := create(v, c.service.RequestBudget, service.NewBudgetRequest{Team: v.name(), Budget: budget, Reason: v.form.text("reason")})
		return v.done("The request is with the admins."), err
	})

	const page = "/requests"
	c.page(page, service.List, func(v *visit) (reply, error) {
		state := store.Undecided
		if v.query("show") == "all" {
			state = ""
		}
		requests, err := c.service.BudgetRequests(v.ctx, "", state, v.paging())
		return show("requests", "Budget requests", requests), err
	})
	decision := func(verb string, needs service.Permission, decide func(context.Context, string, service.Verdict) (service.BudgetRequest, error)) {
		c.action(page+"/{id}/"+verb, needs, page, func(v *visit) (reply, error) {
			request, err := change(v, decide, service.Verdict{Note: v.form.text("note")})
			return v.done("The request of team %s is %s.", request.Team, request.State), err
		})
	}
	decision("approve", service.AdministerRequest, c.service.ApproveRequest)
	decision("decline", service.AdministerRequest, c.service.DeclineRequest)
	decision("withdraw", service.WithdrawRequest, c.service.WithdrawRequest)
}
