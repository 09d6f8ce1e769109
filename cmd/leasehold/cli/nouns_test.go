package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestTenantFromCreateToDelete(t *testing.T) {
	sh, gateway := admin(t), devtest.SharedStack(t).Gateways[0]
	sh.prints("teams create shop")
	created := sh.prints("tenants create cart --team shop --clusters alpha,beta --memory 1.5GiB --timeout 2s",
		"clusters alpha,beta\n", "memory 1.5GiB\n", "timeout 2s\n", "scripts yes\n", "username cart\n")
	_, secret, _ := strings.Cut(created, "\nsecret ")
	client := devtest.Client(t, gateway, api.IssuedCredential{Credential: api.Credential{Username: "cart"}, Secret: strings.Fields(secret)[0]})
	devtest.Check(t, client.Do(t.Context(), client.B().Set().Key("k").Value("v").Build()).Error())

	aligned := "NAME  TEAM  MODE     STATE   MEMORY  CLUSTERS    USED"
	list := sh.prints("tenants list --team shop", "KEYS OPS/S BORROWED HEALTH\ncart shop sharded active 1.5GiB alpha,beta ")
	devtest.Equal(t, "the list's heading", list[:len(aligned)], aligned)
	sh.fails("tenants delete cart", "--yes")
	sh.prints("tenants show cart", "state active\n")
	sh.prints("tenants delete cart --yes", "Deleted tenant cart.")
	sh.fails("tenants show cart", `there is no tenant named "cart"`)
	devtest.Equal(t, "an empty list", sh.prints("tenants list --team shop --json"), "{\n  \"items\": [],\n  \"next\": \"\"\n}\n")
	sh.prints("teams delete shop", "Deleted team shop.")
}

func TestEverySettingHasAFlagAndUpdatesLeaveTheRest(t *testing.T) {
	sh := admin(t)
	created := decode[api.CreatedTenant](sh, "tenants create tuned --team demo --mode single --memory 2MiB --burst-memory 11MiB --ops-per-second 3 "+
		"--bytes-per-second 4kB --connections 5 --eviction none --timeout 6ms --partial-reads fail --split-transactions --no-scripts "+
		"--hot-key-cache --hot-key-ops-per-second 7 --read-from nearest --max-command 8s --script-memory 9MiB --databases 10 --cluster-api --notify-keyspace-events Ex")
	quota := snapshot.Quota{MemoryBytes: 2 << 20, OpsPerSecond: 3, BytesPerSecond: 4000, Connections: 5, Databases: 10, BurstMemoryBytes: 11 << 20}
	policy := snapshot.Policy{
		Eviction: "none", TimeoutMS: 6, PartialReads: "fail", SplitTransactions: true, HotKeyCache: true, HotKeyOpsPerSecond: 7, ReadFrom: "nearest",
		MaxCommandMS: 8000, ScriptMemoryBytes: 9 << 20, ClusterAPI: true, NotifyKeyspaceEvents: "xE",
	}
	devtest.Equal(t, "mode", created.Mode, snapshot.ModeSingle)
	devtest.Equal(t, "quota", created.Quota, quota)
	devtest.Equal(t, "policy", created.Policy, policy)

	updated := decode[api.Tenant](sh, "tenants update tuned --scripts --no-hot-key-cache --hot-key-ops-per-second 0")
	policy.Scripts, policy.HotKeyCache, policy.HotKeyOpsPerSecond = true, false, 0
	devtest.Equal(t, "quota", updated.Quota, quota)
	devtest.Equal(t, "policy", updated.Policy, policy)
	devtest.Equal(t, "state", decode[api.Tenant](sh, "tenants delete tuned --yes").State, api.TenantDeleted)
}

func TestCredentialWorksUntilItIsRevoked(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, api.NewTenant{})
	reader := decode[api.IssuedCredential](sh, "credentials create --read-only "+tenant.Name)
	client := devtest.Client(t, stack.Gateways[0], reader)
	mentions(t, fmt.Sprint(client.Do(t.Context(), client.B().Set().Key("k").Value("v").Build()).Error()), "NOPERM")
	sh.prints("credentials list "+tenant.Name, reader.ID+" "+tenant.Name+" yes ", tenant.Credential.ID+" "+tenant.Name+" no ")

	revoke := "credentials revoke " + tenant.Name + " " + reader.ID
	devtest.Equal(t, "the output", sh.prints(revoke+" --json"), "")
	devtest.Eventually(t, func() error {
		if client.Do(t.Context(), client.B().Ping().Build()).Error() == nil {
			return fmt.Errorf("credential %s still works", reader.ID)
		}
		return nil
	})
	sh.fails(revoke, "no credential with that id")
}

func TestBudgetsAreSetAndLifted(t *testing.T) {
	sh := admin(t)
	sh.prints("teams create thrifty --memory 100MiB --ops-per-second 60000", "memory 0B of 100MiB\n", "ops-per-second 0 of 60000\n")
	devtest.Tenant(t, devtest.SharedStack(t), api.NewTenant{Team: "thrifty"})
	sh.fails("tenants create more --team thrifty", "error: quota.memory_bytes: the memory quotas", "28 MiB over its budget")
	sh.prints("teams update thrifty --memory unlimited", "memory 64MiB of unlimited\n", "ops-per-second 50000 of 60000\n")
	sh.prints("teams update thrifty --ops-per-second unlimited")
	sh.prints("teams list", "\nthrifty 1 64MiB unlimited 50000 unlimited\n")
	sh.prints("teams show thrifty", "tenants 1\n")
	sh.fails("teams delete thrifty", "still has tenants")
}

func TestListsFollowEveryPage(t *testing.T) {
	const count = 2*api.MaxPageSize + 1
	conn, err := pgx.Connect(t.Context(), devtest.SharedStack(t).Postgres.URL())
	devtest.Check(t, err)
	defer func() { devtest.Check(t, conn.Close(t.Context())) }()
	// Through the API, this many would take most of a minute.
	_, err = conn.Exec(t.Context(), `INSERT INTO teams (id, name) SELECT n, 'paged-' || n FROM generate_series(1, $1::int) n`, count)
	devtest.Check(t, err)

	devtest.Equal(t, "rows", strings.Count(admin(t).prints("teams list"), "\npaged-"), count)
	devtest.Equal(t, "items", strings.Count(admin(t).prints("teams list --json"), `"paged-`), count)
	_, err = conn.Exec(t.Context(), `DELETE FROM teams WHERE name LIKE 'paged-%'`)
	devtest.Check(t, err)
}

func TestClusterFromRegistrationToDelete(t *testing.T) {
	sh := admin(t)
	c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Settings: devstack.Settings{
		"databases": "16", "maxmemory-policy": "allkeys-lru",
	}})
	node := c.Nodes()[0]
	create := fmt.Sprintf("clusters create extra --kind standalone --addrs %s --username %s --max-tenants 9 --label %[1]s,zone=a,rack=r1 --password-file -", node.Addr, c.Admin.Name)
	sh.fails(create, "--password-file: it must hold one line")
	sh.stdin = c.Admin.Password + "\n"
	refusal := sh.fails(create, "cluster extra is unfit to share:\n", "addrs: "+node.Addr+": maxmemory-policy is")
	devtest.Equal(t, "times that the remedy is given", strings.Count(refusal, "set it to noeviction"), 1)

	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "maxmemory-policy", "noeviction").Error())
	sh.prints(create, node.Addr+" yes a r1 ", "max-tenants 9\n", "WARNINGS\n"+node.Addr+": databases is")
	sh.prints("clusters list", "\nextra standalone 1/1 0/9 ", " 0B 363MiB 1 ok\n", "\nalpha cluster 3/3 ")

	const rotated = " spaces count "
	devtest.Check(t, node.Do(t.Context(), "ACL", "SETUSER", "second", "on", ">"+rotated, "+@all").Error())
	file := filepath.Join(t.TempDir(), "password")
	update := "clusters update extra --no-tls --username second --password-file " + file
	for _, text := range []string{rotated, rotated + "\r\n", "\ufeff" + rotated + "\n", "\n" + rotated + "\n \t\n"} {
		devtest.Check(t, os.WriteFile(file, []byte(text), 0o600))
		sh.prints(update, "username second\n")
	}
	for _, text := range []string{"second\n" + rotated, "\xff\xfep\x00w\x00"} {
		devtest.Check(t, os.WriteFile(file, []byte(text), 0o600))
		sh.fails(update, "one line of UTF-8")
	}
	sh.prints("clusters update extra --max-tenants 0", "max-tenants 0\n", " a r1 ")
	sh.prints("clusters update extra --label "+node.Addr+",zone=b", node.Addr+" yes b - ")
	devtest.Equal(t, "username", decode[api.Cluster](sh, "clusters show extra").Username, "second")
	sh.prints("clusters delete extra", "Deleted cluster extra.")
	sh.fails("clusters show extra", "there is no cluster")
}
