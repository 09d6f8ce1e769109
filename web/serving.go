package web

import (
	"slices"

	"example.com/leasehold/tenantd/api"
)

// obstacle says why a saved change cannot reach a tenant's clients. It returns "" if nothing is in the way.
func (v *visit) obstacle(tenant api.Tenant) string {
	if tenant.Suspended != "" {
		return "the tenant is suspended"
	}
	return v.lacksGateway(func(pool api.Pool) bool { return slices.Contains(tenant.Pools, pool.Name) })
}

// lacksGateway returns an obstacle unless one of the chosen pools has a connected gateway.
func (v *visit) lacksGateway(chosen func(api.Pool) bool) string {
	pools, err := v.service.Gateways.Pools(v.ctx)
	if err != nil { // The change is saved, so this must not look like a refusal.
		return "the registry does not say whether a gateway has it"
	}
	if !slices.ContainsFunc(pools.Items, func(pool api.Pool) bool { return chosen(pool) && pool.Gateways > 0 }) {
		return "no gateway is connected to serve it"
	}
	return ""
}

// saved returns a redirect with the notice that a change is saved. The notice names the obstacle, or else says that the
// change is in force.
func (v *visit) saved(what, obstacle string) redirect {
	if obstacle != "" {
		return v.done("%s, but %s.", what, obstacle)
	}
	return v.done("%s, and in force.", what)
}
