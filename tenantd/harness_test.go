package tenantd_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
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

const (
	adminToken    = "admin-token-for-tests"
	gatewayToken  = "gateway-token-for-tests"
	encryptionKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	team          = "shop"
	// interval is a tenth of the usual, so leases last 400 ms.
	interval = 100 * time.Millisecond
	mib      = 1 << 20
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // The heap is small, and would be collected all the time.
	if step, ok := os.LookupEnv(stepVariable); ok {
		runUntilStep(step)
	}
	devtest.Main(m)
}

// daemon is a tenantd, and the admin's client for it.
type daemon struct {
	api.Client
	t      *testing.T
	config tenantd.Config
	stop   func()
	// monitoring reaches its metrics.
	monitoring api.Client
}

func withDefaults(config tenantd.Config) tenantd.Config {
	config.AdminToken = cmp.Or(config.AdminToken, adminToken)
	config.GatewayToken = cmp.Or(config.GatewayToken, gatewayToken)
	config.EncryptionKey = cmp.Or(config.EncryptionKey, encryptionKey)
	config.GatewayURL = cmp.Or(config.GatewayURL, "redis://gateway.test:6380")
	config.Interval = cmp.Or(config.Interval, interval)
	config.Log = cmp.Or(config.Log, slog.Default())
	return config
}

// usualPace is for a test that waits for none of tenantd's rounds. Those of a tenantd with the
// short interval cost more than most tests do.
func usualPace() tenantd.Config { return tenantd.Config{Interval: time.Second} }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	devtest.Check(t, err)
	return listener
}

// launch runs a tenantd in this process, by default on a new registry.
func launch(t *testing.T, config tenantd.Config) *daemon {
	t.Helper()
	if config.PostgresURL == "" {
		config.PostgresURL = devtest.Registry(t)
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.NewTextHandler(t.Output(), nil)))
	config = withDefaults(config)
	listener := listen(t)
	config.Monitoring = listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := tenantd.Run(ctx, listener, config); err != nil {
			t.Error(err)
		}
	})
	d := &daemon{api.Client{URL: "http://" + listener.Addr().String(), Token: adminToken}, t, config, func() {
		cancel()
		running.Wait()
	}, api.Client{URL: "http://" + config.Monitoring.Addr().String()}}
	t.Cleanup(d.stop)
	return d
}

// start launches a tenantd, and gives it a team and the clusters.
func start(t *testing.T, config tenantd.Config, clusters ...deployment) *daemon {
	t.Helper()
	d := launch(t, config)
	d.prepare(clusters...)
	return d
}

func (d *daemon) prepare(clusters ...deployment) {
	d.t.Helper()
	devtest.Check(d.t, devstack.EnsureTeam(d.t.Context(), d.Client, team))
	for _, c := range clusters {
		d.must(http.MethodPost, "/v1/clusters", c.Registration(), nil)
	}
}

// peer launches another tenantd on the same registry.
func (d *daemon) peer() *daemon {
	d.t.Helper()
	config := d.config
	config.Hook = nil
	return launch(d.t, config)
}

func (d *daemon) must(method, path string, body, answer any) {
	d.t.Helper()
	devtest.Check(d.t, d.Do(d.t.Context(), method, path, body, answer))
}

// refuses checks the status of a request, and words that its answer must have.
func (d *daemon) refuses(method, path string, body any, status int, words ...string) {
	d.t.Helper()
	err := d.Do(d.t.Context(), method, path, body, nil)
	if api.Status(err) != status {
		d.t.Fatalf("%s %s: got %v, want status %d", method, path, err, status)
	}
	mentions(d.t, err.Error(), words...)
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func single(name string) api.NewTenant {
	return api.NewTenant{Name: name, Team: team, Mode: snapshot.ModeSingle}
}

func sharded(name string, clusters ...string) api.NewTenant {
	return api.NewTenant{Name: name, Team: team, Clusters: clusters}
}

func sized(tenant api.NewTenant, bytes int64) api.NewTenant {
	tenant.Quota.MemoryBytes = new(bytes)
	return tenant
}

// create creates a tenant, and returns it as gateways see it.
func (d *daemon) create(tenant api.NewTenant) snapshot.Tenant {
	d.t.Helper()
	d.must(http.MethodPost, "/v1/tenants", tenant, nil)
	return d.served(tenant.Name)
}

func (d *daemon) served(name string) snapshot.Tenant {
	d.t.Helper()
	tenant, ok := findTenant(d.snapshot(), name)
	if !ok {
		d.t.Fatalf("tenant %s is not in the snapshot", name)
	}
	return tenant
}

func findTenant(s snapshot.Snapshot, name string) (snapshot.Tenant, bool) {
	index := slices.IndexFunc(s.Tenants, func(t snapshot.Tenant) bool { return t.Name == name })
	if index < 0 {
		return snapshot.Tenant{}, false
	}
	return s.Tenants[index], true
}

// remove deletes a tenant, and checks the state that the answer gives.
func (d *daemon) remove(name, state string) {
	d.t.Helper()
	var tenant api.Tenant
	d.must(http.MethodDelete, "/v1/tenants/"+name, nil, &tenant)
	devtest.Equal(d.t, "state after DELETE", string(tenant.State), state)
}

func (d *daemon) awaitGone(name string) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		if _, err := d.GetTenant(d.t.Context(), name); api.Status(err) != http.StatusNotFound {
			return fmt.Errorf("tenant %s is still there (status %d)", name, api.Status(err))
		}
		return nil
	})
}

func (d *daemon) cluster(name string) (c api.Cluster) {
	d.t.Helper()
	d.must(http.MethodGet, "/v1/clusters/"+name, nil, &c)
	return c
}

// awaitProblem waits until tenantd has found a node to be down.
func (d *daemon) awaitProblem(cluster, addr string) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		if !slices.ContainsFunc(d.cluster(cluster).Nodes, func(n api.Node) bool { return n.Addr == addr && n.Problem != "" }) {
			return fmt.Errorf("%s has no problem", addr)
		}
		return nil
	})
}

func (d *daemon) poll(ctx context.Context, gateway string, applied int64) (s snapshot.Snapshot, err error) {
	path := fmt.Sprintf("%s?%s=%s&%s=%d", snapshot.FeedPath, snapshot.FeedGatewayParam, gateway, snapshot.FeedAppliedParam, applied)
	err = api.Client{URL: d.URL, Token: gatewayToken}.Do(ctx, http.MethodGet, path, nil, &s)
	return s, err
}

// snapshot fetches the snapshot. It claims to be ahead of every version, so
// that no write waits for it.
func (d *daemon) snapshot() snapshot.Snapshot {
	d.t.Helper()
	s, err := d.poll(d.t.Context(), "onlooker", 1<<62)
	devtest.Check(d.t, err)
	return s
}

func (d *daemon) metrics() string {
	d.t.Helper()
	text, err := d.monitoring.Text(d.t.Context(), "/metrics")
	devtest.Check(d.t, err)
	return text
}

func timed(do func()) time.Duration {
	begin := time.Now()
	do()
	return time.Since(begin)
}
