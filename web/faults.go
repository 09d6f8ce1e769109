package web

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeFaults() {
	const page = "/faults"
	c.page(page, api.ListFaults, func(v *visit) (reply, error) {
		fieldErrors, err := c.service.Faults.List(v.ctx, v.paging())
		return show("faults", "Faults", fieldErrors), err
	})
	c.action(page, api.CreateFault, page, confirmed(askToInject, func(v *visit) (reply, error) {
		request := api.NewFault{
			Kind: snapshot.FaultKind(v.form.text("kind")), DurationSeconds: require(v.form, "duration_seconds", units.ParseSeconds),
			Percent: read(v.form, "percent", parsePercent), FaultScope: v.form.faultScope(),
		}
		if request.Kind == snapshot.FaultLatency {
			request.LatencyMS = require(v.form, "latency_ms", units.ParseMilliseconds)
		}
		if _, err := create(v, c.service.Faults.Create, request); err != nil {
			return nil, err
		}
		// If the rule names no tenant, or its tenant has just been deleted, a gateway of any pool may apply it.
		if tenant, err := c.service.Tenants.Get(v.ctx, request.Tenant); err == nil {
			return v.saved("The rule is saved", v.obstacle(tenant)), nil
		}
		return v.saved("The rule is saved", v.lacksGateway(func(api.Pool) bool { return true })), nil
	}))
	c.action(page+"/{id}/end", api.DeleteFault, page, func(v *visit) (reply, error) {
		return v.done("The rule has ended."), c.service.Faults.Delete(v.ctx, v.id())
	})
}

func askToInject(v *visit) (confirmation, error) {
	harm := "an " + v.form.text("kind")
	if v.form.text("kind") == string(snapshot.FaultLatency) {
		harm = "a delay of " + v.form.text("latency_ms")
	}
	share := strings.TrimSpace(strings.TrimSuffix(cmp.Or(v.form.text("percent"), "100"), "%"))
	return confirmation{
		Title: "Inject a fault where " + legible(v.form.faultScope().Summary()) + "?", Button: "Inject",
		Consequence: fmt.Sprintf("For %s, %s%% of the real commands that match get %s.", v.form.text("duration_seconds"), share, harm),
	}, nil
}

func (s *submission) faultScope() api.FaultScope {
	return api.FaultScope{
		Tenant: s.text("tenant"), Cluster: s.text("cluster"), Node: s.text("node"), Zone: s.text("zone"), Rack: s.text("rack"), Command: s.text("command"),
	}
}
