package tenantd_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/tlsfiles"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

const unfit = http.StatusUnprocessableEntity

// via returns a request to register a cluster under a name, by one address.
func via(c deployment, name, addr string) api.NewCluster {
	registration := c.Registration()
	registration.Name, registration.Addrs = name, []string{addr}
	return registration
}

func alias(addr string) string { return strings.Replace(addr, "127.0.0.1", "localhost", 1) }

func TestRegistrationNamesEveryUnfitSettingAtOnce(t *testing.T) {
	t.Parallel()
	node := devtest.PlainValkey(t)
	run(t, node, 0, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	d := start(t, tenantd.Config{})
	d.refuses(http.MethodPost, "/v1/clusters", api.NewCluster{Name: "plain", Kind: snapshot.KindStandalone, Addrs: []string{node.Addr}}, unfit,
		node.Addr, "maxmemory is", "set it to noeviction", "maxmemory-clients", "set it to 10%", "user default off",
		"databases", "set it to 1024", "aclfile", "busy-reply-threshold", "proto-max-bulk-len")
	devtest.Equal(t, "users made", len(backendUsers(t, node)), 0)
}

func TestRegistrationChecksReplicasThatWereNotNamed(t *testing.T) {
	a := alpha(t)
	replica := a.Replicas(a.Primaries()[2])[0]
	run(t, replica, 0, "CONFIG", "SET", "cluster-require-full-coverage", "yes")
	defer run(t, replica, 0, "CONFIG", "SET", "cluster-require-full-coverage", "no")
	start(t, tenantd.Config{}).refuses(http.MethodPost, "/v1/clusters", via(a, "alpha", a.Addrs()[0]), unfit,
		replica.Addr+": cluster-require-full-coverage", "set it to no")
}

func TestRegistrationRefusesTheWrongShapeOrAccess(t *testing.T) {
	a, b := alpha(t), beta(t)
	one, two := solo(t, devstack.ClusterOptions{}), solo(t, devstack.ClusterOptions{Replicas: 1})
	d := start(t, tenantd.Config{})
	refuses := func(change func(*api.NewCluster), words ...string) {
		t.Helper()
		registration := via(one, "c", one.Addrs()[0])
		change(&registration)
		d.refuses(http.MethodPost, "/v1/clusters", registration, unfit, words...)
	}
	join := func(c *api.NewCluster, other deployment) {
		run(t, other.Nodes()[0], 0, "ACL", "SETUSER", c.Username, "on", ">"+c.Password, "+@all")
		c.Addrs = append(c.Addrs, other.Addrs()[0])
	}
	refuses(func(c *api.NewCluster) { c.Password = "wrong" }, "refuses the username and password")
	refuses(func(c *api.NewCluster) { c.Password += " " }, "starts or ends with white space")
	refuses(func(c *api.NewCluster) { c.Kind = snapshot.KindCluster }, "of kind standalone")
	refuses(func(c *api.NewCluster) { join(c, two) }, "one primary, and 2")
	refuses(func(c *api.NewCluster) { *c = via(b, "c", b.Addrs()[0]); join(c, a) }, "not in the same cluster")

	run(t, one.Nodes()[0], 0, "ACL", "SETUSER", "weak", "on", ">pw", "+@all", "-acl|setuser", "-acl|save")
	refuses(func(c *api.NewCluster) { c.Username, c.Password = "weak", "pw" }, "may not run ACL SETUSER", "may not run ACL SAVE")

	run(t, b.Nodes()[0], 0, "CLUSTER", "DELSLOTS", "5")
	defer run(t, b.Nodes()[0], 0, "CLUSTER", "ADDSLOTS", "5")
	refuses(func(c *api.NewCluster) { *c = b.Registration() }, "16383 of 16384 slots")

	devtest.Check(t, one.Nodes()[0].Kill())
	refuses(func(*api.NewCluster) {}, one.Addrs()[0]+": cannot be reached")
}

func TestDeploymentOfMoreThan400NodesIsRefused(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1})
	node := c.Nodes()[0]
	settings, err := run(t, node, 0, "CONFIG", "GET", "dir", "cluster-config-file").AsStrMap()
	devtest.Check(t, err)
	devtest.Check(t, node.Stop())

	// The node remembers 400 peers, all at a port of ours on which nothing listens.
	port, err := devtest.Host(t).ReservePorts(1)
	devtest.Check(t, err)
	path := filepath.Join(settings["dir"], settings["cluster-config-file"])
	members, err := os.ReadFile(path)
	devtest.Check(t, err)
	for i := range 400 {
		members = fmt.Appendf(members, "%040x %s@%d master - 0 0 0 disconnected\n", i+1, devstack.Addr(port), port)
	}
	devtest.Check(t, os.WriteFile(path, members, 0o600))
	devtest.Check(t, node.Restart(t.Context()))

	start(t, tenantd.Config{}).refuses(http.MethodPost, "/v1/clusters", c.Registration(), unfit, "more than 400 nodes")
}

func TestDeploymentCannotBeRegisteredTwice(t *testing.T) {
	a, c := alpha(t), solo(t, devstack.ClusterOptions{Replicas: 1})
	d := start(t, tenantd.Config{})
	d.must(http.MethodPost, "/v1/clusters", via(a, "alpha", a.Addrs()[0]), nil)
	d.must(http.MethodPost, "/v1/clusters", via(c, "solo", c.Addrs()[0]), nil)

	d.refuses(http.MethodPost, "/v1/clusters", via(a, "alpha", a.Addrs()[0]), http.StatusConflict, "body.name")
	d.refuses(http.MethodPost, "/v1/clusters", via(a, "again", alias(a.Addrs()[4])), http.StatusConflict, "as cluster alpha")
	d.refuses(http.MethodPost, "/v1/clusters", via(c, "again", alias(c.Addrs()[1])), http.StatusConflict, "as cluster solo")
}

func TestRestartedStandaloneIsRecognisedAtAnotherAddress(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	// With no timed looks, the registry keeps the run id from before the restart.
	d := start(t, tenantd.Config{Interval: time.Hour}, c)
	devtest.Check(t, c.Nodes()[0].RestartEmpty(t.Context()))
	d.refuses(http.MethodPost, "/v1/clusters", via(c, "again", alias(c.Addrs()[0])), http.StatusConflict, "as cluster solo")
}

func TestConcurrentRegistrationsOfOneDeploymentYieldOne(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{})
	statuses := make([]int, 4)
	var group sync.WaitGroup
	for i := range statuses {
		addr := []string{c.Addrs()[0], alias(c.Addrs()[0])}[i%2]
		group.Go(func() {
			statuses[i] = api.Status(d.Do(t.Context(), http.MethodPost, "/v1/clusters", via(c, fmt.Sprint("c", i), addr), nil))
		})
	}
	group.Wait()
	slices.Sort(statuses)
	devtest.Equal(t, "statuses", fmt.Sprint(statuses), "[0 409 409 409]")
}

func TestClusterWithTLS(t *testing.T) {
	t.Parallel()
	files := devtest.Certificates(t)
	c := solo(t, devstack.ClusterOptions{TLS: files, Settings: devstack.Settings{"tls-auth-clients": "yes"}})
	start(t, tenantd.Config{}).refuses(http.MethodPost, "/v1/clusters", c.Registration(), unfit, "certificate")

	clusterTLS, err := tlsfiles.ClusterFlags{ClusterTLSCA: files.CAFile, ClusterTLSCert: files.CertFile, ClusterTLSKey: files.KeyFile}.Load(slog.Default())
	devtest.Check(t, err)
	d := start(t, tenantd.Config{ClusterTLS: clusterTLS}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	devtest.Equal(t, "tls in the snapshot", d.snapshot().Clusters[0].TLS, true)
	client, err := engine.Access{User: db.ReadWrite, Database: db.Number, TLS: clusterTLS}.Dial(c.Addrs()[0])
	devtest.Check(t, err)
	defer client.Close()
	devtest.Check(t, client.Do(t.Context(), client.B().Set().Key("k").Value("v").Build()).Error())
	d.remove("cart", "deleted")
}

func TestClusterCanBeChangedAndDeleted(t *testing.T) {
	t.Parallel()
	c, stranger := solo(t, devstack.ClusterOptions{}), solo(t, devstack.ClusterOptions{})
	node := c.Nodes()[0]
	d := start(t, tenantd.Config{}, c)
	d.create(single("cart"))
	const path = "/v1/clusters/solo"

	var got api.Cluster
	d.must(http.MethodPatch, path, raw(`{"max_tenants": 1, "nodes": [{"addr": "`+node.Addr+`", "zone": "a", "rack": "r1"}]}`), &got)
	if got.UsedBytes == 0 || got.Nodes[0].ResidentBytes == 0 {
		t.Error("the cluster uses no memory")
	}
	devtest.Equal(t, "node", got.Nodes[0], api.Node{
		NodeLabel: api.NodeLabel{Addr: node.Addr, Zone: "a", Rack: "r1"}, Primary: true, UsedBytes: got.UsedBytes, ResidentBytes: got.Nodes[0].ResidentBytes, MaxBytes: 512 * mib,
	})
	d.refuses(http.MethodPost, "/v1/tenants", single("second"), http.StatusConflict, "max_tenants")
	d.refuses(http.MethodPatch, path, raw(`{"nodes": [{"addr": "127.0.0.1:1"}]}`), unfit, "nodes[0].addr")

	run(t, stranger.Nodes()[0], 2, "SET", "not", "yours")
	d.refuses(http.MethodPatch, path, api.ClusterPatch{Addrs: stranger.Addrs(), Password: &stranger.Admin.Password}, http.StatusConflict, "database 2")

	run(t, node, 0, "ACL", "SETUSER", "second-admin", "on", ">rotated", "+@all")
	d.refuses(http.MethodPatch, path, raw(`{"username": "second-admin"}`), unfit, "refuses the username and password")
	d.must(http.MethodPatch, path, raw(`{"username": "second-admin", "password": "rotated"}`), &got)
	devtest.Equal(t, "zone", got.Nodes[0].Zone, "a")
	run(t, node, 0, "ACL", "SETUSER", c.Admin.Name, "-acl|users", "-acl|list", "-config")
	d.refuses(http.MethodDelete, path, nil, http.StatusConflict, "still holds tenants")
	d.remove("cart", "deleted")
	run(t, node, 0, "ACL", "SETUSER", c.Admin.Name, "+@all")

	d.must(http.MethodDelete, path, nil, nil)
	devtest.Equal(t, "users left", fmt.Sprint(backendUsers(t, node)), "[]")
	devtest.Equal(t, "clusters in the snapshot", len(d.snapshot().Clusters), 0)
}
