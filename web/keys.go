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
	c.page(hot, api.ListHotKeys, tenantPage("hot-keys", "Hot and big keys", loadHotAndBigKeys))
	c.action("/tenants/{name}/key-limits", api.SetKeyLimit, hot, func(v *visit) (reply, error) {
		key := base64.StdEncoding.EncodeToString([]byte(require(v.form, "key", parseKey)))
		request := api.NewKeyLimit{KeyBase64: &key, OpsPerSecond: require(v.form, "ops_per_second", units.ParseCount)}
		if err := v.form.err(); err != nil {
			return nil, err
		}
		limit, err := c.service.Keys.SetLimit(v.ctx, v.name(), request)
		return v.done("The key is throttled to %d operations a second.", limit.OpsPerSecond), err
	})
	c.action("/tenants/{name}/key-limits/delete", api.DeleteKeyLimit, hot, func(v *visit) (reply, error) {
		key := require(v.form, "key", parseKey)
		if err := v.form.err(); err != nil {
			return nil, err
		}
		return v.done("The limit is lifted."), c.service.Keys.DeleteLimit(v.ctx, v.name(), key)
	})
	// The search box stays on the page whatever goes wrong with the search.
	c.page("/tenants/{name}/keys", api.ListKeys, tenantPageOr("keys", "keys", "Browse", func(v *visit, t api.Tenant) (api.KeyPage, error) {
		return c.service.Keys.List(v.ctx, t.Name, chosenDatabase(v), v.query("match"), v.query("cursor"))
	}))
	c.page("/tenants/{name}/keys/value", api.GetValue, tenantPage("value", "Key", func(v *visit, t api.Tenant) (api.KeyValue, error) {
		return c.service.Keys.Value(v.ctx, t.Name, chosenDatabase(v), v.query("key"))
	}))
}

// chosenDatabase returns the query's database. If that is not a number it returns -1, which the service refuses.
func chosenDatabase(v *visit) int {
	database, err := strconv.Atoi(cmp.Or(v.query("database"), "0"))
	if err != nil {
		return -1
	}
	return database
}

type hotAndBigKeys struct {
	Hot    api.Page[api.HotKey]
	Big    api.Page[api.BigKey]
	Limits api.Page[api.KeyLimit]
}

func loadHotAndBigKeys(v *visit, t api.Tenant) (hotAndBigKeys, error) {
	hot, errHot := v.service.Stats.HotKeys(v.ctx, t.Name, api.Heat(v.query("by")))
	big, errBig := v.service.Stats.BigKeys(v.ctx, t.Name)
	limits, err := v.service.Keys.Limits(v.ctx, t.Name)
	return hotAndBigKeys{hot, big, limits}, cmp.Or(errHot, errBig, err)
}
