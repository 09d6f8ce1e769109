package web

import (
	"math"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
)

func (c *console) routeFleet() {
	c.page("/clusters", service.Administer, showClusters)
	c.page("/memory", service.Administer, func(v *visit) (reply, error) {
		memory, err := c.service.FleetMemory(v.ctx, service.DefaultPageSize)
		return show("memory", "Memory", memory), err
	})
	c.page("/new-cluster", service.Administer, func(*visit) (reply, error) { return show("new-cluster", "Register a cluster", nil), nil })
	c.action("/new-cluster", service.Administer, "/new-cluster", registerCluster)

	const page = "/clusters/{name}"
	c.page(page, service.Administer, showCluster)
	c.action(page, service.Administer, page, func(v *visit) (reply, error) {
		_, err := change(v, c.service.UpdateCluster, service.ClusterPatch{MaxTenants: read(v.form, "max_tenants", parseInt)})
		return v.done("The cluster is saved."), err
	})
	c.action(page+"/delete", service.Administer, page, confirmed(func(v *visit) (question, error) {
		return question{Title: "Forget cluster " + v.name() + "?", Consequence: "Its nodes go on running, and no tenant is placed on them.", Button: "Forget the cluster", Word: v.name()}, nil
	}, func(v *visit) (reply, error) {
		return redirect{"/clusters", "Cluster " + v.name() + " is forgotten."}, c.service.DeleteCluster(v.asShown(), v.name())
	}))
	c.routeGateways()
	c.routeRecovery()
}

func parseInt(text string) (int, error) {
	n, err := units.ParseCount(text)
	return int(min(max(n, math.MinInt32), math.MaxInt32)), err
}

func registerCluster(v *visit) (reply, error) {
	request := service.NewCluster{
		Name: v.form.text("name"), Kind: snapshot.Kind(v.form.text("kind")), Addrs: v.form.list("addrs"),
		Username: v.form.text("username"), Password: v.form.typed("password"), TLS: v.form.on("tls"),
	}
	sentinel := service.NewSentinel{Name: v.form.text("sentinel.name"), Username: v.form.text("sentinel.username"), Password: v.form.typed("sentinel.password")}
	if sentinel != (service.NewSentinel{}) {
		request.Sentinel = &sentinel
	}
	cluster, err := create(v, v.service.RegisterCluster, request)
	return redirect{"/clusters/" + cluster.Name, "The cluster is registered."}, err
}
