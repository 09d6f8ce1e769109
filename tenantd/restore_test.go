package tenantd_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func sanitizing(t *testing.T, node *devstack.Node) string {
	t.Helper()
	config, err := run(t, node, 0, "CONFIG", "GET", engine.SanitizeSetting).AsStrMap()
	devtest.Check(t, err)
	return config[engine.SanitizeSetting]
}

// awaitRestore waits until a node has a setting, and a tenant may or may not run RESTORE there.
func awaitRestore(t *testing.T, node *devstack.Node, db snapshot.Database, setting string, allowed bool) {
	t.Helper()
	devtest.Eventually(t, func() error {
		answer, err := node.Do(t.Context(), "ACL", "DRYRUN", db.ReadWrite.Name, "SELECT", fmt.Sprint(db.Number)).ToString()
		if err != nil || answer != "OK" {
			return errors.Join(err, errors.New("the tenant has no user"))
		}
		refusal := fmt.Sprint(signIn(t, node, db.ReadWrite, db.Number)("RESTORE", "k", "0", "payload"))
		if got := sanitizing(t, node); got != setting || strings.Contains(refusal, "NOPERM") == allowed {
			return fmt.Errorf("%s has the setting %q, and answers RESTORE with %s", node.Addr, got, refusal)
		}
		return nil
	})
}

func TestTenantsHaveRestoreOnlyWhereItIsSanitized(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1, Settings: devstack.Settings{engine.SanitizeSetting: "no"}})
	d, node := start(t, tenantd.Config{}), c.Nodes()[0]
	var registered api.Cluster
	d.must(http.MethodPost, "/v1/clusters", c.Registration(), &registered)
	mentions(t, fmt.Sprint(registered.Warnings), `sanitize-dump-payload is "no"; set it to clients`)
	db := d.create(single("cart")).Placement.Databases[0]
	for _, node := range c.Nodes() {
		devtest.Equal(t, "the setting once a tenant is active", sanitizing(t, node), "clients")
		awaitRestore(t, node, db, "clients", true)
	}

	run(t, node, 0, "CONFIG", "SET", engine.SanitizeSetting, "no")
	awaitRestore(t, node, db, "clients", true)

	// The node comes back with its old configuration file, and no tenantd to put that right.
	d.stop()
	devtest.Check(t, node.Restart(t.Context()))
	awaitRestore(t, node, db, "no", false)
	devtest.Check(t, signIn(t, node, db.ReadWrite, db.Number)("SET", "k", "v"))
	d = d.peer()
	awaitRestore(t, node, db, "clients", true)

	for _, name := range backendUsers(t, node) {
		if strings.Contains(name, "-worker-") {
			run(t, node, 0, "ACL", "SETUSER", name, "-config|set")
		}
	}
	run(t, node, 0, "CONFIG", "SET", engine.SanitizeSetting, "no")
	awaitRestore(t, node, db, "no", false)
	mentions(t, d.text("/v1/checkup"), engine.SanitizeSetting, "denies tenants RESTORE")
	run(t, node, 0, "CONFIG", "SET", engine.SanitizeSetting, "yes")
	awaitRestore(t, node, db, "yes", true)
}

func TestNodeThatJoinsIsMadeToSanitize(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1, Settings: devstack.Settings{engine.SanitizeSetting: "no"}})
	db := start(t, tenantd.Config{}, c).create(sharded("cart")).Placement.Databases[0]
	added, err := c.AddPrimary(t.Context())
	devtest.Check(t, err)
	awaitRestore(t, added, db, "clients", true)
}

func TestExternalServerKeepsItsSettings(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Name: "legacy", Settings: devstack.Settings{engine.SanitizeSetting: "no"}})
	d, registration := start(t, tenantd.Config{}, solo(t, devstack.ClusterOptions{})), c.Registration()
	registration.Kind = snapshot.KindExternal
	d.must(http.MethodPost, "/v1/clusters", registration, nil)
	adopted := single("cart")
	adopted.Clusters = []string{"legacy"}
	for _, db := range d.create(adopted).Placement.Databases {
		if db.Cluster == "legacy" {
			awaitRestore(t, c.Nodes()[0], db, "no", true)
			return
		}
	}
	t.Error("the tenant has no database on the server")
}

// A node stalls while it describes changed users for its ACL file, so a save must not change every tenant's.
func TestANewTenantChangesNoOtherTenantsUsers(t *testing.T) {
	t.Parallel()
	const tenants = 10
	c := solo(t, devstack.ClusterOptions{})
	d, node := start(t, tenantd.Config{}, c), c.Nodes()[0]
	for i := range tenants {
		earlier := single(fmt.Sprint("earlier-", i))
		earlier.Quota.MemoryBytes = new(int64(4 * mib))
		d.create(earlier)
	}
	d.stop()
	d = d.peer() // It learns how the node started from the node alone.
	before := devtest.Calls(t, "acl|setuser", node)
	db := d.create(single("cart")).Placement.Databases[0]
	if writes := devtest.Calls(t, "acl|setuser", node) - before; writes >= 2*tenants {
		t.Errorf("users were written %d times", writes)
	}

	d.stop()
	devtest.Check(t, node.Restart(t.Context()))
	awaitRestore(t, node, db, "clients", true)
}

func TestASettingMadeByHandIsNotTakenToSurviveARestart(t *testing.T) {
	t.Parallel()
	set := []string{"CONFIG", "SET", engine.SanitizeSetting, engine.SanitizeClients}
	for name, commands := range map[string][][]string{"set": {set}, "set, and the statistics reset": {set, {"CONFIG", "RESETSTAT"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := solo(t, devstack.ClusterOptions{Settings: devstack.Settings{engine.SanitizeSetting: "no"}})
			node := c.Nodes()[0]
			for _, command := range commands {
				run(t, node, 0, command...)
			}
			d := start(t, tenantd.Config{}, c)
			db := d.create(single("cart")).Placement.Databases[0]
			awaitRestore(t, node, db, "clients", true)

			d.stop()
			devtest.Check(t, node.Restart(t.Context()))
			awaitRestore(t, node, db, "no", false)
		})
	}
}
