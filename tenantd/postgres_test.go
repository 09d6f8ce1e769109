package tenantd_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

// administer runs statements in a session that may write, whatever the server's default.
func administer(t *testing.T, postgres *devstack.Postgres, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), postgres.URL()+"&default_transaction_read_only=off")
	devtest.Check(t, err)
	for _, statement := range statements {
		_, err := conn.Exec(t.Context(), statement)
		devtest.Check(t, err)
	}
	devtest.Check(t, conn.Close(t.Context()))
}

func awaitSaying(t *testing.T, words string, text func() string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := text(); !strings.Contains(got, words) {
			return fmt.Errorf("%q is missing from: %s", words, got)
		}
		return nil
	})
}

func TestAReadOnlyPostgresIsNamedUntilItTakesWritesAgain(t *testing.T) {
	t.Parallel()
	const cause, reload = "Postgres is read-only", `SELECT pg_reload_conf()`
	type step = func(*testing.T, *devstack.Postgres)
	sql := func(statements ...string) step {
		return func(t *testing.T, p *devstack.Postgres) { administer(t, p, statements...) }
	}
	for name, c := range map[string]struct{ begin, end step }{
		"a standby": {
			func(t *testing.T, p *devstack.Postgres) { devtest.Check(t, p.RestartAsStandby(t.Context())) },
			func(t *testing.T, p *devstack.Postgres) { devtest.Check(t, p.Promote(t.Context())) },
		},
		"the server's setting": {sql(`ALTER SYSTEM SET default_transaction_read_only = on`, reload), sql(`ALTER SYSTEM RESET ALL`, reload)},
		// A session keeps this one for as long as it lasts.
		"the database's setting": {
			sql(`ALTER DATABASE postgres SET default_transaction_read_only = on`,
				`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`),
			sql(`ALTER DATABASE postgres RESET ALL`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
			devtest.Check(t, err)
			t.Cleanup(func() { _ = logFile.Close() })
			logged := func() string {
				text, err := os.ReadFile(logFile.Name())
				devtest.Check(t, err)
				return string(text)
			}
			postgres := devtest.Postgres(t)
			running := start(t, tenantd.Config{PostgresURL: postgres.URL(), Log: slog.New(slog.NewTextHandler(logFile, nil))})

			c.begin(t, postgres)
			awaitSaying(t, cause, logged)
			daemons := []*daemon{running, launch(t, tenantd.Config{PostgresURL: postgres.URL()})}
			for _, d := range daemons {
				d.must(http.MethodGet, "/healthz", nil, nil)
				d.refuses(http.MethodGet, "/readyz", nil, http.StatusServiceUnavailable, cause)
				mentions(t, fmt.Sprint(d.monitoring.Ready(t.Context())), cause)
				d.refuses(http.MethodPost, "/v1/teams", raw(`{"name": "during"}`), http.StatusServiceUnavailable, cause)
				d.holding(gatewayToken).refuses(http.MethodGet, snapshot.FeedPath+"?gateway=g&applied=0", nil, http.StatusServiceUnavailable, cause)
				if found := itemsAt[api.Finding](d, "/v1/checkup"); !slices.ContainsFunc(found, func(f api.Finding) bool {
					return f.Severity == api.SeverityProblem && strings.Contains(f.Detail, cause)
				}) {
					t.Errorf("the checkup found %v", found)
				}
			}

			c.end(t, postgres)
			awaitSaying(t, "Postgres takes writes again", logged)
			for i, d := range daemons {
				devtest.Eventually(t, func() error { return d.Ready(t.Context()) })
				devtest.Eventually(t, func() error { return devstack.EnsureTeam(t.Context(), d.Client, fmt.Sprint("after-", i)) })
				hides(t, d.text("/v1/checkup"), cause)
			}
		})
	}
}

func TestANewRegistryOnAReadOnlyPostgresIsRefusedByName(t *testing.T) {
	t.Parallel()
	url := devtest.Database(t) + "&default_transaction_read_only=on"
	for _, url := range []string{url, url + "&target_session_attrs=read-write"} {
		mentions(t, fmt.Sprint(tenantd.Run(t.Context(), listen(t), withDefaults(tenantd.Config{PostgresURL: url}))), "Postgres is read-only")
	}
}

func TestOnlyAPoolerInSessionModeIsAccepted(t *testing.T) {
	t.Parallel()
	postgres, host := devtest.Postgres(t), devtest.Host(t)
	for _, mode := range []string{"transaction", "statement"} {
		// With one server connection, or by default with several, an idle pooler always hands back the same one.
		for servers := 1; servers <= 3; servers++ {
			for _, order := range []string{"server_round_robin = 0", "server_round_robin = 1"} {
				url, err := host.StartPgBouncer(t.Context(), postgres, "pool_mode = "+mode, order, fmt.Sprint("default_pool_size = ", servers))
				devtest.Check(t, err)
				openServerConnections(t, postgres, url, servers)
				err = tenantd.Run(t.Context(), listen(t), withDefaults(tenantd.Config{PostgresURL: url}))
				mentions(t, fmt.Sprint(mode, ", ", servers, ", ", order, ": ", err), "connection pooler", "transaction or statement mode", "session mode")
			}
		}
	}

	url, err := host.StartPgBouncer(t.Context(), postgres, "pool_mode = session")
	devtest.Check(t, err)
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{PostgresURL: url + "&pool_max_conns=8"}, c)
	devtest.Check(t, d.Ready(t.Context()))
	devtest.Check(t, canSignIn(d.create(single("cart")).Placement.Databases[0], c.Nodes()...))
}

// openServerConnections makes a pooler open several, by keeping each busy until all are.
func openServerConnections(t *testing.T, postgres *devstack.Postgres, pooler string, count int) {
	t.Helper()
	gate, err := pgx.Connect(t.Context(), postgres.URL())
	devtest.Check(t, err)
	_, err = gate.Exec(t.Context(), `SELECT pg_advisory_lock(1)`)
	devtest.Check(t, err)
	var clients errgroup.Group
	for range count {
		clients.Go(func() error {
			conn, err := pgx.Connect(t.Context(), pooler)
			if err != nil {
				return err
			}
			_, err = conn.Exec(t.Context(), `SELECT pg_advisory_xact_lock_shared(1)`)
			return errors.Join(err, conn.Close(t.Context()))
		})
	}
	awaitSaying(t, fmt.Sprint(count, " waiting"), func() (waiting string) {
		devtest.Check(t, gate.QueryRow(t.Context(), `SELECT count(*) || ' waiting' FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`).Scan(&waiting))
		return waiting
	})
	devtest.Check(t, errors.Join(gate.Close(t.Context()), clients.Wait()))
}
