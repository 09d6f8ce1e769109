package web

import (
	"cmp"
	"encoding/base64"
	"strconv"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
)

func (c *console) routeKeys() {
	const hot = "/tenants/{name}/hot-keys"
	c.page(hot, service.SeeKeys, tenantPage("hot-keys", "Hot and big keys", loadNotableKeys))
	c.action("/tenants/{name}/key-limits", service.ManageTenant, hot, func(v *visit) (reply, error) {
		key := base64.StdEncoding.EncodeToString([]byte(need(v.form, "key", parseKey)))
		limit, err := change(v, c.service.PutKeyLimit, service.NewKeyLimit{KeyBase64: &key, OpsPerSecond: need(v.form, "ops_per_second", units.ParseCount)})
		return v.done("The key is throttled to %d operations a second.", limit.OpsPerSecond), err
	})
	c.action("/tenants/{name}/key-limits/delete", service.ManageTenant, hot, func(v *visit) (reply, error) {
		key := need(v.form, "key", parseKey)
		if err := v.form.err(); err != nil {
			return nil, err
		}
		return v.done("The limit is lifted."), c.service.DeleteKeyLimit(v.ctx, v.name(), key)
	})
	c.page("/tenants/{name}/keys", service.SeeKeys, browseKeys)
	c.page("/tenants/{name}/keys/value", service.SeeKeys, tenantPage("value", "Key", func(v *visit, t service.Tenant) (service.KeyValue, error) {
		return c.service.KeyValue(v.ctx, t.Name, chosenDatabase(v), v.query("key"))
	}))
}

// browseKeys keeps the search box on the page whatever goes wrong with the search.
func browseKeys(v *visit) (reply, error) {
	tenant, err := v.service.Tenant(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	keys, err := v.service.Keys(v.ctx, tenant.Name, chosenDatabase(v), v.query("match"), v.query("cursor"))
	page := show("keys", "Browse · "+tenant.Name, about[service.KeyPage]{tenant, keys})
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
	Hot    service.Page[service.HotKey]
	Big    service.Page[service.BigKey]
	Limits service.Page[service.KeyLimit]
}

func loadNotableKeys(v *visit, t service.Tenant) (notableKeys, error) {
	hot, errHot := v.service.HotKeys(v.ctx, t.Name, service.Heat(v.query("by")))
	big, errBig := v.service.BigKeys(v.ctx, t.Name)
	limits, err := v.service.KeyLimits(v.ctx, t.Name)
	return notableKeys{hot, big, limits}, cmp.Or(errHot, errBig, err)
}
