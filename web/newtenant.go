package web

import (
	"errors"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
)

func (c *console) routeNewTenant() {
	c.page("/new-tenant", api.CreateTenant, newTenant)
	c.action("/new-tenant", api.CreateTenant, "/new-tenant", createTenant)
}

func newTenant(v *visit) (reply, error) {
	var data struct {
		// Teams are those in which the caller may create one.
		Teams    []string
		Defaults api.Tenant
	}
	teams, err := v.service.Teams.List(v.ctx, wholeList())
	for _, team := range teams.Items {
		if v.caller.May(api.CreateTenant, team.Name) {
			data.Teams = append(data.Teams, team.Name+"="+team.Name+roomLeft(team))
		}
	}
	defaults, errDefaults := check.Preview(api.NewTenant{Name: "new", Team: "new"})
	data.Defaults = defaults
	return show("new-tenant", "New tenant", data), errors.Join(err, errDefaults)
}

func roomLeft(team api.Team) string {
	var room []string
	if budget := team.Budget.MemoryBytes; budget != nil {
		room = append(room, units.SizeAtMost(*budget-team.Reserved.MemoryBytes))
	}
	if budget := team.Budget.OpsPerSecond; budget != nil {
		room = append(room, humanize.Comma(*budget-team.Reserved.OpsPerSecond)+" ops/s")
	}
	if len(room) == 0 {
		return ""
	}
	return " (" + strings.Join(room, " and ") + " left)"
}

func createTenant(v *visit) (reply, error) {
	settings := v.form.tenantPatch()
	created, err := create(v, v.service.Tenants.Create, api.NewTenant{
		Name: v.form.text("name"), Team: v.form.text("team"), Description: v.form.text("description"),
		Purpose: api.Purpose(v.form.text("purpose")), Mode: snapshot.Mode(v.form.text("mode")), Clusters: v.form.list("clusters"),
		Quota: settings.Quota, Policy: settings.Policy,
	})
	return v.showIssued(created, err)
}
