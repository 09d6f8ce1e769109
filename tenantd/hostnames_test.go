package tenantd_test

import (
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func TestNodesKeepTheirAddressesUntilAddrsChangeAndThenKeepTheirLabels(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1, Settings: devstack.Settings{"cluster-announce-hostname": "localhost"}})
	d, ip := start(t, tenantd.Config{}, c), c.Addrs()[0]
	devtest.Must(d.UpdateCluster(t.Context(), c.Name, api.ClusterPatch{Nodes: []api.NodeLabel{{Addr: ip, Zone: "east"}}}))(t)

	// Earlier versions knew nodes by IP address even where they were registered by name.
	registry, err := pgx.Connect(t.Context(), d.config.PostgresURL)
	devtest.Check(t, err)
	defer func() { devtest.Check(t, registry.Close(t.Context())) }()
	_, err = registry.Exec(t.Context(), `UPDATE clusters SET addrs = $1`, []string{alias(ip)})
	devtest.Check(t, err)

	for _, step := range []struct{ given, want string }{{alias(ip), ip}, {ip, ip}, {alias(ip), alias(ip)}, {ip, ip}} {
		d.must(http.MethodPatch, "/v1/clusters/"+c.Name, api.ClusterPatch{Addrs: []string{step.given}}, nil)
		devtest.Equal(t, "the node, given "+step.given, d.cluster(c.Name).Nodes[0].NodeLabel, api.NodeLabel{Addr: step.want, Zone: "east"})
	}
}
