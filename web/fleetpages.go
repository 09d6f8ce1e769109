package web

import (
	"cmp"

	"example.com/leasehold/tenantd/service"
)

type clustersPage struct {
	service.Page[service.Cluster]
	NeedsRecovery bool
}

type clusterPage struct {
	service.Cluster
	Top service.TopTenants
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
	return show("cluster", cluster.Name, clusterPage{cluster, top}), err
}

func showGateways(v *visit) (reply, error) {
	pools, err := v.service.Pools(v.ctx)
	if err != nil {
		return nil, err
	}
	gateways, err := v.service.Gateways(v.ctx)
	return show("gateways", "Gateways", struct {
		Pools    []service.Pool
		Gateways []service.Gateway
	}{pools.Items, gateways.Items}), err
}
