package data_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAnExportGivesEverythingBackToATenantAndToAPlainValkey(t *testing.T) {
	t.Parallel()
	for from, to := range map[snapshot.Mode]snapshot.Mode{snapshot.ModeSingle: snapshot.ModeSharded, snapshot.ModeSharded: snapshot.ModeSingle} {
		t.Run(string(from), func(t *testing.T) {
			t.Parallel()
			source, target, v := newTenant(t, api.NewTenant{Mode: from}), newTenant(t, api.NewTenant{Mode: to}), view{fields: true}
			fill(t, source.Conn)
			addExpiringFields(t, source.Conn, "small", 3, 1)
			want := v.contents(t, source.Conn)

			path := filepath.Join(t.TempDir(), "dump.rdb")
			export := source.start("export", path)
			devtest.Check(t, export.Wait())
			mentions(t, export.stdout.String(), "Exported 64 keys", "not a snapshot of one instant")
			mentions(t, export.stderr.String(), "/64 keys; exporting\n")
			info, err := os.Stat(path)
			devtest.Check(t, err)
			devtest.Equal(t, "mode", info.Mode(), 0o600)

			devtest.Equal(t, "imported", target.data("import", path).Keys, int64(len(want)))
			same(t, "the other tenant", v.contents(t, target.Conn), want)
			same(t, "a plain Valkey", v.contents(t, valkey(t, "--dir", filepath.Dir(path)).Conn), want)
			mentions(t, source.audited(), "data.export succeeded map[id:export-", "location:dump.rdb", "data.export_end succeeded", "keys:64")
			mentions(t, target.audited(), "data.import succeeded map[id:import-", "data.import_end succeeded")
		})
	}
}

func TestAnExportNeedsValkey9OnlyForFieldsThatExpire(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	valkey(t, "--dir", filepath.Dir(tn.export())).Want(":0", "DBSIZE")
	tn.Want("+OK", "SET", "k", "v")
	path := tn.export()
	devtest.Equal(t, "header", string(readFile(t, path)[:9]), "REDIS0011")
	valkey(t, "--dir", filepath.Dir(path)).Want(`"v"`, "GET", "k")
	addExpiringFields(t, tn.Conn, "small", 3, 1)
	devtest.Equal(t, "header", string(readFile(t, tn.export())[:9]), "VALKEY080")
}

func TestAnExportLeavesOutKeysThatGoAfterItsScanFoundThem(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	addStrings(t, tn.Conn, "k", 40, 10)
	// The export is held up at this key until all have gone.
	devtest.Must(tn.stack.API.SetKeyLimit(t.Context(), tn.Name, api.NewKeyLimit{Key: new("k7"), OpsPerSecond: 0}))(t)
	path := filepath.Join(t.TempDir(), "dump.rdb")
	exporting := tn.start("export", path, "--json")
	devtest.Eventually(t, func() error {
		if !strings.Contains(tn.Do("INFO", "errorstats").Text, "THROTTLED") {
			return errors.New("the export has not reached the key")
		}
		return nil
	})
	tn.Want("+OK", "FLUSHALL")
	devtest.Check(t, tn.stack.API.DeleteKeyLimit(t.Context(), tn.Name, api.KeyRequest{Key: "k7"}))
	report, loaded := exporting.report(), valkey(t, "--dir", filepath.Dir(path))
	loaded.Want(":0", "EXISTS", "k7")
	loaded.Want(fmt.Sprint(":", report.Keys), "DBSIZE")
}

func TestEachServerImportsFromItsFileAndWhileItRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tool    tools.Tool
		program string
		view    view
	}{
		"Redis 6.2":  {tools.OldRedis(), "redis-server", view{old: true}},
		"Redis 7.0":  {tools.Redis(), "redis-server", view{}},
		"Valkey 9.1": {tools.Valkey(), "valkey-server", view{fields: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The policy has the file keep idle times.
			source := startServer(t, c.tool, c.program, "--rename-command", "CONFIG", "", "--rename-command", "ACL", "",
				"--maxmemory-policy", "allkeys-lru", "--list-compress-depth", "1")
			fill(t, source.Conn)
			// These are written in parts.
			addCollections(t, source.Conn, "large", 3000, 400)
			if c.view.fields {
				addExpiringFields(t, source.Conn, "small", 3, 1)
				addExpiringFields(t, source.Conn, "large", 3000, 400)
			}
			want, path := c.view.contents(t, source.Conn), source.save()

			fromFile, live := newTenant(t, api.NewTenant{}), newTenant(t, api.NewTenant{Mode: snapshot.ModeSharded})
			fromFile.data("import", path)
			same(t, "from the file", c.view.contents(t, fromFile.Conn), want)
			mentions(t, strings.Join(live.data("import", source.url()).Notes, " "), "not a snapshot")
			same(t, "from the server", c.view.contents(t, live.Conn), want)
			mentions(t, must(t, source.Conn, "INFO", "persistence").Text, "rdb_changes_since_last_save:0\r\n")
		})
	}
}

func TestAValueThatIsTooLargeForOneRestoreComesBackToo(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(100 * mib))}})
	addList(t, tn.Conn, "jobs", 3400)
	want, path := tn.Do("LRANGE", "jobs", "0", "-1").Texts(), tn.export()
	tn.Want("+OK", "LSET", "jobs", "0", "changed")
	devtest.Equal(t, "kept", tn.data("import", path).Kept, 1)
	devtest.Equal(t, "replaced", tn.data("import", path, "--replace").Keys, 1)
	devtest.Equal(t, "the list is as it was", slices.Equal(tn.Do("LRANGE", "jobs", "0", "-1").Texts(), want), true)
	tn.Want(":1", "DBSIZE")
}

func TestLongStringsImport(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(64 * mib))}})
	source.Want("+OK", "SET", "whole", noise(3*mib/2))
	source.Want(":34000003", "SETRANGE", "in-parts", "34000000", "end")
	tn.data("import", source.save(), "--rate-percent=100")
	tn.Want(`"\x00end"`, "GETRANGE", "in-parts", "33999999", "-1")
	tn.Want(source.Do("GET", "whole").String(), "GET", "whole")
}

func TestKeysThatExistAreKeptUnlessReplaced(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	source.Want("+OK", "MSET", "both", "theirs", "new", "theirs")
	tn.Want("+OK", "MSET", "both", "ours", "own", "ours")
	tn.stdin = bytes.NewReader(readFile(t, source.save()))
	first := tn.start("import", "-")
	devtest.Check(t, first.Wait())
	mentions(t, first.stdout.String(), "Imported 1 key", "Kept 1 key", "--replace")
	tn.Want(`*["ours" "theirs" "ours"]`, "MGET", "both", "new", "own")
	devtest.Equal(t, "replaced", tn.data("import", source.url(), "--replace").Keys, 2)
	tn.Want(`*["theirs" "theirs" "ours"]`, "MGET", "both", "new", "own")
}

func TestWhatHasExpiredInAFileIsLeftOut(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t, "--rdbchecksum", "no"), newTenant(t, api.NewTenant{})
	source.Want("+OK", "SET", "gone", "v", "PXAT", future)
	source.Want(":1", "HSETEX", "small", "PXAT", future, "FIELDS", "1", "f", "v")
	source.Want(":1", "HSETEX", "large", "PXAT", future, "FIELDS", "1", "f", strings.Repeat("v", 2*mib))
	addExpiringFields(t, source.Conn, "some", 3, 1)
	const in2100, in1970 = "\x00\xd8\xc3\x2c\xbb\x03\x00\x00", "\x01\x00\x00\x00\x00\x00\x00\x00"
	report := tn.data("import", writeFile(t, bytes.ReplaceAll(readFile(t, source.save()), []byte(in2100), []byte(in1970))))
	devtest.Equal(t, "expired", report.Expired, 2)
	tn.Want(":0", "EXISTS", "gone", "large")
	tn.Want("*[]", "HKEYS", "small") // The node takes it, and then lets it expire.
	tn.Want(`*["1"]`, "HKEYS", "fields:some")
}
