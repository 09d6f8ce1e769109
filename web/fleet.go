package web

import (
	"cmp"
	"math"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeFleet() {
	c.page("/clusters", api.ListClusters, showClusters)
	c.page("/memory", api.GetFleetMemory, func(v *visit) (reply, error) {
		memory, err := c.service.Clusters.Memory(v.ctx, api.DefaultPageSize)
		return show("memory", "Memory", memory), err
	})
	c.page("/new-cluster", api.RegisterCluster, func(*visit) (reply, error) { return show("new-cluster", "Register a cluster", nil), nil })
	c.action("/new-cluster", api.RegisterCluster, "/new-cluster", registerCluster)

	const page = "/clusters/{name}"
	c.page(page, api.GetCluster, showCluster)
	c.action(page, api.UpdateCluster, page, func(v *visit) (reply, error) {
		_, err := update(v, c.service.Clusters.Update, api.ClusterPatch{MaxTenants: read(v.form, "max_tenants", parseInt)})
		return v.done("The cluster is saved."), err
	})
	c.action(page+"/delete", api.DeleteCluster, page, confirmed(func(v *visit) (confirmation, error) {
		return confirmation{
			Title: "Forget cluster " + v.name() + "?", Consequence: "Its nodes go on running, and no tenant is placed on them.",
			Button: "Forget the cluster", Word: v.name(),
		}, nil
	}, func(v *visit) (reply, error) {
		return redirect{"/clusters", "Cluster " + v.name() + " is forgotten."}, c.service.Clusters.Delete(v.ctx, v.name(), v.revisions())
	}))
	c.routeGateways()
	c.routeRecovery()
}

func parseInt(text string) (int, error) {
	n, err := units.ParseCount(text)
	return int(min(max(n, math.MinInt32), math.MaxInt32)), err
}

func registerCluster(v *visit) (reply, error) {
	request := api.NewCluster{
		Name: v.form.text("name"), Kind: snapshot.Kind(v.form.text("kind")), Addrs: v.form.list("addrs"),
		Username: v.form.text("username"), Password: v.form.typed("password"), TLS: v.form.on("tls"),
	}
	sentinel := api.NewSentinel{Name: v.form.text("sentinel.name"), Username: v.form.text("sentinel.username"), Password: v.form.typed("sentinel.password")}
	if sentinel != (api.NewSentinel{}) {
		request.Sentinel = &sentinel
	}
	cluster, err := create(v, v.service.Clusters.Register, request)
	return redirect{"/clusters/" + cluster.Name, "The cluster is registered."}, err
}

type clustersPage struct {
	api.Page[api.Cluster]
	NeedsRecovery bool
}

type clusterPage struct {
	api.Cluster
	Top api.TopTenants
	// TenantPage is the first page of the cluster's tenants.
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
