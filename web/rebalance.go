package web

import (
	"encoding/json"
	"errors"
	"fmt"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
)

func (c *console) routeRebalance() {
	const page = "/rebalance"
	c.page(page, api.PlanMigrations, showPlan)
	c.action(page, api.ApplyPlan, page, confirmed(askToApply, func(v *visit) (reply, error) {
		started, err := create(v, c.service.Migrations.Apply, require(v.form, "plan", parsePlan))
		return redirect{"/migrations", fmt.Sprintf("Migrations started: %d.", len(started.Items))}, err
	}))
}

func parsePlan(text string) (plan api.Rebalance, err error) {
	if json.Unmarshal([]byte(text), &plan) != nil {
		err = errors.New("is not one that this page made")
	}
	return plan, err
}

func askToApply(v *visit) (confirmation, error) {
	plan, _ := parsePlan(v.form.text("plan")) // The dry run refuses a plan that cannot be parsed.
	q := confirmation{Title: "Even out the clusters?", Button: "Start", Consequence: "No tenant moves."}
	if len(plan.Moves) > 0 {
		q.Consequence = "Each of these migrations switches by itself once it is ready, and wipes the old copies after its soak."
	}
	for _, move := range plan.Moves {
		q.Items = append(q.Items, move.Tenant+", "+fromTo(move.From, move.To))
		if move.MemoryBytes > 0 {
			q.Title = "Move " + move.Tenant + " to fit a quota of " + units.ExactSize(move.MemoryBytes) + "?"
		}
	}
	if plan.Drain != "" {
		q.Title, q.Consequence = "Drain cluster "+plan.Drain+"?", "It takes no new tenants from now on. "+q.Consequence
	}
	return q, nil
}

func showPlan(v *visit) (reply, error) {
	asked := submission{values: v.r.URL.Query()}
	goal := api.Goal{Drain: asked.text("drain"), Tenant: asked.text("tenant")}
	if goal.Tenant != "" {
		goal.MemoryBytes = require(&asked, "memory", units.ParseSize)
	}
	var data struct {
		Plan *api.Plan
		// Request is sent back in the form, so that the plan that is applied is the one that was shown.
		Request string
	}
	page := show("rebalance", "Rebalance", &data)
	plan, err := api.Plan{}, asked.err()
	if err == nil {
		plan, err = v.service.Migrations.Plan(v.ctx, goal)
		err = blameGoal(goal, err)
	}
	if err != nil {
		page.failure = v.pageError(err)
		return page, nil
	}
	request, err := json.Marshal(api.Rebalance{Moves: plan.Moves, Drain: plan.Drain})
	data.Plan, data.Request = &plan, string(request)
	return page, err
}

// blameGoal attaches a plan's refusal to the input that set the goal.
func blameGoal(goal api.Goal, err error) error {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || goal == (api.Goal{}) {
		return err
	}
	blamed := refusal.FieldError{Field: "tenant", Message: refused.Message}
	if goal.Drain != "" {
		blamed.Field = "drain"
	} else if refused.Reason == refusal.Invalid {
		blamed = refusal.FieldError{Field: "memory", Message: "it must be from 1B to " + units.ExactSize(placement.MaxMemoryBytes)}
	}
	return &refusal.Error{Reason: refused.Reason, Message: blamed.Message, Fields: []refusal.FieldError{blamed}}
}
