package web

import (
	"slices"

	"example.com/leasehold/tenantd/api"
)

// obstacle says why a change that has been saved cannot reach a tenant's clients, or is empty.
func (v *visit) obstacle(tenant api.Tenant) string {
	if tenant.Suspended != "" {
		return "the tenant is suspended"
	}
	return v.lacksGateway(func(pool api.Pool) bool { return slices.Contains(tenant.Pools, pool.Name) })
}

// lacksGateway is obstacle for the clients of some pools.
func (v *visit) lacksGateway(chosen func(api.Pool) bool) string {
	pools, err := v.service.Gateways.Pools(v.ctx)
	if err != nil { // The change stands, so this must not look like its refusal.
		return "the registry does not say whether a gateway has it"
	}
	if !slices.ContainsFunc(pools.Items, func(pool api.Pool) bool { return chosen(pool) && pool.Gateways > 0 }) {
		return "no gateway is connected to serve it"
	}
	return ""
}

// saved tells of a change, and says that it is in force only if there is no obstacle.
func (v *visit) saved(what, obstacle string) redirect {
	if obstacle != "" {
		return v.done("%s, but %s.", what, obstacle)
	}
	return v.done("%s, and in force.", what)
}
