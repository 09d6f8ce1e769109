package upgrades

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// place is a database on a cluster.
type place struct {
	cluster  string
	database int
}

// owners returns the value of the key "owner" in each database that has one.
func (p platform) owners() map[place]string {
	p.t.Helper()
	const highest = 12
	owners := map[place]string{}
	for _, cluster := range p.Clusters {
		for number := 1; number <= highest; number++ {
			values, err := cluster.Primaries()[0].DoIn(p.t.Context(), number, "MGET", "owner").AsStrSlice()
			if devtest.Check(p.t, err); values[0] != "" {
				owners[place{cluster.Name, number}] = values[0]
			}
		}
	}
	return owners
}

// users returns every node's, with their rules.
func (p platform) users() (all []string) {
	p.t.Helper()
	for _, cluster := range p.Clusters {
		for _, node := range cluster.Nodes() {
			lines, err := node.Do(p.t.Context(), "ACL", "LIST").AsStrSlice()
			devtest.Check(p.t, err)
			all = append(all, lines...)
		}
	}
	return all
}

// inhabit creates a tenant whose key "owner" holds its name.
func (p platform) inhabit(name, cluster string) api.CreatedTenant {
	p.t.Helper()
	tenant := p.create(name, cluster)
	p.signIn(tenant).Want("+OK", "SET", "owner", name)
	return tenant
}

// vacate deletes a tenant of a standalone cluster. Its database is not handed out again
// while a replica still has its keys.
func (p platform) vacate(tenant, cluster string) {
	p.t.Helper()
	_, err := p.API.DeleteTenant(p.t.Context(), tenant)
	devtest.Check(p.t, err)
	nodes := p.Cluster(cluster).Nodes()
	probe.AwaitReplication(p.t, nodes[0], nodes[1:]...)
}

func (p platform) placeOf(tenant string) place {
	p.t.Helper()
	db := probe.Locate(p.t, p.Stack, tenant).Placement.Databases[0]
	return place{db.Cluster, db.Number}
}

func (p platform) health(cluster string) api.Cluster {
	p.t.Helper()
	health, err := p.API.GetCluster(p.t.Context(), cluster)
	devtest.Check(p.t, err)
	return health
}

// rejoin restarts a standalone cluster's replica, which by itself would come back as a primary.
func (p platform) rejoin(cluster string, restart func(context.Context) error) {
	p.t.Helper()
	ctx, nodes := p.t.Context(), p.Cluster(cluster).Nodes()
	host, port, err := net.SplitHostPort(nodes[0].Addr)
	devtest.Check(p.t, errors.Join(err, restart(ctx)))
	devtest.Check(p.t, nodes[1].Do(ctx, "REPLICAOF", host, port).Error())
}

func aclFileOf(t *testing.T, node *devstack.Node) string {
	t.Helper()
	settings, err := node.Do(t.Context(), "CONFIG", "GET", "dir", "aclfile").AsStrMap()
	devtest.Check(t, err)
	return filepath.Join(settings["dir"], settings["aclfile"])
}

func (p platform) wantConflict(err error, parts ...string) {
	p.t.Helper()
	if api.Status(err) != http.StatusConflict {
		p.t.Fatalf("got %v, want a conflict", err)
	}
	mentions(p.t, err.Error(), parts...)
}

// history is a platform that has gone on in every dangerous way since a backup.
type history struct {
	platform
	backup     string
	tenants    map[string]api.CreatedTenant
	migrations map[string]string
}

// makeHistory names each tenant for what the backup has wrong about it.
func makeHistory(t *testing.T) history {
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		standalone("old", 1), {Name: "new", Primaries: 1}, standalone("quiet", 0),
	}})
	h := history{platform: p, tenants: map[string]api.CreatedTenant{}, migrations: map[string]string{}}
	ctx, replica := t.Context(), p.Cluster("old").Nodes()[1]
	for _, name := range []string{"deleting", "deleted", "nothing", "moved", "copying", "switched", "fencing", "cancelled"} {
		h.tenants[name] = p.inhabit(name, "old")
	}
	h.tenants["elsewhere"] = p.inhabit("elsewhere", "quiet")
	for _, name := range []string{"copying", "switched", "fencing", "cancelled"} {
		h.migrations[name] = p.migrate(name, "new")
	}
	p.step(h.migrations["switched"], "switch")
	for _, id := range h.migrations {
		p.awaitSync(id)
	}

	// A delete cannot finish while a node is down.
	devtest.Check(t, replica.Stop())
	var deleting sync.WaitGroup
	defer deleting.Wait()
	deleting.Go(func() {
		if _, err := p.API.DeleteTenant(ctx, "deleting"); err != nil {
			t.Error(err)
		}
	})
	p.awaitReply(h.tenants["deleting"].Credential, "-WRONGPASS", "PING")
	h.backup = p.backUp()
	// As if the backup had been taken a moment into the switch.
	psql(t, h.backup, "--command", "UPDATE migrations SET fencing = true WHERE id = '"+h.migrations["fencing"]+"'")
	p.rejoin("old", replica.Restart)
	deleting.Wait()

	p.vacate("deleted", "old")
	for i, name := range []string{"first-heir", "second-heir"} {
		if h.tenants[name] = p.inhabit(name, "old"); p.placeOf(name).database != i+2 {
			t.Fatalf("%s is in %v", name, p.placeOf(name))
		}
	}
	p.inhabit("newcomer", "old")
	moving := p.migrate("moved", "new")
	p.step(h.migrations["fencing"], "switch")
	p.step(h.migrations["cancelled"], "cancel")
	p.step(h.migrations["copying"], "switch", "decommission")
	p.step(h.migrations["switched"], "rollback", "cancel")
	p.step(moving, "switch", "decommission")
	p.awaitSync(h.migrations["fencing"])
	// Any write after the restore takes the version past those that were lost.
	psql(t, h.backup, "--command", "UPDATE registry SET version = next_stamp(version)")
	return h
}

// intact ends the test unless the keys are as they were.
func (h history) intact(owners map[place]string) {
	h.t.Helper()
	if now := h.owners(); !maps.Equal(now, owners) {
		h.t.Fatalf("the databases hold\n%v, and held\n%v", now, owners)
	}
}

// checkLeftAlone follows the restore.
func (h history) checkLeftAlone(owners map[place]string, users []string) {
	t := h.t
	devtest.Eventually(t, func() error {
		h.intact(owners)
		if err := h.API.Ready(t.Context()); err != nil {
			return err
		}
		for _, cluster := range []string{"old", "new", "quiet"} {
			if health := h.health(cluster); !health.StaleRegistry {
				return fmt.Errorf("cluster %s has %+v", cluster, health)
			}
			for path, want := range map[string]string{"/v1/checkup": "leasehold recover", "/metrics": fmt.Sprintf("stale_registry{cluster=%q} 1", cluster)} {
				server := map[string]api.Client{"/v1/checkup": h.API, "/metrics": h.TenantdHTTP}[path]
				if page, err := server.Text(t.Context(), path); !strings.Contains(page, want) {
					return errors.Join(fmt.Errorf("%s lacks %s", path, want), err)
				}
			}
		}
		for name, id := range h.migrations {
			if problem := h.migration(id).Progress.Problem; !strings.Contains(problem, "later registry") {
				return fmt.Errorf("the migration of %s has the problem %q", name, problem)
			}
		}
		return nil
	})
	mentions(t, fmt.Sprint(h.health("old").Warnings), "leasehold recover")
	devtest.Eventually(t, func() error {
		if !strings.Contains(readText(t, h.Tenantd.LogPath()), "has seen a later registry") {
			return errors.New("the log does not say so")
		}
		return nil
	})

	_, err := h.API.CreateTenant(t.Context(), api.NewTenant{Name: "early", Team: devstack.Demo, Mode: snapshot.ModeSingle, Clusters: []string{"old"}})
	h.wantConflict(err, "has seen a later registry")
	_, err = h.API.CreateTenant(t.Context(), api.NewTenant{Name: "early", Team: devstack.Demo})
	h.wantConflict(err, "waiting to be recovered")
	_, err = h.API.CreateMigration(t.Context(), api.NewMigration{Tenant: "nothing", To: []string{"quiet"}})
	h.wantConflict(err, "later registry")
	_, err = h.API.DecommissionMigration(t.Context(), h.migrations["switched"], api.Step{})
	h.wantConflict(err, "later registry")

	_, err = h.API.UpdateTenant(t.Context(), "elsewhere", api.TenantPatch{Policy: api.PolicyPatch{TimeoutMS: new(int64(100))}})
	h.wantConflict(err, "later registry")

	// The gateway serves on from where the tenants have gone.
	for _, name := range []string{"nothing", "cancelled", "elsewhere", "moved", "copying", "switched", "fencing", "first-heir"} {
		h.awaitReply(h.tenants[name].Credential, strconv.Quote(name), "GET", "owner")
	}
	h.awaitReply(h.tenants["deleted"].Credential, "-WRONGPASS", "PING")
	h.intact(owners)
	now := h.users()
	for _, line := range slices.Concat(users, now) {
		// A cluster whose nodes have seen nothing later has a worker for each term.
		if slices.Contains(users, line) != slices.Contains(now, line) && !strings.Contains(line, "-worker-") {
			t.Errorf("this has come or gone: %.110s", line)
		}
	}
}

// checkRecovery follows checkLeftAlone.
func (h history) checkRecovery(owners map[place]string) {
	t := h.t
	const onOld = "2 deleting abandoned 3 deleted displaced 4 nothing kept 5 moved displaced 6 copying displaced " +
		"7 switched abandoned 8 fencing displaced 9 cancelled kept 10"
	mentions(t, h.cli("clusters", "recover", "old"), onOld, "unclaimed", "drop tenant/newcomer", "Nothing has been changed")
	mentions(t, h.cli("clusters", "recover", "new"), "switched displaced")
	mentions(t, h.cli("clusters", "recover", "old", "--apply"), onOld, "The registry is recovered")
	_, err := h.API.RecoverCluster(t.Context(), "old")
	h.wantConflict(err, "nothing to recover")

	for _, name := range []string{"nothing", "cancelled", "elsewhere"} {
		h.awaitReply(h.tenants[name].Credential, strconv.Quote(name), "GET", "owner")
	}
	if phase := h.migration(h.migrations["cancelled"]).Phase; phase != "cancelled" {
		t.Errorf("the migration that was cancelled is in phase %s", phase)
	}
	if _, err := h.API.GetTenant(t.Context(), "deleting"); api.Status(err) != http.StatusNotFound {
		t.Errorf("the tenant that was being deleted gives %v", err)
	}
	for _, name := range []string{"deleted", "moved", "copying", "switched", "fencing"} {
		mentions(t, h.cli("tenants", "show", name), "the registry was restored")
		h.cli("tenants", "resume", name)
		credential := h.tenants[name].Credential
		if name == "deleted" {
			h.awaitReply(credential, "-WRONGPASS", "PING")
			credential = h.addCredential(name)
		}
		h.awaitReply(credential, ":0", "DBSIZE")
		_, err := h.API.DeleteTenant(t.Context(), name)
		devtest.Check(t, err)
	}
	h.signIn(h.create("later", "old")).Want(":0", "DBSIZE")
	h.intact(owners)

	h.awaitUnclaimed("old", 2, 3, 7, 8, 10)
	devtest.Check(t, h.Cluster("old").Primaries()[0].DoIn(t.Context(), 2, "FLUSHDB", "ASYNC").Error())
	h.awaitUnclaimed("old", 3, 7, 8, 10)
	if h.create("reclaiming", "old"); h.placeOf("reclaiming").database != 2 {
		t.Errorf("the next tenant is in %v", h.placeOf("reclaiming"))
	}
}

func (p platform) awaitUnclaimed(cluster string, want ...int) {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		if got := p.health(cluster).Unclaimed; !slices.Equal(got, want) {
			return fmt.Errorf("the unclaimed databases are %v, want %v", got, want)
		}
		return nil
	})
}

func TestStaleBackupHarmsNoDataAndIsRecoveredFrom(t *testing.T) {
	t.Parallel()
	h := makeHistory(t)
	devtest.Check(t, h.Tenantd.Stop())
	// This node then has the keys, and nothing that tells whose they are.
	h.rejoin("old", h.Cluster("old").Nodes()[1].RestartEmpty)
	owners, users := h.owners(), h.users()
	h.promote(h.backup)
	devtest.Check(t, h.Tenantd.Restart(t.Context()))
	h.checkLeftAlone(owners, users)
	h.checkRecovery(owners)
}

func TestLaggingReplicaUnderARunningTenantdHarmsNoDataAndALaterBackupMendsIt(t *testing.T) {
	t.Parallel()
	h := makeHistory(t)
	latest, owners, users := h.backUp(), h.owners(), h.users()
	h.promote(h.backup)
	h.checkLeftAlone(owners, users)

	h.promote(latest)
	for _, name := range []string{"moved", "copying", "switched", "fencing"} {
		h.awaitReply(h.tenants[name].Credential, strconv.Quote(name), "GET", "owner")
	}
	h.create("later", "old")
	h.step(h.migrations["fencing"], "rollback")
	h.intact(owners)
}

func TestBackupThatIsNotStaleAndNodeWithOldUsersNeedNoStep(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 1)}})
	ctx, replica := t.Context(), p.Cluster("solo").Nodes()[1]
	aclFile := aclFileOf(t, replica)
	p.inhabit("gone", "solo")
	oldUsers := readText(t, aclFile)
	mentions(t, oldUsers, "-mark-")
	p.vacate("gone", "solo")
	cart := p.inhabit("cart", "solo")

	dump := filepath.Join(t.TempDir(), "registry.sql")
	postgresTool(t, "pg_dump", "--file", dump, p.Postgres.URL())
	// This takes a version, which the gateway sees, and is no loss.
	p.cli("console")
	devtest.Check(t, errors.Join(p.Tenantd.Stop(), replica.Stop(), os.WriteFile(aclFile, []byte(oldUsers), 0o600)))
	p.rejoin("solo", replica.Restart)
	restored, err := p.Postgres.NewDatabase(ctx)
	devtest.Check(t, err)
	psql(t, restored, "--single-transaction", "--file", dump)
	p.promote(restored)
	devtest.Check(t, p.Tenantd.Restart(ctx))

	p.awaitReply(cart.Credential, `"cart"`, "GET", "owner")
	p.inhabit("later", "solo")
	_, err = p.API.DeleteTenant(ctx, "cart")
	devtest.Check(t, err)
	if got, want := p.owners(), (map[place]string{{"solo", 3}: "later"}); !maps.Equal(got, want) {
		t.Errorf("the databases hold %v", got)
	}
}

func TestNothingIsWipedOrServedWhileTheOnlyNodeThatSawTheLaterRegistryIsDown(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 1)}})
	ctx, primary, replica := t.Context(), p.Cluster("solo").Nodes()[0], p.Cluster("solo").Nodes()[1]
	gone := p.inhabit("gone", "solo")
	backup, aclFile := p.backUp(), aclFileOf(t, primary)
	oldUsers := readText(t, aclFile)
	p.vacate("gone", "solo")
	p.inhabit("heir", "solo")

	// So is a node that missed those changes, copied the keys, and was promoted.
	devtest.Check(t, errors.Join(p.Tenantd.Stop(), replica.Stop(), os.WriteFile(aclFile, []byte(oldUsers), 0o600)))
	devtest.Check(t, primary.Do(ctx, "ACL", "LOAD").Error())
	p.loseGateways()
	p.promote(backup)
	devtest.Check(t, p.Tenantd.Restart(ctx))
	p.wantNoSnapshot("cannot be verified")
	_, err := p.API.DeleteTenant(ctx, "gone")
	p.wantConflict(err, "cannot be verified")
	mentions(t, p.cli("recover"), replica.Addr)
	if got, want := p.owners(), (map[place]string{{"solo", 2}: "heir"}); !maps.Equal(got, want) {
		t.Fatalf("the databases hold %v", got)
	}

	p.rejoin("solo", replica.Restart)
	devtest.Eventually(t, func() error {
		if !p.health("solo").StaleRegistry {
			return errors.New("the registry is not taken as stale")
		}
		return nil
	})
	if got := p.owners()[place{"solo", 2}]; got != "heir" {
		t.Errorf("with the node back, the database holds %q", got)
	}
	mentions(t, p.cli("recover", "--apply"), "displace tenant/gone")
	devtest.Check(t, p.Gateways[0].Restart(ctx))
	p.awaitReply(gone.Credential, "-WRONGPASS", "PING")
	p.cli("tenants", "resume", "gone")
	p.awaitReply(p.addCredential("gone"), ":0", "DBSIZE")
}
