package data_test

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func asAdmin(t *testing.T, cluster *devstack.Cluster, node *devstack.Node) *wire.Conn {
	t.Helper()
	c := wire.Dial(t, node.Addr)
	c.Want("+OK", "AUTH", cluster.Admin.Name, cluster.Admin.Password)
	return c
}

func TestATransferDoesNotReadFromAReplicaThatLags(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", Replicas: 1}}})
	tn := tenantOn(t, stack, api.NewTenant{Mode: snapshot.ModeSharded, Policy: api.PolicyPatch{ReadFrom: new(snapshot.ReadReplica)}})
	source := valkey(t)
	source.Want("+OK", "SET", "deleted", "from the source")
	tn.Want("+OK", "SET", "deleted", "old")
	tn.Want("+OK", "SET", "changed", "old")
	await := func(key, want string) {
		devtest.Eventually(t, func() error {
			if got := tn.Do("GET", key).Text; got != want {
				return errors.New("the replica gives " + got)
			}
			return nil
		})
	}
	await("deleted", "old")
	await("changed", "old")
	alpha := stack.Cluster("alpha")
	for _, primary := range alpha.Primaries() {
		for _, replica := range alpha.Replicas(primary) {
			asAdmin(t, alpha, replica).Want("+OK", "CONFIG", "SET", "primaryauth", "wrong", "cluster-replica-no-failover", "yes")
		}
		asAdmin(t, alpha, primary).Want(":1", "CLIENT", "KILL", "TYPE", "replica")
	}
	tn.Want(":1", "DEL", "deleted")
	tn.Want("+OK", "SET", "changed", "new")
	await("changed", "old")

	devtest.Equal(t, "imported", tn.data("import", source.url()).Keys, 1)
	exported := valkey(t, "--dir", filepath.Dir(tn.export()))
	exported.Want(`"new"`, "GET", "changed")
	exported.Want(`"from the source"`, "GET", "deleted")
}

func TestAnImportStopsBeforeTheCapOfOneNode(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", MaxMemory: 64 * mib}}})
	tn := tenantOn(t, stack, api.NewTenant{Mode: snapshot.ModeSharded, Quota: api.QuotaPatch{MemoryBytes: new(int64(16 * mib))}, Policy: api.PolicyPatch{Eviction: new(snapshot.EvictLRU)}})
	tenantOn(t, stack, api.NewTenant{Mode: snapshot.ModeSharded, Quota: api.QuotaPatch{MemoryBytes: new(int64(64 * mib))}}) // It books most of the cluster.
	addStrings(t, tn.Conn, "{tag}own", 500, 900)
	crowded, even := valkey(t), valkey(t)
	addStrings(t, crowded.Conn, "{tag}", 13_000, 900)
	tn.refuses(crowded.save(), "crowd one node", "imported so far")
	mentions(t, tn.Do("INFO", "stats").Text, "evicted_keys:0\r\n")
	devtest.Equal(t, "own keys", len(tn.Do("KEYS", "{tag}own*").Items), 500)

	tn.Want("+OK", "FLUSHALL")
	devtest.Eventually(t, func() error {
		if uses(t, tn.Conn, mib) == nil {
			return errors.New("the tenant's memory has not been measured again")
		}
		return nil
	})
	addStrings(t, even.Conn, "k", 13_000, 900)
	devtest.Equal(t, "keys that fall evenly", tn.data("import", even.save()).Keys, 13_000)
}

func TestAnImportDoesNotHaveAnAdoptedServerEvictUnasked(t *testing.T) {
	t.Parallel()
	cluster := devtest.Cluster(t, devstack.ClusterOptions{Name: "legacy", Kind: snapshot.KindStandalone, Redis: true, Settings: devstack.Settings{"maxmemory-policy": "allkeys-lru"}})
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Kind: snapshot.KindStandalone}}})
	devtest.RegisterExternal(t, stack, cluster)
	source, tn := valkey(t), tenantOn(t, stack, api.NewTenant{Clusters: []string{cluster.Name}})
	source.Want("+OK", "SET", "k", "v")
	tn.refuses(source.url(), "allkeys-lru", "--allow-eviction", "No key")
	devtest.Equal(t, "imported", tn.data("import", source.url(), "--allow-eviction").Keys, 1)

	asAdmin(t, cluster, cluster.Nodes()[0]).Want("+OK", "CONFIG", "SET", "maxmemory-policy", "noeviction")
	devtest.Equal(t, "replaced", tn.data("import", source.url(), "--replace").Keys, 1)
	source.Want(":1", "SADD", "set", "member")
	tn.refuses(source.url(), `key "set"`, "too old for its format")
	valkey(t, "--dir", filepath.Dir(tn.export())).Want(`"v"`, "GET", "k")
}

func TestAnExportFailsIfANodeRestartsEmpty(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}})
	tn := tenantOn(t, stack, api.NewTenant{})
	addStrings(t, tn.Conn, "k", 20_000, 10)
	path := writeFile(t, []byte("the last backup"))
	exporting := tn.start("export", path, slowly)
	tn.awaitCommand("dump")
	devtest.Check(t, stack.Cluster("solo").Nodes()[0].RestartEmpty(t.Context()))
	exporting.failure("of the 20000", "restarted without its keys")
	onlyFile(t, path, "the last backup")
}

func (tn *tenant) awaitCommand(name string) {
	tn.t.Helper()
	devtest.Eventually(tn.t, func() error {
		if !strings.Contains(tn.Do("INFO", "commandstats").Text, "cmdstat_"+name+":") {
			return errors.New("no " + name + " has run")
		}
		return nil
	})
}

func TestAnExportLosesNoKeyToAFailoverThatGivesNoError(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone, Replicas: 1}}})
	tn, solo := tenantOn(t, stack, api.NewTenant{}), stack.Cluster("solo")
	addStrings(t, tn.Conn, "k", 3000, 10)
	exporting := tn.start("export", filepath.Join(t.TempDir(), "dump.rdb"), slowly, "--json")
	tn.awaitCommand("dump")
	asAdmin(t, solo, solo.Primaries()[0]).Want("+OK", "FAILOVER")
	devtest.Equal(t, "exported", exporting.report().Keys, 3000)
}

func TestAnImportFailsWhileItsSourceMovesASlot(t *testing.T) {
	t.Parallel()
	cluster, tn := devtest.Cluster(t, devstack.ClusterOptions{}), newTenant(t, api.NewTenant{})
	nodes := cluster.Primaries()
	for _, node := range nodes {
		for i := range 30 {
			node.Do(t.Context(), "SET", strconv.Itoa(i), "v") // Only the key's own node takes it.
		}
	}
	// The node that is named in the URL knows nothing of this move.
	_, err := cluster.BeginMove(t.Context(), 16383, nodes[2], nodes[1])
	devtest.Check(t, err)
	tn.refuses("redis://admin:"+cluster.Admin.Password+"@"+nodes[0].Addr, "moving keys between nodes")
}

func TestASourceThatHasLostItsPrimaryIsPointedOut(t *testing.T) {
	t.Parallel()
	primary, source := valkey(t, "--requirepass", "unknown"), valkey(t)
	host, port, _ := strings.Cut(primary.Addr, ":")
	source.Want("+OK", "REPLICAOF", host, port)
	mentions(t, strings.Join(newTenant(t, api.NewTenant{}).data("import", source.url()).Notes, " "), "has lost its primary")
}

func TestAKeyThatKeepsTimingOutIsNamedAndNotTriedForAMinute(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	addStrings(t, tn.Conn, "large", 1, 2*mib)
	_, err := tn.stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: 6000, FaultScope: api.FaultScope{Tenant: tn.Name, Command: "dump"}, DurationSeconds: 300})
	devtest.Check(t, err)
	tn.start("export", filepath.Join(t.TempDir(), "dump.rdb")).failure(`key "large0"`, "--timeout", "--skip-unsupported")
}
