package web

import (
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeTenants() {
	c.page("/", api.ListTenants, listTenants)
	c.routeNewTenant()
}

func listTenants(v *visit) (reply, error) {
	var data struct {
		Filter api.TenantFilter
		Listed api.Page[api.ListedTenant]
		// Overview is empty if the list is filtered by anything but a team.
		api.Overview
		// Waiting has a budget request, if an admin has any to decide.
		Waiting api.Page[api.BudgetRequest]
	}
	data.Filter = api.TenantFilter{
		Team: v.query("team"), Search: v.query("search"), Health: api.HealthStatus(v.query("health")),
		Cluster: v.query("cluster"), Node: v.query("node"), Pool: v.query("pool"),
	}
	var err error
	data.Listed, err = v.service.Tenants.List(v.ctx, data.Filter, v.paging())
	if err == nil && data.Filter == (api.TenantFilter{Team: data.Filter.Team}) {
		data.Overview, err = v.service.Tenants.Health(v.ctx, data.Filter.Team)
	}
	if err == nil && v.caller.Admin {
		data.Waiting, err = v.service.Teams.BudgetRequests(v.ctx, "", api.DecisionPending, api.PageRequest{Limit: 1})
	}
	return show("tenants", "Tenants", data), err
}

// tenantData is the data of a page under a tenant's heading.
type tenantData[T any] struct {
	Tenant api.Tenant
	Of     T
}

// tenantPage returns the handler of a page under a tenant's heading. load returns the page's own data.
func tenantPage[T any](template, title string, load func(*visit, api.Tenant) (T, error)) handler {
	return tenantPageOr(template, tenantErrorTemplate, title, load)
}

// tenantErrorTemplate shows a tenant's heading and an error, and nothing else.
const tenantErrorTemplate = "tenant-error"

// tenantPageOr is tenantPage with a choice of the template that is shown when load fails.
func tenantPageOr[T any](template, errorTemplate, title string, load func(*visit, api.Tenant) (T, error)) handler {
	return func(v *visit) (reply, error) {
		tenant, err := v.service.Tenants.Get(v.ctx, v.name())
		if err != nil {
			return nil, err
		}
		data, err := load(v, tenant)
		page := show(template, title+" · "+tenant.Name, tenantData[T]{tenant, data})
		if err != nil {
			page.template, page.failure = errorTemplate, v.pageError(err)
		}
		return page, nil
	}
}
