package data_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

const redis8Files = "../../../../internal/rdb/testdata/redis-8.8-"

func TestABadFileIsNamedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t), newTenant(t, api.NewTenant{})
	addStrings(t, source.Conn, "k", 2000, 20)
	source.Want("+OK", "SELECT", "1")
	source.Want("+OK", "SET", "last", "needle")
	whole := readFile(t, source.save())
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write(whole)
	devtest.Check(t, err)
	devtest.Check(t, zipper.Close())
	const logged = "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n"
	for cause, content := range map[string][]byte{
		"checksum does not match": bytes.Replace(whole, []byte("needle"), []byte("noodle"), 1),
		"truncated":               whole[:len(whole)-3],
		"it is empty":             nil,
		"not an RDB file, which":  []byte("key,value\na,1\n"),
		"gunzip":                  zipped.Bytes(),
		"append-only":             []byte(logged),
		"load it into a server":   slices.Concat(whole, []byte(logged)),
		"other data follows":      slices.Concat(whole, whole),
		"claims to have":          []byte("REDIS0009\x00\x01k\x81\x7f\xff\xff\xff\xff\xff\xff\xff"),
		"newer server":            []byte("REDIS0099\x63\x01k"),
		"vectorset of a module":   readFile(t, redis8Files+"module.rdb"),
	} {
		for _, from := range []string{writeFile(t, content), "-"} {
			tn.stdin = bytes.NewReader(content)
			tn.refuses(from, cause, "No key")
		}
	}
	tn.refuses(t.TempDir(), "is a folder")
	tn.refuses(filepath.Join(t.TempDir(), "absent.rdb"), "no such file")
	tn.Want(":0", "DBSIZE")
	mentions(t, tn.audited(), "data.import_end failed")
}

func TestWhatATenantCannotHoldIsLeftOutOnlyInTheOpen(t *testing.T) {
	t.Parallel()
	source, tn := valkey(t, "--databases", "32", "--rdbcompression", "no"), newTenant(t, api.NewTenant{})
	report := tn.data("import", redis8Files+"module.rdb", "--skip-unsupported")
	devtest.Equal(t, "copied and skipped", [2]int64{report.Keys, report.Skipped}, [2]int64{1, 1})
	mentions(t, strings.Join(report.Notes, " "), `key "vectors" in database 0`)

	must(t, source.Conn, "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)")
	mentions(t, strings.Join(tn.data("import", source.save()).Notes, " "), "function libraries (1)")

	source.Want("+OK", "SET", "small", "v")
	must(t, source.Conn, "SETRANGE", "huge\x1b", "70000000", "x")
	for _, from := range []string{source.save(), source.url()} {
		tn.refuses(from, `key "huge\x1b" in database 0`, "too large", "67 MiB", "64 MiB", "--skip-unsupported")
		devtest.Equal(t, "skipped", tn.data("import", from, "--skip-unsupported").Skipped, 1)
		tn.Want(":1", "DEL", "small")
	}

	source.Want(":1", "DEL", "huge\x1b")
	source.Want("+OK", "SELECT", "20")
	source.Want("+OK", "SET", "far", "v")
	for _, from := range []string{source.save(), source.url()} {
		tn.refuses(from, "database 20", "--databases 21")
		tn.Want(":0", "EXISTS", "small")
	}
}

func TestHashesAndStreamsComeFromRedis8(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	devtest.Equal(t, "keys", tn.data("import", redis8Files+"hashes.rdb").Keys, 3)
	for _, key := range []string{"packed", "table"} {
		tn.Want("*[:4102444800000 :-1 :4102444805000]", "HPEXPIRETIME", key, "FIELDS", "3", "a", "b", "c")
		tn.Want(`*["1" "3"]`, "HMGET", key, "a", "c")
	}
	tn.refuses(redis8Files+"stream.rdb", `key "n"`, "XNACK")
	devtest.Equal(t, "keys", tn.data("import", redis8Files+"stream.rdb", "--skip-unsupported").Keys, 2)
	tn.Want(":2", "XLEN", "st")
	mentions(t, tn.Do("XPENDING", "st", "g").String(), `*["c" "2"]`)
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	tn := newTenant(t, api.NewTenant{})
	path := writeFile(t, []byte("the last backup"))
	tn.Want("+OK", "SELECT", "5")
	tn.Want("+OK", "SET", "k", "v")
	_, err := tn.stack.API.UpdateTenant(t.Context(), tn.Name, api.TenantPatch{Quota: api.QuotaPatch{Databases: new(int64(2))}})
	devtest.Check(t, err)
	tn.start("export", path).failure("database 5 has keys", "--databases 6", "Nothing was written")
	onlyFile(t, path, "the last backup")
	tn.start("export", filepath.Dir(path)).failure("not a regular file")
	tn.start("export", filepath.Join(path+"-absent", "dump.rdb")).failure("no such file or directory")
	devtest.Equal(t, "credentials", len(tn.credentials()), 1)
}

func onlyFile(t *testing.T, path, content string) {
	t.Helper()
	files, err := os.ReadDir(filepath.Dir(path))
	devtest.Check(t, err)
	devtest.Equal(t, "files", len(files), 1)
	devtest.Equal(t, "content", string(readFile(t, path)), content)
}
