package tenantd_test

import (
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func (d *daemon) connect() *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.config.PostgresURL)
	devtest.Check(d.t, err)
	d.t.Cleanup(func() { _ = conn.Close(d.t.Context()) })
	return conn
}

func TestStartIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	d := start(t, tenantd.Config{})
	url := d.config.PostgresURL
	refused := func(config tenantd.Config, cause string) {
		t.Helper()
		err := tenantd.Run(t.Context(), listen(t), withDefaults(config))
		mentions(t, fmt.Sprint(err), cause)
		hides(t, fmt.Sprint(err), "hunter2")
	}
	refused(tenantd.Config{PostgresURL: url, EncryptionKey: strings.Repeat("ab", 32)}, "another encryption key")
	refused(tenantd.Config{PostgresURL: url, EncryptionKey: "hunter2"}, "64 hex digits")
	refused(tenantd.Config{PostgresURL: url, AdminToken: "hunter2"}, "admin token must have")
	refused(tenantd.Config{PostgresURL: url, GatewayToken: adminToken}, "must differ")
	refused(tenantd.Config{PostgresURL: url, GatewayToken: "hunter2\n" + gatewayToken}, "one line")
	refused(tenantd.Config{PostgresURL: "postgres://u:hunter2@127.0.0.1:port/db"}, "Postgres URL")
	refused(tenantd.Config{PostgresURL: "postgres://u:p@hunter2@127.0.0.1:1/db"}, "percent-encoded")
	refused(tenantd.Config{PostgresURL: "postgres://127.0.0.1:1/hunter2@127.0.0.1:1/db"}, "percent-encoded")
	refused(tenantd.Config{PostgresURL: url + "&password=hunter2"}, "(SQLSTATE 28P01); check that it runs, and the address, user, password")

	_, err := d.connect().Exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, true)`)
	devtest.Check(t, err)
	refused(tenantd.Config{PostgresURL: url}, "upgrade leasehold")
}

func TestSecretsMayEndInANewline(t *testing.T) {
	t.Parallel()
	d := start(t, tenantd.Config{
		PostgresURL: devtest.Database(t) + "\n", EncryptionKey: encryptionKey + "\n",
		AdminToken: adminToken + "\n", GatewayToken: gatewayToken + "\r\n",
	})
	d.must(http.MethodGet, "/v1/teams/shop", nil, nil)
	devtest.Equal(t, "tenants in the snapshot", len(d.snapshot().Tenants), 0)
}

func TestTenantdsStartedTogetherMigrateOnceAndShareOneRegistry(t *testing.T) {
	t.Parallel()
	first := launch(t, tenantd.Config{PostgresURL: devtest.Database(t)})
	daemons := []*daemon{first, first.peer(), first.peer(), first.peer()}
	first.prepare(solo(t, devstack.ClusterOptions{}))
	want := first.create(single("cart")).Placement.Databases[0]
	for _, d := range daemons {
		if got := d.served("cart").Placement.Databases[0]; !reflect.DeepEqual(got, want) {
			t.Errorf("the database and users are %+v, not %+v", got, want)
		}
	}
	var applied int
	devtest.Check(t, first.connect().QueryRow(t.Context(), `SELECT count(*) FROM goose_db_version WHERE version_id = 1`).Scan(&applied))
	devtest.Equal(t, "runs of the first migration", applied, 1)
}

func TestSecretsStayOutOfTheRegistryTheLogAndAnswers(t *testing.T) {
	t.Parallel()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	devtest.Check(t, err)
	t.Cleanup(func() { _ = logFile.Close() })
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{Log: slog.New(slog.NewTextHandler(logFile, nil))}, c)
	created, err := d.CreateTenant(t.Context(), single("cart"))
	devtest.Check(t, err)
	s := d.snapshot()
	hides(t, fmt.Sprint(s), c.Admin.Password, created.Credential.Secret)
	devtest.Check(t, c.Nodes()[0].Kill())
	d.awaitProblem("solo", c.Addrs()[0])

	logged, err := os.ReadFile(logFile.Name())
	devtest.Check(t, err)
	mentions(t, string(logged), "cannot manage the node")
	everything := string(logged) + d.metrics()
	for _, path := range []string{"/v1/clusters", "/v1/tenants", "/v1/tenants/cart/credentials"} {
		text, err := d.Text(t.Context(), path)
		devtest.Check(t, err)
		everything += text
	}
	conn := d.connect()
	for _, table := range []string{"registry", "clusters", "tenants", "databases", "credentials"} {
		var rows string
		devtest.Check(t, conn.QueryRow(t.Context(), "SELECT json_agg(r)::text FROM "+table+" r").Scan(&rows))
		everything += rows
	}
	for _, secret := range []string{
		c.Admin.Password, created.Credential.Secret, adminToken, gatewayToken,
		s.Clusters[0].Gateway.Password, s.Tenants[0].Placement.Databases[0].ReadWrite.Password,
	} {
		hides(t, everything, secret, hex.EncodeToString([]byte(secret)))
	}
}

func TestTenantdRidesOutAPostgresRestart(t *testing.T) {
	t.Parallel()
	postgres, c := devtest.Postgres(t), solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{PostgresURL: postgres.URL()}, c)
	d.create(single("before"))

	devtest.Check(t, postgres.Stop())
	devtest.Equal(t, "readiness", api.Status(d.Ready(t.Context())), http.StatusServiceUnavailable)
	d.must(http.MethodGet, "/healthz", nil, nil)
	d.refuses(http.MethodPost, "/v1/tenants", single("during"), http.StatusServiceUnavailable, "Postgres")
	mentions(t, d.metrics(), "leasehold_tenantd_registry_up 0")

	devtest.Check(t, postgres.Restart(t.Context()))
	devtest.Eventually(t, func() error { return d.Ready(t.Context()) })
	devtest.Check(t, canSignIn(d.create(single("after")).Placement.Databases[0], c.Nodes()...))
	d.refuses(http.MethodDelete, "/v1/teams/"+team, nil, http.StatusConflict, "still has tenants")
}
