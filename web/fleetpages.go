package web

import (
	"cmp"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/service"
)

type clustersPage struct {
	service.Page[service.Cluster]
	NeedsRecovery bool
}

type clusterPage struct {
	service.Cluster
	Top service.TopTenants
	// Residents are the first page of its tenants.
	Residents service.Page[service.ListedTenant]
}

func showClusters(v *visit) (reply, error) {
	clusters, err := v.service.Clusters(v.ctx, v.paging())
	standing, errStanding := v.service.Standing(v.ctx)
	return show("clusters", "Clusters", clustersPage{clusters, standing.NeedsRecovery()}), cmp.Or(err, errStanding)
}

func showCluster(v *visit) (reply, error) {
	cluster, err := v.service.Cluster(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	top, err := v.service.TopTenants(v.ctx, cluster.Name, service.TopTenantsRequest{})
	tenants, errTenants := v.service.Tenants(v.ctx, service.TenantFilter{Cluster: cluster.Name}, service.PageRequest{Limit: pageSize})
	return show("cluster", cluster.Name, clusterPage{cluster, top, tenants}), cmp.Or(err, errTenants)
}

func showGateways(v *visit) (reply, error) {
	pools, err := v.service.Pools(v.ctx)
	if err != nil {
		return nil, err
	}
	gateways, errGateways := v.service.Gateways(v.ctx)
	overview, err := v.service.Health(v.ctx, "")
	problems := slices.DeleteFunc(overview.Problems, func(p health.Problem) bool { return !strings.HasPrefix(p.Subject, "pool/") })
	return show("gateways", "Gateways", struct {
		Pools    []service.Pool
		Gateways []service.Gateway
		Problems []health.Problem
	}{pools.Items, gateways.Items, problems}), cmp.Or(errGateways, err)
}
