package tenantd_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

var serials atomic.Int64

func (d *daemon) send(report usage.Report) error {
	return api.Client{URL: d.URL, Token: gatewayToken}.Do(d.t.Context(), http.MethodPost, usage.ReportPath, report, nil)
}

// report sends a gateway's next report.
func (d *daemon) report(gateway string, tenants ...usage.Tenant) {
	d.t.Helper()
	devtest.Check(d.t, d.send(usage.Report{Gateway: gateway, Serial: serials.Add(1), Tenants: tenants}))
}

func (d *daemon) usage(tenant string) api.Usage {
	d.t.Helper()
	u, err := d.GetUsage(d.t.Context(), tenant)
	devtest.Check(d.t, err)
	return u
}

func (d *daemon) postgres() *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.config.PostgresURL)
	devtest.Check(d.t, err)
	d.t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	return conn
}

func (d *daemon) sql(conn *pgx.Conn, statement string, args ...any) {
	d.t.Helper()
	_, err := conn.Exec(d.t.Context(), statement, args...)
	devtest.Check(d.t, err)
}

// awaitRow waits until a query of one text gives what is wanted.
func (d *daemon) awaitRow(conn *pgx.Conn, query, want string) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		var got string
		if err := conn.QueryRow(d.t.Context(), query).Scan(&got); err != nil || got != want {
			return fmt.Errorf("%s: got %q (error %v), want %q", query, got, err, want) //nolint:errorlint // err may be nil
		}
		return nil
	})
}

// dateReports gives every recent report an age, so that no test waits for one
// or is outrun by it.
func (d *daemon) dateReports(conn *pgx.Conn, age time.Duration) {
	d.t.Helper()
	d.sql(conn, `UPDATE usage_recent SET reported_at = now() - $1::interval`, age)
}

// withTenant starts a tenantd that has the tenant cart.
func withTenant(t *testing.T) (*daemon, snapshot.TenantID) {
	t.Helper()
	d := start(t, tenantd.Config{}, solo(t, devstack.ClusterOptions{}))
	return d, d.create(single("cart")).ID
}

func TestUsageIsMergedAcrossGateways(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	if u := d.usage("cart"); u.MemoryBytes != 0 || u.MeasuredAt != nil || u.Totals.Operations != 0 {
		t.Errorf("before any report: %+v", u)
	}
	counts := usage.Counts{Operations: 100, ReceivedBytes: 200, SentBytes: 300, Hits: 30, Misses: 10, Evictions: 4}
	counts.Errors[usage.MemoryQuota] = 6
	counts.Latency[usage.LatencyBucket(100*time.Microsecond)], counts.Latency[usage.LatencyBucket(10*time.Millisecond)] = 95, 5
	measured := time.Now().Add(-time.Second).Truncate(time.Second)
	d.report("a", usage.Tenant{ID: id, Counts: counts, Seconds: 1, Connections: 9, Memory: &usage.Memory{Bytes: 5000, Keys: 50, MeasuredAt: measured}})
	d.report("a", usage.Tenant{ID: id, Counts: counts, Seconds: 1, Connections: 3}, usage.Tenant{ID: id + 1, Counts: counts})
	d.report("b", usage.Tenant{ID: id, Counts: counts, Seconds: 2, Connections: 4, Memory: &usage.Memory{Bytes: 1, Keys: 1, MeasuredAt: measured.Add(-time.Second)}})

	d.dateReports(conn, -time.Minute)
	u := d.usage("cart")
	devtest.Equal(t, "the latest reading", fmt.Sprint(u.MemoryBytes, u.Keys, u.MeasuredAt != nil && u.MeasuredAt.Equal(measured)), "5000 50 true")
	devtest.Equal(t, "connections", u.Connections, 7)
	devtest.Equal(t, "rates", fmt.Sprint(u.OpsPerSecond, u.ReceivedBytesPerSecond, u.SentBytesPerSecond, u.EvictionsPerSecond, u.RefusalsPerSecond), "150 300 450 6 9")
	if u.HitRate == nil {
		t.Fatal("there is no hit rate")
	}
	devtest.Equal(t, "hit rate", *u.HitRate, 0.75)
	if u.LatencyP50MS < 0.064 || u.LatencyP50MS > 0.128 || u.LatencyP99MS < 8 || u.LatencyP99MS > 17 {
		t.Errorf("p50 is %v ms and p99 %v ms", u.LatencyP50MS, u.LatencyP99MS)
	}
	n := u.Totals
	devtest.Equal(t, "totals", fmt.Sprint(n.Operations, n.ReceivedBytes, n.SentBytes, n.Hits, n.Misses, n.Evictions, n.Refusals["memory_quota"]), "300 600 900 90 30 12 18")

	d.dateReports(conn, 6*time.Second)
	u = d.usage("cart")
	devtest.Equal(t, "rate and connections of idle gateways", fmt.Sprint(u.OpsPerSecond, u.Connections), "0 7")
	d.dateReports(conn, 50*time.Second)
	u = d.usage("cart")
	devtest.Equal(t, "connections and operations of dead gateways", fmt.Sprint(u.Connections, u.Totals.Operations), "0 300")
	d.refuses(http.MethodGet, "/v1/tenants/nobody/usage", nil, http.StatusNotFound, "nobody")
}

func TestConcurrentAndRepeatedReportsCountOnceWithoutTheRegistrysLock(t *testing.T) {
	t.Parallel()
	const gateways, rounds, tenants = 4, 15, 6
	d := start(t, tenantd.Config{}, solo(t, devstack.ClusterOptions{}))
	peer := d.peer()
	var news []usage.Tenant
	for i := range tenants {
		id := d.create(sized(single(fmt.Sprint("t", i)), mib)).ID
		news = append(news, usage.Tenant{ID: id, Seconds: 1, Counts: usage.Counts{Operations: 1}})
	}
	conn, version := d.postgres(), d.snapshot().Version
	d.sql(conn, `BEGIN; SELECT FROM registry FOR UPDATE; SELECT FROM tenants FOR UPDATE`)
	var senders sync.WaitGroup
	for g := range gateways {
		news = slices.Clone(news)
		slices.Reverse(news)
		report := usage.Report{Gateway: fmt.Sprint("g", g), Tenants: news}
		for _, to := range []*daemon{d, peer} {
			senders.Go(func() {
				for serial := range int64(rounds) {
					next := report
					next.Serial = serial
					if err := to.send(next); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	senders.Wait()
	d.sql(conn, `ROLLBACK`)
	for i := range tenants {
		devtest.Equal(t, "operations", peer.usage(fmt.Sprint("t", i)).Totals.Operations, gateways*rounds)
	}
	d.awaitRow(conn, `SELECT sum(operations)::text FROM usage_history`, fmt.Sprint(gateways*rounds*tenants))
	devtest.Equal(t, "the version", d.snapshot().Version, version)
}

func TestBadReportsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	d := start(t, tenantd.Config{})
	const route = "POST " + usage.ReportPath
	for _, token := range []string{"", adminToken} {
		d.problem(route, token, `{"gateway": "g"}`, http.StatusUnauthorized)
	}
	tenant := func(fields string) string { return `{"gateway": "g", "tenants": [{"id": 1, ` + fields + `}]}` }
	for _, c := range []struct {
		body   string
		status int
		word   string
	}{
		{``, 400, "not a report"},
		{`{"gateway": "g"} {}`, 400, "not a report"},
		{`{"serial": "1"}`, 400, "serial"},
		{`{"gateway": "\u0000"}`, 422, "gateway"},
		{`{"gateway": "g", "serial": -1}`, 422, "serial"},
		{`{"gateway": "g", "tenants": [{"id": 1}, {"id": 1}]}`, 422, "tenants[1].id"},
		{`{"gateway": "g", "tenants": [{}` + strings.Repeat(",{}", usage.MaxTenants) + `]}`, 422, "at most 200"},
		{tenant(`"counts": {"errors": [-1]}`), 422, "tenants[0].counts"},
		{tenant(`"refused": [{"message": "\u0000"}]`), 422, "refused"},
		{tenant(`"counts": {"errors": [0, -1]}`), 422, "tenants[0].counts"},
		{tenant(`"counts": {"wait_micros": [2251799813685248]}`), 422, "tenants[0].counts"},
		{tenant(`"refused": [{"senders": [{"name": "\u0000"}]}]`), 422, "refused.senders"},
		{tenant(`"by_command": [{}` + strings.Repeat(",{}", usage.MaxCommands) + `]`), 422, "at most 32"},
		{tenant(`"slow": [{}]`), 422, "slow.at"},
		{tenant(`"flushes": [{"at": "2026-01-01T00:00:00Z", "command": "get"}]`), 422, "flushes.command"},
		{tenant(`"seconds": 1e300`), 422, "seconds"},
		{tenant(`"memory": {"bytes": 1}`), 422, "memory.measured_at"},
		{tenant(`"hot_keys": [{"name": "` + strings.Repeat("A", 400) + `"}]`), 422, "hot_keys"},
		{tenant(`"counts": {"node_micros": -1}`), 422, "tenants[0].counts"},
		{tenant(`"nodes": [{"cluster": "c", "micros": -1}]`), 422, "tenants[0].nodes"},
		{tenant(`"nodes": [{"cluster": "c", "node": "\u0000"}]`), 422, "nodes.node"},
		{tenant(`"nodes": [{}` + strings.Repeat(",{}", usage.MaxNodes) + `]`), 422, "at most 32"},
		{tenant(`"runaways": [{"command": "\u0000"}]`), 422, "runaways[0].command"},
		{tenant(`"runaways": [{"sha": "\u0000"}]`), 422, "runaways[0].sha"},
	} {
		mentions(t, d.problem(route, gatewayToken, c.body, c.status), c.word)
	}
	d.report("g")
}

func TestAGatewaysPostThatIsTooLongIsRefusedWithoutBeingRead(t *testing.T) {
	t.Parallel()
	d, _ := withTenant(t)
	// No body follows these lengths, so an answer shows that tenantd did not wait for one.
	announced := func(length int) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n", length) }
	for path, ending := range map[string]string{
		usage.ReportPath:                       announced(64*mib + 1),
		snapshot.HeartbeatPath:                 announced(mib + 1),
		snapshot.WitnessPath + "?pool=default": announced(128*mib + 1),
		snapshot.ChangePath:                    "Transfer-Encoding: chunked\r\n\r\n4001\r\n" + strings.Repeat(" ", 0x4001) + "\r\n0\r\n\r\n",
	} {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(d.URL, "http://"))
		devtest.Check(t, err)
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: tenantd\r\nAuthorization: Bearer %s\r\n%s", path, gatewayToken, ending)
		devtest.Check(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		devtest.Check(t, err)
		answer, err := io.ReadAll(response.Body)
		devtest.Check(t, errors.Join(err, response.Body.Close(), conn.Close()))
		devtest.Equal(t, "the status of "+path, response.StatusCode, http.StatusRequestEntityTooLarge)
		mentions(t, string(answer), "at most")
	}
}

func TestAReportStaysPresentForItsPause(t *testing.T) {
	t.Parallel()
	d, cart := withTenant(t)
	conn := d.postgres()
	d.report("prompt", usage.Tenant{ID: cart, Seconds: 1, Counts: usage.Counts{Operations: 7}})
	d.report("paced", usage.Tenant{ID: cart, Seconds: 10, Pause: 15, Counts: usage.Counts{Operations: 1000}})
	for age, want := range map[time.Duration]float64{6 * time.Second: 100, 21 * time.Second: 0} {
		d.dateReports(conn, age)
		devtest.Equal(t, fmt.Sprint("the rate after ", age), d.usage("cart").OpsPerSecond, want)
		var list api.Page[api.ListedTenant]
		d.must(http.MethodGet, "/v1/tenants", nil, &list)
		devtest.Equal(t, "the rate in a list", list.Items[0].Used.OpsPerSecond, want)
	}
	if err := d.send(usage.Report{Gateway: "slow", Tenants: []usage.Tenant{{ID: cart, Pause: 16}}}); err == nil {
		t.Error("a pause over the limit was taken")
	}
}
