package web

import (
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

func (c *console) routeRecovery() {
	const page = "/recovery"
	c.page(page, api.PlanRecovery, func(v *visit) (reply, error) {
		plan, err := c.service.Recovery.Plan(v.ctx)
		if refusedAs(err, refusal.Conflict) {
			return show("recovery", "Recovery", nil), nil
		}
		return show("recovery", "Recovery", &plan), err
	})
	c.action(page, api.Recover, page, confirmed(func(*visit) (confirmation, error) {
		return confirmation{
			Title:       "Recover the registry?",
			Consequence: "The plan is carried out, and gateways follow this registry again. A later backup is then of no use.",
			Button:      "Recover the registry",
		}, nil
	}, func(v *visit) (reply, error) {
		_, err := c.service.Recovery.Recover(v.ctx)
		return redirect{"/audit", "The registry is recovered. The audit log has what was done."}, err
	}))
}
