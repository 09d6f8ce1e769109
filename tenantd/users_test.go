package tenantd_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd"
)

func TestRestartedNodeGetsItsUsersBack(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1, Settings: devstack.Settings{"aclfile": ""}})
	d := start(t, tenantd.Config{Interval: time.Second}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	for _, node := range c.Nodes() {
		devtest.Check(t, node.RestartEmpty(t.Context()))
	}
	if took := timed(func() { devtest.Eventually(t, func() error { return canSignIn(db, c.Nodes()...) }) }); took > 5*time.Second {
		t.Errorf("it took %v", took)
	}
}

func TestUsersAreSavedToTheACLFileWithoutPasswords(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	node := c.Nodes()[0]
	d := start(t, tenantd.Config{}, c)
	kept, gone := d.create(single("kept")).Placement.Databases[0], d.create(single("gone")).Placement.Databases[0]
	d.remove("gone", "deleted")
	d.stop()

	devtest.Check(t, node.Restart(t.Context()))
	devtest.Check(t, canSignIn(kept, node))
	checkRevoked(t, gone, node)
	settings, err := run(t, node, 0, "CONFIG", "GET", "dir", "aclfile").AsStrMap()
	devtest.Check(t, err)
	file, err := os.ReadFile(filepath.Join(settings["dir"], settings["aclfile"]))
	devtest.Check(t, err)
	hides(t, string(file), kept.ReadWrite.Password)
}

func TestNodeAddedLaterGetsUsersAndIsPublished(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1})
	d := start(t, tenantd.Config{}, c)
	db := d.create(sharded("cart")).Placement.Databases[0]
	capacity := d.cluster(c.Name).CapacityBytes

	added, err := c.AddPrimary(t.Context())
	devtest.Check(t, err)
	devtest.Eventually(t, func() error { return canSignIn(db, added) })
	d.awaitAddrs(slices.Sorted(slices.Values(c.Addrs()))...)
	devtest.Equal(t, "capacity while the node has no slots", d.cluster(c.Name).CapacityBytes, capacity)
}

func (d *daemon) awaitAddrs(want ...string) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		if got := d.snapshot().Clusters[0].Addrs; !slices.Equal(got, want) {
			return fmt.Errorf("the snapshot has %v, want %v", got, want)
		}
		return nil
	})
}

func TestStandaloneReplicaIsFoundAndFollowedThroughAFailover(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1})
	primary, replica := c.Nodes()[0], c.Nodes()[1]
	run(t, replica, 0, "REPLICAOF", "NO", "ONE")
	d := start(t, tenantd.Config{})
	registration := c.Registration()
	registration.Addrs = []string{primary.Addr}
	devtest.Eventually(t, func() error { return d.Do(t.Context(), http.MethodPost, "/v1/clusters", registration, nil) })
	db := d.create(single("cart")).Placement.Databases[0]
	d.awaitAddrs(primary.Addr)

	host, port, err := net.SplitHostPort(primary.Addr)
	devtest.Check(t, err)
	run(t, replica, 0, "REPLICAOF", host, port)
	d.awaitAddrs(primary.Addr, replica.Addr)
	devtest.Check(t, canSignIn(db, replica))

	devtest.Check(t, primary.Kill())
	run(t, replica, 0, "REPLICAOF", "NO", "ONE")
	d.awaitAddrs(replica.Addr, primary.Addr)
	devtest.Check(t, canSignIn(d.create(single("later")).Placement.Databases[0], replica))
}

func TestUsersAreRewrittenOnlyWhenTheyDiffer(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	node := c.Nodes()[0]
	d := start(t, tenantd.Config{}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	d.stop()

	// The next tenantd starts from what the node has, as a new binary does.
	run(t, node, 0, "ACL", "SETUSER", db.ReadOnly.Name, "+flushall", "-get")
	before := devtest.Calls(t, "acl|setuser", node)
	d = d.peer()
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"policy": {"scripts": true}}`), nil)
	devtest.Check(t, signIn(t, node, db.ReadOnly, db.Number)("STRLEN", "k"))
	if signIn(t, node, db.ReadOnly, db.Number)("FLUSHALL") == nil {
		t.Error("the old rules are still in force")
	}
	// The change to the registry gives the node a new journal, which the next audit saves.
	awaitCalls(t, node, "acl|list", 1)
	awaitCalls(t, node, "acl|users", 2)
	saves := devtest.Calls(t, "acl|save", node)
	const written = 3
	devtest.Equal(t, "users written: the worker, the journal, and the one that differed", devtest.Calls(t, "acl|setuser", node)-before, written)

	awaitCalls(t, node, "acl|list", 1)
	awaitCalls(t, node, "acl|users", 2)
	devtest.Equal(t, "users written after an audit", devtest.Calls(t, "acl|setuser", node)-before, written)
	devtest.Equal(t, "saves after an audit", devtest.Calls(t, "acl|save", node), saves)
}

func TestScriptsPolicyIsEnforcedByTheTimeThePatchAnswers(t *testing.T) {
	a := alpha(t)
	holder := start(t, tenantd.Config{}, a)
	db := holder.create(sharded("cart")).Placement.Databases[0]
	other := holder.peer()
	for _, allowed := range []bool{false, true} {
		other.must(http.MethodPatch, "/v1/tenants/cart", raw(fmt.Sprintf(`{"policy": {"scripts": %t}}`, allowed)), nil)
		for _, node := range a.Nodes() {
			if err := signIn(t, node, db.ReadWrite, db.Number)("EVAL", "return 1", "0"); allowed {
				devtest.Check(t, err)
			} else {
				mentions(t, fmt.Sprint(err), "NOPERM", "eval")
			}
			devtest.Check(t, signIn(t, node, db.Housekeeping, db.Number)("EVAL", "return 1", "0"))
		}
	}
}

func TestFrozenNodesStallNothingElse(t *testing.T) {
	frozen, limping := solo(t, devstack.ClusterOptions{Name: "frozen"}), solo(t, devstack.ClusterOptions{Name: "limping", Replicas: 1})
	replica := limping.Nodes()[1]
	d := start(t, tenantd.Config{}, frozen, limping)
	devtest.Check(t, frozen.Nodes()[0].Pause())
	devtest.Check(t, replica.Pause())
	d.awaitProblem("frozen", frozen.Addrs()[0])
	d.awaitProblem("limping", replica.Addr)
	mentions(t, d.metrics(), `leasehold_cluster_unreachable_nodes{cluster="frozen"} 1`)

	// Waiting for a frozen node would take two seconds each time.
	if took := timed(func() {
		for i := range 3 {
			devtest.Equal(t, "home", d.create(single(fmt.Sprint("t", i))).Placement.Home, "limping")
		}
	}); took > 3*time.Second {
		t.Errorf("three creates took %v", took)
	}
	devtest.Check(t, replica.Resume())
	db := d.served("t2").Placement.Databases[0]
	devtest.Eventually(t, func() error { return canSignIn(db, replica) })
	if took := timed(d.stop); took > 1500*time.Millisecond {
		t.Errorf("stopping took %v", took)
	}
	devtest.Check(t, frozen.Nodes()[0].Resume())
}
