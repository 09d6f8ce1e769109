package migration

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// external starts a deployment that has notifications of its own on, and registers it.
func external(t *testing.T, stack *devstack.Stack, options devstack.ClusterOptions) *devstack.Cluster {
	t.Helper()
	options.Settings = devstack.Settings{"notify-keyspace-events": "xE", "maxmemory-policy": "allkeys-lfu", "maxmemory-clients": "0"}
	maps.Copy(options.Settings, patient)
	cluster := devtest.Cluster(t, options)
	devtest.RegisterExternal(t, stack, cluster)
	return cluster
}

func signInDirectly(t *testing.T, cluster *devstack.Cluster, database int) *wire.Conn {
	t.Helper()
	c := wire.Dial(t, cluster.Addrs()[0])
	c.Want("+OK", "AUTH", cluster.Admin.Name, cluster.Admin.Password)
	c.Want("+OK", "SELECT", strconv.Itoa(database))
	return c
}

func TestImportUnderLoadWithRollback(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	for _, c := range []struct {
		options  devstack.ClusterOptions
		database int
		to       string
	}{
		{devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone, Replicas: 1}, 3, "solo"},
		{devstack.ClusterOptions{Name: "redis-cluster", Redis: true}, 0, "alpha"},
		{devstack.ClusterOptions{Name: "valkey-cluster", Primaries: 2}, 2, "solo"},
	} {
		t.Run(c.options.Name, func(t *testing.T) {
			const idle = 1000
			source := external(t, stack, c.options)
			n := createTenant(t, stack, api.NewTenant{Clusters: []string{source.Name}, Database: &c.database})
			mode, client := n.Mode, n.signIn(0)
			n.fill(idle)
			if found := scanAll(client, "0", nil); len(found) != idle {
				t.Errorf("SCAN finds %d keys", len(found))
			}
			subscriber, popper := n.signIn(1), n.signIn(1)
			subscriber.Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
			popper.Send("BLPOP", "queue", "0")
			loaded := client.Do("SCRIPT", "LOAD", "return 1").Text
			h := n.startClients()
			h.goOn()

			n.move(c.to)
			n.step("switch")
			// These have to go to an older engine, which takes no dump of theirs.
			writeEveryType(t, client, "small:", 12, false)
			writeEveryType(t, client, "big:", 2500, false)
			for i, step := range words("rollback switch") {
				h.goOn()
				workGroups(t, client, "small:", strconv.Itoa(6+i))
				workGroups(t, client, "big:", strconv.Itoa(6+i))
				want := describeAll(client, false)
				if m := n.step(step); m.Progress.Parity.Repaired > 0 {
					t.Errorf("parity had to repair %+v", m.Progress.Parity.Keys)
				}
				if wantSame(t, describeAll(client, false), want); step == "rollback" {
					n.wantOn(mode, source.Name)
				}
				client.Want(":1", "PUBLISH", "news", step)
				subscriber.Want(fmt.Sprintf(`*["message" "news" %q]`, step))
				client.Want(":1", "EVALSHA", loaded, "0")
			}
			n.step("decommission")
			h.check(n.signIn(0))
			n.wantFilled(idle)
			client.Want(":1", "RPUSH", "queue", "job")
			popper.Want(`*["queue" "job"]`)

			// The source keeps its keys, and gets its settings and its users back as they were.
			wantNotifications(t, source, "xE")
			devtest.Check(t, stack.API.DeleteCluster(t.Context(), source.Name))
			kept := 0
			for _, node := range source.Primaries() {
				kept += probe.Database{Node: node, Number: c.database}.Keys(t)
				if users, err := node.Do(t.Context(), "ACL", "USERS").AsStrSlice(); err != nil || len(users) != 2 {
					t.Errorf("%s has the users %q: %v", node.Name(), users, err)
				}
			}
			if kept < idle {
				t.Errorf("the source has only %d keys left", kept)
			}
		})
	}
}

func TestAServerIsAdoptedWithAllItsDatabasesAndItsEvents(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo")
	source := external(t, stack, devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone})
	write := func(database int) {
		signInDirectly(t, source, database).Want("+OK", "SET", "k", strconv.Itoa(database))
	}
	write(0)
	write(1)
	n := createTenant(t, stack, api.NewTenant{Clusters: words("redis")})
	c, listener := n.signIn(0), n.signIn(1)
	listener.Want(`*["psubscribe"...`, "PSUBSCRIBE", "__keyevent@*")
	c.Want("+OK", "SELECT", "1")
	c.Want(`"1"`, "GET", "k")
	c.Want("+OK", "SET", "brief", "v", "PX", "1")
	listener.Want(`*["pmessage" "__keyevent@*" "__keyevent@1__:expired" "brief"]`)

	// An application that has yet to move starts on a database that the tenant has never selected.
	n.move("solo")
	write(9)
	n.stepOnceAllowed("switch")
	n.await("switched")
	n.step("decommission")
	for _, database := range words("0 1 9") {
		c.Want("+OK", "SELECT", database)
		c.Want(strconv.Quote(database), "GET", "k")
	}
}

func TestAnExternalClusterIsNeverEvictedFromOrWiped(t *testing.T) {
	t.Parallel()
	const keys = 3000
	stack := platform(t, "solo")
	source := external(t, stack, devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone})
	direct, value := signInDirectly(t, source, 0), strings.Repeat("v", 1000)
	run(t, direct, keys, func(i int) []string { return []string{"SET", key(i), value} })
	n := createTenant(t, stack, api.NewTenant{Clusters: words("redis"), Quota: api.QuotaPatch{MemoryBytes: new(int64(mib))}})
	_, err := stack.API.CreateTenant(t.Context(), api.NewTenant{Name: "second", Team: n.Team, Clusters: words("redis"), Database: new(1)})
	wantRefusal(t, err, http.StatusConflict, "has a tenant already")
	_, err = stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: newTenant(t, stack, "solo").Name, To: words("redis")})
	wantRefusal(t, err, http.StatusUnprocessableEntity, "can only leave")

	c := n.signIn(0)
	c.Want(strconv.Quote(value), "GET", key(0))
	run(t, c, keys, func(i int) []string { return []string{"SET", key(keys + i), value} })
	n.start(api.NewMigration{To: words("solo"), MigrationPatch: unhindered()})
	n.until(func(m api.Migration) bool { return strings.Contains(m.Progress.Problem, "over its memory quota") })
	_, err = stack.API.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(32 * mib))}})
	devtest.Check(t, err)
	n.await("ready")

	stop := repeat(t, func(int) error {
		_, err := succeed(direct, words("INCR direct"))
		return err
	})
	n.refused("switch", direct.LocalAddr().String(), "still writes")
	stop()
	stop = repeat(t, func(int) error {
		_, err := succeed(direct, words("INCR direct"), words("GET direct"))
		time.Sleep(20 * time.Millisecond)
		return err
	})
	n.refused("switch", direct.LocalAddr().String(), "point it at the gateway")
	stop()
	written := direct.Do("GET", "direct").String()
	n.step("switch")
	c.Want(written, "GET", "direct")

	// What the old engine cannot hold is in the way of a rollback, and of nothing else.
	c.Want(":1", "HSETEX", "session", "EX", "1000", "FIELDS", "1", "f", "v")
	n.until(func(m api.Migration) bool { return m.Progress.Problem != "" })
	n.update(api.MigrationPatch{Auto: new(true)})
	if n.refused("rollback", "session", "HPEXPIREAT"); n.migration().Auto {
		t.Error("after a refused rollback, the migration would still decommission itself")
	}
	c.Want(":1", "DEL", "session")
	n.await("switched")
	n.step("rollback")

	_, err = stack.API.DeleteTenant(t.Context(), n.Name)
	devtest.Check(t, err)
	direct.Want(fmt.Sprint(":", 2*keys+1), "DBSIZE")
}

func TestALossOnTheNewSideDoesNotEmptyTheExternalCluster(t *testing.T) {
	t.Parallel()
	const keys = 500
	stack := platform(t, "solo")
	direct := signInDirectly(t, external(t, stack, devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone}), 0)
	run(t, direct, keys, func(i int) []string { return []string{"SET", key(i), key(i)} })
	direct.Want("+PONG", "PING")
	// No client ever comes, and the tenant is measured all the same.
	n := &tenant{CreatedTenant: devtest.Tenant(t, stack, api.NewTenant{Clusters: words("redis")}), t: t, stack: stack, api: stack.API}
	n.move("solo")
	n.step("switch")

	node := stack.Cluster("solo").Primaries()[0]
	devtest.Check(t, node.Kill())
	devtest.Check(t, node.Restart(t.Context()))
	n.until(func(m api.Migration) bool { return strings.Contains(m.Progress.Problem, "may have lost keys") })
	// It stays so once the cache has filled again.
	c := n.signIn(0)
	devtest.Eventually(t, func() error { return asError(c.Do("SET", "first", "v")) })
	run(t, c, keys, func(i int) []string { return []string{"SET", key(keys + i), "v"} })
	n.refused("rollback", "has restarted", "accept_loss")
	n.refused("decommission", "may be the only one")
	n.stepAcceptingLoss("decommission", "done")
	direct.Want(fmt.Sprint(":", keys), "DBSIZE")
	direct.Want(strconv.Quote(key(0)), "GET", key(0))
}
