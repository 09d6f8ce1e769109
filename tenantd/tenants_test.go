package tenantd_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func TestNewTenantHasTheDefaultsAndUsersOnEveryNode(t *testing.T) {
	a := alpha(t)
	d := start(t, tenantd.Config{}, a)
	created, err := d.CreateTenant(t.Context(), sharded("cart"))
	devtest.Check(t, err)
	tenant := d.served("cart")

	devtest.Equal(t, "username", created.Credential.Username, "cart")
	devtest.Equal(t, "clusters", fmt.Sprint(created.Clusters), "[alpha]")
	devtest.Equal(t, "mode", tenant.Mode, snapshot.ModeSharded)
	devtest.Equal(t, "quota", tenant.Quota, snapshot.Quota{MemoryBytes: 64 * mib, OpsPerSecond: 50_000, BytesPerSecond: 100 * mib, Connections: 1000, Databases: 16})
	devtest.Equal(t, "policy", tenant.Policy, snapshot.Policy{
		Eviction: "volatile-lru", TimeoutMS: 1000, PartialReads: "fail", Scripts: true, ReadFrom: "primary", MaxCommandMS: 250, ScriptMemoryBytes: 64 * mib,
	})
	devtest.Equal(t, "credential", tenant.Credentials[0], snapshot.Credential{ID: created.Credential.ID, SecretHash: snapshot.HashSecret(created.Credential.Secret)})
	devtest.Equal(t, "database", tenant.Placement.Databases[0].Number, 2)
	devtest.Check(t, canSignIn(tenant.Placement.Databases[0], a.Nodes()...))
	devtest.Equal(t, "addresses", fmt.Sprint(d.snapshot().Clusters[0].Addrs), fmt.Sprint(slices.Sorted(slices.Values(a.Addrs()))))
	devtest.Equal(t, "reserved", d.cluster("alpha").ReservedBytes, 64*mib)
}

func TestNamedClustersAreWeightedByTheirPrimaries(t *testing.T) {
	d := start(t, tenantd.Config{}, alpha(t), beta(t))
	placement := d.create(sharded("wide", "beta", "alpha")).Placement
	devtest.Equal(t, "partitions", fmt.Sprint(placement.Partitions), "[{beta 1024} {alpha 3072}]")
	devtest.Equal(t, "home", placement.Home, "alpha")
	devtest.Equal(t, "reserved on beta", d.cluster("beta").ReservedBytes, 16*mib)

	d.refuses(http.MethodPost, "/v1/tenants", sharded("lost", "gamma"), http.StatusUnprocessableEntity, "body.clusters", "gamma")
	wrongKind := single("lost")
	wrongKind.Clusters = []string{"alpha"}
	d.refuses(http.MethodPost, "/v1/tenants", wrongKind, http.StatusUnprocessableEntity, "body.clusters", "standalone")
}

func TestTenantTooLargeForOneClusterIsSpreadOrRefused(t *testing.T) {
	d := start(t, tenantd.Config{}, alpha(t), beta(t))
	d.refuses(http.MethodPost, "/v1/tenants", sized(sharded("huge"), 2048*mib), http.StatusConflict, "short by 71")
	devtest.Equal(t, "databases", len(d.create(sized(sharded("large"), 1200*mib)).Placement.Databases), 2)
}

func TestBackendUsersCannotLeaveTheirDatabase(t *testing.T) {
	for _, c := range []deployment{alpha(t), solo(t, devstack.ClusterOptions{})} {
		d := start(t, tenantd.Config{}, c)
		request := map[snapshot.Kind]func(string) api.NewTenant{
			snapshot.KindStandalone: single, snapshot.KindCluster: func(name string) api.NewTenant { return sharded(name) },
		}[c.Kind]
		mine, theirs := d.create(request("mine")), d.create(request("theirs"))
		db, other := mine.Placement.Databases[0], theirs.Placement.Databases[0].Number
		node, number, own := owner(t, c, "k"), strconv.Itoa(other), strconv.Itoa(db.Number)
		run(t, node, other, "SET", "k", "theirs")
		devtest.Check(t, signIn(t, node, db.ReadWrite, db.Number)("MSET", "k", "mine", "{k}2", "mine"))

		for _, user := range usersOf(db) {
			do := signIn(t, node, user, db.Number)
			devtest.Check(t, do("EVAL", "return redis.call('GET', KEYS[1])", "1", "k"))
			for _, command := range [][]string{
				{"SELECT", number}, {"SELECT", "0"}, {"SWAPDB", own, number}, {"MOVE", "{k}2", number},
				{"COPY", "k", "k", "DB", number, "REPLACE"}, {"COPY", "k", "k", "REPLACE", "DB", number},
				{"FLUSHALL"}, {"FLUSHDB"}, {"INFO"}, {"CLUSTER", "FLUSHSLOT", "7629"}, {"PUBSUB", "CHANNELS"},
				{"PUBLISH", theirs.ID.ChannelPrefix() + "news", "x"},
			} {
				if err := do(command...); err == nil || !strings.Contains(err.Error(), "NOPERM") {
					t.Errorf("%s ran %v: %v", user.Name, command, err)
				}
				err := do(append([]string{"EVAL", "return redis.call(unpack(ARGV))", "1", "k"}, command...)...)
				if err == nil || !strings.Contains(err.Error(), "ACL failure") && !strings.Contains(err.Error(), "not allowed from script") {
					t.Errorf("%s ran %v from Lua: %v", user.Name, command, err)
				}
			}
		}
		if err := signIn(t, node, db.ReadOnly, db.Number)("SET", "k", "x"); err == nil {
			t.Error("the read-only user wrote")
		}
		gateway := signIn(t, node, d.snapshot().Clusters[0].Gateway, snapshot.LedgerDatabase)
		devtest.Check(t, gateway("HSET", snapshot.LedgerKeys+"{k}", "f", "v"))
		if gateway("SELECT", number) == nil || gateway("SELECT", "0") == nil || gateway("HSET", "{k}3", "f", "v") == nil {
			t.Error("the gateway user left the ledger")
		}
		value, err := run(t, node, other, "GET", "k").ToString()
		devtest.Check(t, err)
		devtest.Equal(t, "the neighbour's value", value, "theirs")
		devtest.Equal(t, "the neighbour's keys", keyCount(t, other, node), 1)
	}
}

func TestDeleteWipesOnlyThatTenantAndFreesItsDatabases(t *testing.T) {
	a, b := alpha(t), beta(t)
	d := start(t, tenantd.Config{}, a, b)
	doomed, kept := d.create(sharded("doomed", "alpha", "beta")), d.create(sharded("kept", "alpha"))
	onAlpha, onBeta := doomed.Placement.Databases[0], doomed.Placement.Databases[1]
	fill(t, a, onAlpha.Number)
	fill(t, b, onBeta.Number)
	fill(t, a, kept.Placement.Databases[0].Number)
	for _, tenant := range []snapshot.Tenant{doomed, kept} {
		key := tenant.ID.LedgerPrefix() + "scripts"
		run(t, owner(t, a, key), snapshot.LedgerDatabase, "SET", key, "x")
	}
	connection := signIn(t, b.Nodes()[0], onBeta.ReadWrite, onBeta.Number)
	flushes := devtest.Calls(t, "flushdb", b.Nodes()[0])

	d.remove("doomed", "deleted")

	checkVacated(t, onAlpha, a.Nodes()...)
	checkVacated(t, onBeta, b.Nodes()...)
	devtest.Equal(t, "FLUSHDB calls", devtest.Calls(t, "flushdb", b.Nodes()[0]), flushes)
	devtest.Equal(t, "the neighbour's keys", keyCount(t, kept.Placement.Databases[0].Number, a.Primaries()...), 4000)
	devtest.Equal(t, "ledger keys", keyCount(t, snapshot.LedgerDatabase, a.Primaries()...), 1)
	key := kept.ID.LedgerPrefix() + "scripts"
	run(t, owner(t, a, key), snapshot.LedgerDatabase, "GET", key)
	if connection("SET", "k", "v") == nil {
		t.Error("an open connection still works")
	}
	devtest.Equal(t, "reserved on beta", d.cluster("beta").ReservedBytes, 0)

	again := d.create(sharded("doomed", "alpha"))
	devtest.Equal(t, "database", again.Placement.Databases[0].Number, onAlpha.Number)
	if again.ID == doomed.ID || again.Placement.Databases[0].ReadWrite.Name == onAlpha.ReadWrite.Name {
		t.Error("an id or a user name was used again")
	}
}

func TestDeleteWaitsForANodeThatIsDown(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{Replicas: 1})
	primary, replica := c.Nodes()[0], c.Nodes()[1]
	d := start(t, tenantd.Config{NodeWait: 2 * time.Second}, c)
	db := d.create(single("doomed")).Placement.Databases[0]
	fill(t, c, db.Number)
	devtest.Check(t, replica.Kill())

	d.remove("doomed", "deleting")
	checkVacated(t, db, primary)
	devtest.Equal(t, "tenants served", len(d.snapshot().Tenants), 0)
	d.refuses(http.MethodPost, "/v1/tenants/doomed/credentials", nil, http.StatusConflict, "being deleted")
	if d.create(single("next")).Placement.Databases[0].Number == db.Number {
		t.Error("the database was handed out before every node was checked")
	}

	devtest.Check(t, replica.Restart(t.Context()))
	d.awaitGone("doomed")
	checkRevoked(t, db, replica)
}

func TestDatabaseThatHoldsDataIsNeitherHandedOutNorWiped(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	node := c.Nodes()[0]
	run(t, node, 2, "SET", "there", "before")
	// With no timed looks, placement cannot know of the second key.
	d := start(t, tenantd.Config{Interval: time.Hour}, c)
	run(t, node, 3, "SET", "there", "since")

	devtest.Equal(t, "database", d.create(single("cart")).Placement.Databases[0].Number, 4)
	d.remove("cart", "deleted")
	devtest.Equal(t, "foreign keys", keyCount(t, 2, node)+keyCount(t, 3, node), 2)
}

func TestAnotherRegistrysTenantsAreLeftAlone(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	first := start(t, tenantd.Config{}, c).create(single("cart")).Placement.Databases[0]
	second := start(t, tenantd.Config{}, c).create(single("cart")).Placement.Databases[0]
	if first.Number == second.Number || first.ReadWrite.Name == second.ReadWrite.Name {
		t.Errorf("both registries have database %d or user %s", first.Number, first.ReadWrite.Name)
	}
	devtest.Check(t, canSignIn(first, c.Nodes()...))
}

func TestCreateOnADeadPrimaryIsWithdrawn(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{NodeWait: time.Second}, c)
	devtest.Check(t, c.Nodes()[0].Kill())
	d.refuses(http.MethodPost, "/v1/tenants", single("cart"), http.StatusServiceUnavailable, c.Addrs()[0])
	d.refuses(http.MethodGet, "/v1/tenants/cart", nil, http.StatusNotFound)
	devtest.Equal(t, "reserved", d.cluster("solo").ReservedBytes, 0)
}

// race sends count creates at once through the daemons, and counts successes.
func race(t *testing.T, daemons []*daemon, count int, tenant func(i int) api.NewTenant) (created int) {
	errs := make([]error, count)
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { _, errs[i] = daemons[i%len(daemons)].CreateTenant(t.Context(), tenant(i)) })
	}
	group.Wait()
	for _, err := range errs {
		if err == nil {
			created++
		} else if api.Status(err) != http.StatusConflict {
			t.Error(err)
		}
	}
	return created
}

func TestConcurrentCreatesNeverShareADatabaseOrOverbook(t *testing.T) {
	t.Parallel()
	// Each holds (0.85 × 512 MiB) / 1.2 = 362 MiB, or 11 tenants of 32 MiB.
	first := launch(t, tenantd.Config{})
	daemons := []*daemon{first, first.peer(), first.peer()}
	first.prepare(solo(t, devstack.ClusterOptions{Name: "one"}), solo(t, devstack.ClusterOptions{Name: "two"}))

	devtest.Equal(t, "created", race(t, daemons, 30, func(i int) api.NewTenant { return sized(single(fmt.Sprint("t", i)), 32*mib) }), 22)
	databases := map[string]bool{}
	for _, tenant := range first.snapshot().Tenants {
		db := tenant.Placement.Databases[0]
		databases[fmt.Sprint(db.Cluster, db.Number)] = true
	}
	devtest.Equal(t, "distinct databases", len(databases), 22)
	devtest.Equal(t, "created under one name", race(t, daemons, 9, func(int) api.NewTenant { return sized(single("same"), mib) }), 1)
}

func TestBudgetHoldsUnderConcurrentCreatesAndPatches(t *testing.T) {
	t.Parallel()
	d := start(t, tenantd.Config{}, solo(t, devstack.ClusterOptions{}))
	d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"memory_bytes": 10485760, "ops_per_second": 300000}}`), nil)
	devtest.Equal(t, "created", race(t, []*daemon{d, d.peer()}, 12, func(i int) api.NewTenant { return sized(single(fmt.Sprint("t", i)), 2*mib) }), 5)

	path := "/v1/tenants/" + d.snapshot().Tenants[0].Name
	d.refuses(http.MethodPatch, path, raw(`{"quota": {"memory_bytes": 3145728}}`), http.StatusConflict, "quota.memory_bytes", "1.0 MiB over")
	d.refuses(http.MethodPatch, path, raw(`{"quota": {"ops_per_second": 100001}}`), http.StatusConflict, "quota.ops_per_second")
	d.refuses(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"memory_bytes": 1}}`), http.StatusConflict, "budget.memory_bytes")

	var got api.Team
	d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"memory_bytes": null}}`), &got)
	if got.Budget.MemoryBytes != nil || *got.Budget.OpsPerSecond != 300_000 || got.Reserved.MemoryBytes != 10*mib {
		t.Errorf("the team is %+v", got)
	}
	d.must(http.MethodPatch, path, raw(`{"quota": {"memory_bytes": 3145728}}`), nil)
}

func TestPatchChangesOnlyItsFieldsAndRechecksTheReservation(t *testing.T) {
	t.Parallel()
	d := start(t, tenantd.Config{}, solo(t, devstack.ClusterOptions{}))
	want := d.create(single("cart"))
	d.refuses(http.MethodPatch, "/v1/tenants/cart", api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}}, http.StatusConflict, "short by 37")
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"quota": {"memory_bytes": 367001600}, "policy": {"eviction": "none", "hot_key_cache": true}}`), nil)

	want.Quota.MemoryBytes, want.Policy.Eviction, want.Policy.HotKeyCache = 350*mib, snapshot.EvictNone, true
	got := d.served("cart")
	devtest.Equal(t, "quota", got.Quota, want.Quota)
	devtest.Equal(t, "policy", got.Policy, want.Policy)
	d.refuses(http.MethodPost, "/v1/tenants", single("late"), http.StatusConflict, "short by")
}
