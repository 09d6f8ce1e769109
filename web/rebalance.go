package web

import (
	"encoding/json"
	"errors"
	"fmt"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
)

func (c *console) routeRebalance() {
	const page = "/rebalance"
	c.page(page, service.Administer, showPlan)
	c.action(page, service.Administer, page, confirmed(
		asking("Start these migrations?", "Each switches by itself once it is ready, and wipes the old copies after its soak.", "Start"),
		func(v *visit) (reply, error) {
			started, err := create(v, c.service.Apply, need(v.form, "plan", func(text string) (plan service.Rebalance, err error) {
				if json.Unmarshal([]byte(text), &plan) != nil {
					err = errors.New("is not one that this page made")
				}
				return plan, err
			}))
			return redirect{"/migrations", fmt.Sprintf("Migrations started: %d.", len(started.Items))}, err
		}))
}

func showPlan(v *visit) (reply, error) {
	asked := submission{values: v.r.URL.Query()}
	goal := service.Goal{Drain: asked.text("drain"), Tenant: asked.text("tenant")}
	if goal.Tenant != "" {
		goal.MemoryBytes = need(&asked, "memory", units.ParseSize)
	}
	var data struct {
		Plan *service.Plan
		// Request goes back in the form, so that what is applied is what was seen.
		Request string
	}
	page := show("rebalance", "Rebalance", &data)
	plan, err := service.Plan{}, asked.err()
	if err == nil {
		plan, err = v.service.Plan(v.ctx, goal)
	}
	if err != nil {
		page.trouble = v.trouble(err)
		return page, nil
	}
	request, err := json.Marshal(service.Rebalance{Moves: plan.Moves, Drain: plan.Drain})
	data.Plan, data.Request = &plan, string(request)
	return page, err
}
