package data_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestALockedDownSourceIsReadWholeAndItsPasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	const password = "hunter2/?"
	source := startServer(t, tools.OldRedis(), "redis-server", "--rename-command", "CONFIG", "", "--rename-command", "INFO", "", "--rename-command", "CLUSTER", "")
	source.Want("+OK", "ACL", "SETUSER", "reader", "on", ">"+password, "~*", "+@read", "+select")
	source.Want("+OK", "ACL", "SETUSER", "narrow", "on", ">"+password, "~*", "+@read")
	source.Want("+OK", "ACL", "SETUSER", "default", "resetpass", ">another")
	for _, database := range usedDatabases {
		source.Want("+OK", "SELECT", database)
		source.Want("+OK", "SET", "k", database)
	}
	tn := newTenant(t, api.NewTenant{})
	shown := tn.refuses("redis://reader:hunter2@"+source.Addr, "refuses the user and password") +
		tn.refuses(source.url(), "refuses the user and password") +
		tn.refuses("redis://reader:"+password+"@"+source.Addr, "percent-encoded") +
		tn.refuses("reader:hunter2@"+source.Addr, "not a URL") +
		tn.refuses("http://reader:hunter2@"+source.Addr, "must start with redis://") +
		tn.refuses("redis://narrow:hunter2%2F%3F@"+source.Addr, "end the URL with /0") +
		tn.refuses("redis://reader:hunter2@"+valkey(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "").Addr, "unknown command")

	devtest.Equal(t, "from one database", tn.data("import", "redis://reader:hunter2%2F%3F@"+source.Addr+"/15").Keys, 1)
	devtest.Equal(t, "from the rest", tn.data("import", "redis://reader@"+source.Addr, "--password-file", writeFile(t, []byte(password+"\r\n"))).Keys, 2)
	tn.env = []string{"LEASEHOLD_SOURCE_PASSWORD=" + password}
	devtest.Equal(t, "kept", tn.data("import", "redis://reader@"+source.Addr).Kept, 3)
	same(t, "the tenant", view{old: true}.contents(t, tn.Conn), view{old: true}.contents(t, source.Conn))
	mentions(t, tn.audited(), "location:"+source.url()+"/15")
	if shown += tn.audited(); strings.Contains(shown, "hunter2") {
		t.Errorf("the password is in:\n%s", shown)
	}
}

func TestAClusterIsCopiedWholeOrRefused(t *testing.T) {
	t.Parallel()
	for _, redis := range []bool{false, true} {
		t.Run("Redis="+strconv.FormatBool(redis), func(t *testing.T) {
			t.Parallel()
			cluster, tn := devtest.Cluster(t, devstack.ClusterOptions{Redis: redis}), newTenant(t, api.NewTenant{})
			for _, node := range cluster.Nodes() {
				for i := range 100 {
					node.Do(t.Context(), "SET", strconv.Itoa(i), "v") // Only the key's own node takes it.
				}
			}
			first := cluster.Nodes()[0]
			devtest.Check(t, first.Do(t.Context(), "ACL", "SETUSER", "blind", "on", ">pass", "~*", "+@all", "-cluster").Error())
			tn.refuses("redis://blind:pass@"+first.Addr, "one node of a cluster")
			url := "redis://admin:" + cluster.Admin.Password + "@" + first.Addr
			devtest.Equal(t, "keys", tn.data("import", url).Keys, 100)
			devtest.Check(t, cluster.Nodes()[1].Kill())
			tn.refuses(url, "No key")
		})
	}
}

func TestASourceThatRestartsLosesNoKey(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 3000, 10)
	source.save()
	importing := tn.start("import", source.url(), slowly, "--json")
	tn.awaitKeys(700)
	devtest.Check(t, source.Kill())
	devtest.Check(t, source.Restart(t.Context()))
	report := importing.report()
	devtest.Equal(t, "copied and kept", [2]int64{report.Keys, report.Kept}, [2]int64{3000, 0})
}

func TestAnExportHasEachKeyOnceAlthoughAMigrationRestartsItsScan(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{Mode: snapshot.ModeSharded, Clusters: []string{"alpha"}, Quota: api.QuotaPatch{OpsPerSecond: new(int64(20_000))}})
	addStrings(t, tn.Conn, "k", 3000, 10)
	migration, err := tn.stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: tn.Name, To: []string{"beta"}})
	devtest.Check(t, err)
	path := filepath.Join(t.TempDir(), "dump.rdb")
	exporting := tn.start("export", path, slowly, "--json")
	tn.awaitTransfer()
	devtest.Eventually(t, func() error {
		_, err := tn.stack.API.SwitchMigration(t.Context(), migration.ID, api.Step{})
		return err
	})
	devtest.Equal(t, "exported", exporting.report().Keys, 3000)
	valkey(t, "--dir", filepath.Dir(path)).Want(":3000", "DBSIZE")
}

func TestTLSWithPrivateAuthorities(t *testing.T) {
	t.Parallel()
	ours, theirs := devtest.Certificates(t), devtest.Certificates(t)
	solo := devstack.ClusterOptions{Kind: snapshot.KindStandalone}
	stack := devtest.Stack(t, devstack.StackOptions{GatewayTLS: ours, Clusters: []devstack.ClusterOptions{solo}})
	tn := &tenant{CreatedTenant: devtest.Tenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle}), t: t, stack: stack}
	solo.TLS = theirs
	source := devtest.Cluster(t, solo)
	devtest.Check(t, source.Nodes()[0].Do(t.Context(), "SET", "k", "v").Error())
	address := "admin:" + source.Admin.Password + "@" + source.Addrs()[0]

	tn.refuses("rediss://"+address, "unknown authority", "--gateway-ca")
	tn.env = []string{"LEASEHOLD_GATEWAY_CA=" + ours.CAFile}
	tn.refuses("rediss://"+address, "unknown authority", "--source-ca")
	tn.refuses("redis://"+address, "rediss://")
	devtest.Equal(t, "imported", tn.data("import", "rediss://"+address, "--source-ca", theirs.CAFile).Keys, 1)
	valkey(t, "--dir", filepath.Dir(tn.export())).Want(`"v"`, "GET", "k")
}
