package web

import (
	"cmp"
	"encoding/base64"
	"strconv"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeKeys() {
	const hot = "/tenants/{name}/hot-keys"
	c.page(hot, api.ListHotKeys, tenantPage("hot-keys", "Hot and big keys", loadNotableKeys))
	c.action("/tenants/{name}/key-limits", api.SetKeyLimit, hot, func(v *visit) (reply, error) {
		key := base64.StdEncoding.EncodeToString([]byte(need(v.form, "key", parseKey)))
		request := api.NewKeyLimit{KeyBase64: &key, OpsPerSecond: need(v.form, "ops_per_second", units.ParseCount)}
		if err := v.form.err(); err != nil {
			return nil, err
		}
		limit, err := c.service.Keys.SetLimit(v.ctx, v.name(), request)
		return v.done("The key is throttled to %d operations a second.", limit.OpsPerSecond), err
	})
	c.action("/tenants/{name}/key-limits/delete", api.DeleteKeyLimit, hot, func(v *visit) (reply, error) {
		key := need(v.form, "key", parseKey)
		if err := v.form.err(); err != nil {
			return nil, err
		}
		return v.done("The limit is lifted."), c.service.Keys.DeleteLimit(v.ctx, v.name(), key)
	})
	c.page("/tenants/{name}/keys", api.ListKeys, browseKeys)
	c.page("/tenants/{name}/keys/value", api.GetValue, tenantPage("value", "Key", func(v *visit, t api.Tenant) (api.KeyValue, error) {
		return c.service.Keys.Value(v.ctx, t.Name, chosenDatabase(v), v.query("key"))
	}))
}

// browseKeys keeps the search box on the page whatever goes wrong with the search.
func browseKeys(v *visit) (reply, error) {
	tenant, err := v.service.Tenants.Get(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	keys, err := v.service.Keys.List(v.ctx, tenant.Name, chosenDatabase(v), v.query("match"), v.query("cursor"))
	page := show("keys", "Browse · "+tenant.Name, about[api.KeyPage]{tenant, keys})
	if err != nil {
		page.trouble = v.trouble(err)
	}
	return page, nil
}

// chosenDatabase returns -1, which the service refuses, for what is no number.
func chosenDatabase(v *visit) int {
	database, err := strconv.Atoi(cmp.Or(v.query("database"), "0"))
	if err != nil {
		return -1
	}
	return database
}

type notableKeys struct {
	Hot    api.Page[api.HotKey]
	Big    api.Page[api.BigKey]
	Limits api.Page[api.KeyLimit]
}

func loadNotableKeys(v *visit, t api.Tenant) (notableKeys, error) {
	hot, errHot := v.service.Stats.HotKeys(v.ctx, t.Name, api.Heat(v.query("by")))
	big, errBig := v.service.Stats.BigKeys(v.ctx, t.Name)
	limits, err := v.service.Keys.Limits(v.ctx, t.Name)
	return notableKeys{hot, big, limits}, cmp.Or(errHot, errBig, err)
}
