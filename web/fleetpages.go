package web

import (
	"cmp"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/api"
)

type clustersPage struct {
	api.Page[api.Cluster]
	NeedsRecovery bool
}

type clusterPage struct {
	api.Cluster
	Top api.TopTenants
	// TenantPage are the first page of its tenants.
	TenantPage api.Page[api.ListedTenant]
}

func showClusters(v *visit) (reply, error) {
	clusters, err := v.service.Clusters.List(v.ctx, v.paging())
	state, errState := v.service.Recovery.RegistryState(v.ctx)
	return show("clusters", "Clusters", clustersPage{clusters, state.NeedsRecovery()}), cmp.Or(err, errState)
}

func showCluster(v *visit) (reply, error) {
	cluster, err := v.service.Clusters.Get(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	top, err := v.service.Clusters.TopTenants(v.ctx, cluster.Name, api.TopTenantsRequest{})
	tenants, errTenants := v.service.Tenants.List(v.ctx, api.TenantFilter{Cluster: cluster.Name}, api.PageRequest{Limit: pageSize})
	return show("cluster", cluster.Name, clusterPage{cluster, top, tenants}), cmp.Or(err, errTenants)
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
