package web

import (
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
)

func (c *console) routeFaults() {
	const page = "/faults"
	c.page(page, service.List, func(v *visit) (reply, error) {
		faults, err := c.service.Faults(v.ctx, v.paging())
		return show("faults", "Faults", faults), err
	})
	c.action(page, service.Create, page, confirmed(func(v *visit) question {
		return question{
			Title: "Inject this fault?", Button: "Inject",
			Consequence: "Real commands get " + v.form.text("kind") + " for " + v.form.text("duration_seconds") + ", where " + v.form.faultScope().Summary() + ".",
		}
	}, func(v *visit) (reply, error) {
		request := service.NewFault{
			Kind: snapshot.FaultKind(v.form.text("kind")), DurationSeconds: need(v.form, "duration_seconds", units.ParseSeconds),
			Percent: read(v.form, "percent", parsePercent), FaultScope: v.form.faultScope(),
		}
		if request.Kind == snapshot.FaultLatency {
			request.LatencyMS = need(v.form, "latency_ms", units.ParseMilliseconds)
		}
		_, err := create(v, c.service.CreateFault, request)
		return v.done("The rule is in force."), err
	}))
	c.action(page+"/{id}/end", service.EndFault, page, func(v *visit) (reply, error) {
		return v.done("The rule has ended."), c.service.DeleteFault(v.ctx, v.id())
	})
}

func (s *submission) faultScope() service.FaultScope {
	return service.FaultScope{Tenant: s.text("tenant"), Cluster: s.text("cluster"), Node: s.text("node"), Zone: s.text("zone"), Rack: s.text("rack"), Command: s.text("command")}
}
