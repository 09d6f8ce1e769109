//go:build clients

package clients

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/tenantd/api"
)

// These describe what loadKnown does.
const (
	knownHits, knownMisses = 700, 300
	knownValueBytes        = 256 << 10
	// knownBytes is the size of all values: five in database 0, and three in database 3.
	knownBytes = 8 * knownValueBytes
	// knownClients counts one for each database, one that is blocked, and the monitoring tool.
	knownClients = 4
	// knownCommands leaves out the few that write the keys and open the connections.
	knownCommands = knownHits + knownMisses
	// otherCommands bounds those, and the ones that a tool sends in all the time that a test waits.
	otherCommands = 900
)

// loadKnown gives an empty tenant figures that a monitoring tool must report.
func loadKnown(t *testing.T, url string) {
	t.Helper()
	ctx := bounded(t)
	fill := func(database, keys, expiring int) *redis.Client {
		client := dialGoRedis(t, fmt.Sprintf("%s/%d?pool_size=1", url, database))
		for i, key := range unrelatedKeys(keys) {
			var lifetime time.Duration
			if i < expiring {
				lifetime = time.Hour
			}
			expect(t, client.Set(ctx, key, strings.Repeat("x", knownValueBytes), lifetime), "OK")
		}
		return client
	}
	first, other := fill(0, 5, 2), fill(3, 3, 1)
	for range knownHits {
		expect(t, first.GetRange(ctx, unrelatedKeys(1)[0], 0, 0), "x")
	}
	for range knownMisses {
		equal(t, other.Get(ctx, "missing").Err(), error(redis.Nil))
	}
	blocked, popped := dialGoRedis(t, url+"?pool_size=1"), make(chan *redis.StringSliceCmd, 1)
	go func() { popped <- blocked.BLPop(context.Background(), 2*time.Minute, "jobs") }()
	t.Cleanup(func() {
		expect(t, first.RPush(context.Background(), "jobs", "last"), 1)
		expect(t, receive(t, popped), []string{"jobs", "last"})
	})
}

// span is the least and the most that a figure may be.
type span struct{ least, most float64 }

func exactly(n float64) span { return span{n, n} }

// awaitFigures waits until every wanted figure is in its span, since a gateway measures some only now and then.
func awaitFigures(t *testing.T, read func() map[string]float64, want map[string]span) {
	t.Helper()
	devtest.Eventually(t, func() error {
		// Each reading may add to the count of commands.
		time.Sleep(500 * time.Millisecond)
		got := read()
		var errs []error
		for name, span := range want {
			if value, ok := got[name]; !ok {
				errs = append(errs, fmt.Errorf("%s is missing", name))
			} else if value < span.least || value > span.most {
				errs = append(errs, fmt.Errorf("%s is %.0f, want %.0f to %.0f", name, value, span.least, span.most))
			}
		}
		return errors.Join(errs...)
	})
}

func TestProgramRedisExporter(t *testing.T) { withTenants(t, []setup{noOptions}, useRedisExporter) }

func useRedisExporter(t *testing.T, tenant tenant) {
	program := find(t, debian(t, "exporter"), "usr/bin/prometheus-redis-exporter")[0]
	loadKnown(t, tenant.url())
	host := devtest.Host(t)
	addr := devstack.Addr(must(t, of(host.ReservePorts(1))))
	web := api.Client{URL: "http://" + addr}
	exporter := must(t, of(host.Run(t.Context(), devstack.Program{
		Name: "exporter", Args: []string{program, "--redis.addr", tenant.url(), "--web.listen-address", addr},
		Ready: func(ctx context.Context) error {
			_, err := web.Text(ctx, "/health")
			return err
		},
	})))

	awaitFigures(t, func() map[string]float64 {
		figures := map[string]float64{}
		page := must(t, of(web.Text(t.Context(), "/metrics")))
		for _, sample := range regexp.MustCompile(`(?m)^redis_(.*) (\S+)$`).FindAllStringSubmatch(page, -1) {
			figures[sample[1]] = must(t, of(strconv.ParseFloat(sample[2], 64)))
		}
		return figures
	}, map[string]span{
		`up`:                                 exactly(1),
		`exporter_last_scrape_error{err=""}`: exactly(0),
		`db_keys{db="db0"}`:                  exactly(5),
		`db_keys{db="db3"}`:                  exactly(3),
		`db_keys{db="db15"}`:                 exactly(0),
		`db_keys_expiring{db="db0"}`:         exactly(2),
		`db_keys_expiring{db="db3"}`:         exactly(1),
		`commands_processed_total`:           {knownCommands, knownCommands + otherCommands},
		`commands_total{cmd="get"}`:          exactly(knownMisses),
		`keyspace_hits_total`:                exactly(knownHits),
		`keyspace_misses_total`:              exactly(knownMisses),
		`evicted_keys_total`:                 exactly(0),
		`memory_used_bytes`:                  {knownBytes, 3 * knownBytes},
		`memory_max_bytes`:                   exactly(64 << 20),
		`connected_clients`:                  exactly(knownClients),
		`blocked_clients`:                    exactly(1),
		`slowlog_length`:                     {0, knownCommands},
	})
	// The exporter only logs the failure of some commands, such as LATENCY LATEST.
	log := must(t, of(os.ReadFile(exporter.LogPath())))
	equal(t, regexp.MustCompile(`.*level=(warning|error).*`).FindAllString(string(log), -1), nil)
}

func TestProgramValkeyCLIStat(t *testing.T) { withTenants(t, []setup{noOptions}, useValkeyCLIStat) }

// statRow matches a row of --stat, in which no figure is negative.
var statRow = regexp.MustCompile(`^(\d+) +([\d.]+)([BKMG]) +(\d+) +(\d+) +(\d+) \(\+\d+\) +(\d+) *$`)

func useValkeyCLIStat(t *testing.T, tenant tenant) {
	program := filepath.Join(must(t, of(tools.Valkey().Find(t.Context()))), "valkey-cli")
	// Without this, valkey-cli holds its rows back unless it writes to a terminal.
	stdbuf := findProgram(t, "Install GNU coreutils.", "stdbuf")
	loadKnown(t, tenant.url())
	cli := must(t, of(devtest.Host(t).Run(t.Context(), devstack.Program{
		Name: "valkey-cli", Args: []string{stdbuf, "-oL", program, "--no-auth-warning", "-u", tenant.url(), "--stat", "-i", "0.25"},
	})))

	awaitFigures(t, func() (latest map[string]float64) {
		for line := range strings.Lines(string(must(t, of(os.ReadFile(cli.LogPath()))))) {
			line, whole := strings.CutSuffix(line, "\n")
			if !whole || strings.HasPrefix(line, "---") || strings.HasPrefix(line, "keys ") {
				continue
			}
			row := statRow.FindStringSubmatch(line)
			if row == nil {
				t.Fatalf("valkey-cli printed %q, which is not a row of figures", line)
			}
			number := func(i int) float64 { return must(t, of(strconv.ParseFloat(row[i], 64))) }
			latest = map[string]float64{
				"keys": number(1), "mem": number(2) * math.Pow(1024, float64(strings.Index("BKMG", row[3]))),
				"clients": number(4), "blocked": number(5), "requests": number(6), "connections": number(7),
			}
		}
		return latest
	}, map[string]span{
		"keys":        exactly(8),
		"mem":         {knownBytes, 3 * knownBytes},
		"clients":     exactly(knownClients),
		"blocked":     exactly(1),
		"requests":    {knownCommands, knownCommands + otherCommands},
		"connections": exactly(knownClients),
	})
}
