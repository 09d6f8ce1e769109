package upgrades

import (
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// postgresTool runs one of the programs that come with the server.
func postgresTool(t *testing.T, name string, args ...string) {
	t.Helper()
	bin, err := tools.Postgres().Find(t.Context())
	devtest.Check(t, err)
	if output, err := exec.CommandContext(t.Context(), filepath.Join(bin, name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func psql(t *testing.T, database string, args ...string) {
	t.Helper()
	postgresTool(t, "psql", append([]string{"--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--dbname", database}, args...)...)
}

// backUp runs the commands of docs/upgrading.md, and returns the URL of the restored copy.
func (p platform) backUp() (restored string) {
	p.t.Helper()
	file := filepath.Join(p.t.TempDir(), "registry.dump")
	postgresTool(p.t, "pg_dump", "--format", "custom", "--file", file, p.Postgres.URL())
	restored, err := p.Postgres.NewDatabase(p.t.Context())
	devtest.Check(p.t, err)
	postgresTool(p.t, "pg_restore", "--single-transaction", "--no-owner", "--dbname", restored, file)
	return restored
}

// promote puts a copy in the registry's place. To a running tenantd, that is a failover of Postgres.
func (p platform) promote(restored string) {
	p.t.Helper()
	address, err := url.Parse(restored)
	devtest.Check(p.t, err)
	name := strings.TrimPrefix(address.Path, "/")
	address.Path = "template1"
	psql(p.t, address.String(), "--command", "DROP DATABASE postgres WITH (FORCE)", "--command", "ALTER DATABASE "+name+" RENAME TO postgres")
}
