package web

import (
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func (c *console) routeTenants() {
	c.page("/", service.List, listTenants)
	c.routeNewTenant()
}

func listTenants(v *visit) (reply, error) {
	var data struct {
		Filter service.TenantFilter
		Listed service.Page[service.ListedTenant]
		// Overview is empty while the list is narrowed by more than its team.
		health.Overview
		// Waiting has a budget request, if an admin has any to decide.
		Waiting service.Page[service.BudgetRequest]
	}
	data.Filter = service.TenantFilter{
		Team: v.query("team"), Search: v.query("search"), Health: health.Status(v.query("health")),
		Cluster: v.query("cluster"), Node: v.query("node"), Pool: v.query("pool"),
	}
	var err error
	data.Listed, err = v.service.Tenants(v.ctx, data.Filter, v.paging())
	if err == nil && data.Filter == (service.TenantFilter{Team: data.Filter.Team}) {
		data.Overview, err = v.service.Health(v.ctx, data.Filter.Team)
	}
	if err == nil && v.caller.Admin {
		data.Waiting, err = v.service.BudgetRequests(v.ctx, "", store.Undecided, service.PageRequest{Limit: 1})
	}
	return show("tenants", "Tenants", data), err
}

// about is the data of a page under a tenant's heading.
type about[T any] struct {
	Tenant service.Tenant
	Of     T
}

// tenantPage is the handler of such a page.
func tenantPage[T any](template, title string, load func(*visit, service.Tenant) (T, error)) handler {
	return func(v *visit) (reply, error) {
		tenant, err := v.service.Tenant(v.ctx, v.name())
		if err != nil {
			return nil, err
		}
		data, err := load(v, tenant)
		page := show(template, title+" · "+tenant.Name, about[T]{tenant, data})
		if err != nil {
			page.template, page.trouble = "tenant-error", v.trouble(err)
		}
		return page, nil
	}
}
