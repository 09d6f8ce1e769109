package tenantd_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func keysIn(t *testing.T, node *devstack.Node, database int) int64 {
	t.Helper()
	count, err := run(t, node, database, "DBSIZE").AsInt64()
	devtest.Check(t, err)
	return count
}

func awaitSignIn(t *testing.T, db snapshot.Database, node *devstack.Node) {
	t.Helper()
	devtest.Eventually(t, func() error { return canSignIn(db, node) })
}

func TestOldDumpReachesNoTenant(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind     snapshot.Kind
		settings devstack.Settings
	}{
		"standalone": {snapshot.KindStandalone, nil}, "cluster": {snapshot.KindCluster, nil},
		"no ACL file": {snapshot.KindStandalone, devstack.Settings{"aclfile": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, tenant := devstack.ClusterOptions{Kind: c.kind, Settings: c.settings}, single
			if c.kind == snapshot.KindCluster {
				options.Primaries = 1
				tenant = func(name string) api.NewTenant { return sharded(name, "shared") }
			}
			options.Name = "shared"
			cluster := devtest.Cluster(t, options)
			node, d := cluster.Nodes()[0], start(t, tenantd.Config{}, cluster)
			gone, cart := d.create(tenant("gone")).Placement.Databases[0], d.create(tenant("cart")).Placement.Databases[0]
			const foreign = 9
			for _, database := range []int{gone.Number, cart.Number, foreign} {
				run(t, node, database, "SET", "old", "secret")
			}
			run(t, node, 0, "SAVE")
			run(t, node, cart.Number, "DEL", "old")
			d.remove("gone", "deleted")
			heir := d.create(tenant("heir")).Placement.Databases[0]
			devtest.Equal(t, "the successor's database", heir.Number, gone.Number)

			// The file is still there at the second restart.
			for range 2 {
				d.stop()
				devtest.Check(t, node.Restart(t.Context()))
				devtest.Equal(t, "keys that the node has loaded", keysIn(t, node, heir.Number), 1)
				for _, db := range []snapshot.Database{heir, cart} {
					if canSignIn(db, node) == nil {
						t.Fatal("a tenant is served before tenantd has looked")
					}
				}
				d = d.peer()
				for _, db := range []snapshot.Database{heir, cart} {
					awaitSignIn(t, db, node)
					devtest.Equal(t, "a tenant's keys", keysIn(t, node, db.Number), 0)
				}
				devtest.Equal(t, "keys that are not Leasehold's", keysIn(t, node, foreign), 1)
				d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"policy": {"scripts": true}}`), nil)
			}

			// Neither a new tenantd nor the loss of its users makes a node in service lose keys.
			devtest.Eventually(t, func() error { return node.DoIn(t.Context(), cart.Number, "SET", "new", "v").Error() })
			d.stop()
			run(t, node, 0, append([]string{"ACL", "DELUSER"}, backendUsers(t, node)...)...)
			d.peer()
			awaitSignIn(t, cart, node)
			devtest.Equal(t, "keys written since", keysIn(t, node, cart.Number), 1)
		})
	}
}

func TestNodeThatSavesKeepsOnlyThePresentOwnersKeys(t *testing.T) {
	t.Parallel()
	for _, kind := range []snapshot.Kind{snapshot.KindStandalone, snapshot.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			options, tenant := devstack.ClusterOptions{Name: "shared", Kind: kind, Settings: devstack.Settings{"save": "86400 1"}}, single
			if kind == snapshot.KindCluster {
				options.Primaries = 1
				tenant = func(name string) api.NewTenant { return sharded(name, "shared") }
			}
			cluster := devtest.Cluster(t, options)
			node, d := cluster.Nodes()[0], start(t, tenantd.Config{}, cluster)
			gone, cart := d.create(tenant("gone")).Placement.Databases[0], d.create(tenant("cart")).Placement.Databases[0]
			d.create(tenant("idle")) // the node has been looked at since the others became ready
			run(t, node, gone.Number, "SET", "old", "secret")
			run(t, node, cart.Number, "SET", "old", "v")
			run(t, node, 0, "SAVE")
			d.remove("gone", "deleted")
			heir := d.create(tenant("heir")).Placement.Databases[0]
			devtest.Equal(t, "the successor's database", heir.Number, gone.Number)
			d.create(tenant("later"))

			restartAfter := func(end func() error) {
				d.stop()
				devtest.Check(t, errors.Join(end(), node.Restart(t.Context())))
				devtest.Equal(t, "keys that the node has loaded", keysIn(t, node, heir.Number), 1)
				d = d.peer()
				awaitSignIn(t, heir, node)
			}
			restartAfter(node.Kill)
			devtest.Equal(t, "the successor's keys after a crash", keysIn(t, node, heir.Number), 0)
			devtest.Equal(t, "a neighbour's keys after a crash", keysIn(t, node, cart.Number), 1)

			devtest.Eventually(t, func() error { return node.DoIn(t.Context(), heir.Number, "SET", "new", "v").Error() })
			restartAfter(func() error { return node.Do(t.Context(), "SAVE").Error() })
			devtest.Equal(t, "the successor's keys from a later dump", keysIn(t, node, heir.Number), 1)
			devtest.Equal(t, "a neighbour's keys from a later dump", keysIn(t, node, cart.Number), 1)

			for _, name := range []string{"cart", "idle", "heir", "later"} {
				d.remove(name, "deleted")
			}
			d.must(http.MethodDelete, "/v1/clusters/shared", nil, nil)
			libraries, err := run(t, node, 0, "FUNCTION", "LIST").ToArray()
			devtest.Check(t, err)
			devtest.Equal(t, "libraries left on the node", len(libraries), 0)
		})
	}
}

func TestReplicaLosesOnlyKeysThatCameFromItsOwnDump(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1})
	primary, replica, d := c.Nodes()[0], c.Nodes()[1], start(t, tenantd.Config{}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	run(t, primary, db.Number, "SET", "k", "v")
	resync := func() {
		devtest.Check(t, replica.Restart(t.Context()))
		run(t, replica, 0, append([]string{"REPLICAOF"}, strings.Split(primary.Addr, ":")...)...)
		probe.AwaitReplication(t, primary, replica)
	}

	// It has synced, and been promoted, before tenantd sees that it has restarted.
	d.stop()
	resync()
	run(t, replica, 0, "REPLICAOF", "NO", "ONE")
	d = d.peer()
	awaitSignIn(t, db, replica)
	devtest.Equal(t, "keys from the primary", keysIn(t, replica, db.Number), 1)
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"policy": {"scripts": true}}`), nil)

	// That sync has left a dump, although save is off.
	d.stop()
	devtest.Check(t, replica.Restart(t.Context()))
	devtest.Equal(t, "keys that the node has loaded", keysIn(t, replica, db.Number), 1)
	if canSignIn(db, replica) == nil {
		t.Fatal("the tenant is served before tenantd has looked")
	}
	d.peer()
	awaitSignIn(t, db, replica)
	devtest.Equal(t, "keys from its dump", keysIn(t, replica, db.Number), 0)
}

func TestNodeThatKeepsNothingOnDiskRestartsWithoutTenantd(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1, Settings: devstack.Settings{"repl-diskless-load": "flush-before-load"}})
	d := start(t, tenantd.Config{}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	d.stop()
	for _, node := range c.Nodes() {
		devtest.Check(t, errors.Join(node.Restart(t.Context()), canSignIn(db, node)))
	}
}

func TestAppendOnlyFileKeepsTenantsKeys(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Settings: devstack.Settings{"appendonly": "yes", "appendfsync": "always"}})
	node, d := c.Nodes()[0], start(t, tenantd.Config{}, c)
	db := d.create(single("cart")).Placement.Databases[0]
	run(t, node, db.Number, "SET", "k", "v")
	// A rewritten file starts with a dump.
	run(t, node, 0, "BGREWRITEAOF")
	devtest.Eventually(t, func() error {
		settings, err := run(t, node, 0, "CONFIG", "GET", "dir").AsStrMap()
		manifest, errRead := os.ReadFile(filepath.Join(settings["dir"], "appendonlydir", "appendonly.aof.manifest"))
		if !strings.Contains(string(manifest), ".2.base.rdb") {
			return errors.Join(err, errRead, errors.New("the file is not rewritten"))
		}
		return nil
	})
	// It needs no tenantd, and loses nothing to one.
	for range 2 {
		d.stop()
		devtest.Check(t, errors.Join(node.Restart(t.Context()), canSignIn(db, node)))
		d = d.peer()
		d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"policy": {"scripts": true}}`), nil)
		devtest.Equal(t, "keys", keysIn(t, node, db.Number), 1)
	}
}

func TestNoSlotMovesAtomicallyWhileDatabaseZeroHoldsKeys(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1})
	node, d := c.Nodes()[0], start(t, tenantd.Config{}, c)
	awaitAnswer := func(want string) {
		t.Helper()
		devtest.Eventually(t, func() error {
			err := node.Do(t.Context(), "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "0", "0", "NODE", "nobody").Error()
			if !strings.Contains(fmt.Sprint(err), want) {
				return fmt.Errorf("got %w, want %s", err, want)
			}
			return nil
		})
	}
	const allowed = "nobody"
	run(t, node, 0, "ACL", "SETUSER", "watcher", "on", "+info")
	run(t, node, 0, "SET", "theirs", "v")
	awaitAnswer("NOPERM")
	devtest.Equal(t, "keys in database 0", keysIn(t, node, 0), 1)

	d.stop()
	run(t, node, 0, "DEL", "theirs")
	d = d.peer()
	awaitAnswer(allowed)
	mentions(t, fmt.Sprint(run(t, node, 0, "ACL", "DRYRUN", "watcher", "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "0", "0", "NODE", "n").ToString()), "no permissions")

	run(t, node, 0, "SET", "theirs", "v")
	awaitAnswer("NOPERM")
	d.must(http.MethodDelete, "/v1/clusters/"+c.Name, nil, nil)
	awaitAnswer(allowed)
}
