package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/api"
)

func (c *console) routeGateways() {
	const page = "/gateways"
	c.page(page, api.ListGateways, showGateways)
	c.action("/pools", api.CreatePool, page, func(v *visit) (reply, error) {
		pool, err := create(v, c.service.Gateways.CreatePool, api.NewPool{Name: v.form.text("name"), URL: v.form.text("url"), Open: v.form.on("open")})
		return v.done("Start its gateways with --pool %s.", pool.Name), err
	})
	c.action("/pools/{name}", api.UpdatePool, page, func(v *visit) (reply, error) {
		_, err := update(v, c.service.Gateways.UpdatePool, api.PoolPatch{Open: new(v.form.text("state") == "open")})
		return v.done("The pool is saved."), err
	})
	c.action("/pools/{name}/delete", api.DeletePool, page, confirmed(func(v *visit) (confirmation, error) {
		return confirmation{Title: "Delete pool " + v.name() + "?", Consequence: "No gateway can join it any more.", Button: "Delete the pool"}, nil
	}, func(v *visit) (reply, error) {
		return v.done("The pool is deleted."), c.service.Gateways.DeletePool(v.ctx, v.name(), v.revisions())
	}))
	c.action("/tenants/{name}/pools", api.AssignTenant, "/tenants/{name}/settings", confirmed(func(v *visit) (confirmation, error) {
		tenant, err := c.service.Tenants.Get(v.ctx, v.name())
		return confirmation{
			Title:       fmt.Sprintf("Change the pools of %s from %s to %s?", tenant.Name, strings.Join(tenant.Pools, ", "), strings.Join(v.form.list("pools"), ", ")),
			Consequence: "Gateways of a pool that it leaves disconnect its clients.", Button: "Change the pools",
		}, err
	}, func(v *visit) (reply, error) {
		tenant, err := update(v, c.service.Tenants.Assign, api.Assignment{Pools: v.form.list("pools")})
		return v.saved("The pools are saved", v.obstacle(tenant)), err
	}))
}

func showGateways(v *visit) (reply, error) {
	pools, err := v.service.Gateways.Pools(v.ctx)
	if err != nil {
		return nil, err
	}
	gateways, errGateways := v.service.Gateways.List(v.ctx)
	overview, err := v.service.Tenants.Health(v.ctx, "")
	problems := slices.DeleteFunc(overview.Problems, func(p api.Problem) bool { return !strings.HasPrefix(p.Subject, "pool/") })
	return show("gateways", "Gateways", struct {
		Pools    []api.Pool
		Gateways []api.Gateway
		Problems []api.Problem
	}{pools.Items, gateways.Items, problems}), cmp.Or(errGateways, err)
}
