package cli_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

func TestUsageIsShownWithKeysMadeSafe(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, api.NewTenant{Clusters: []string{"alpha"}}).Name
	sh.prints("usage show "+tenant, "hit-rate -\n", "refused: ops_quota 0\n")
	conn, err := pgx.Connect(t.Context(), stack.Postgres.URL())
	devtest.Check(t, err)
	defer func() { devtest.Check(t, conn.Close(t.Context())) }()
	var id snapshot.TenantID
	devtest.Check(t, conn.QueryRow(t.Context(), `SELECT id FROM tenants WHERE name = $1`, tenant).Scan(&id))

	const odd, shown = "\xff\x00\x1b[2J", `"\xff\x00\x1b[2J"`
	// The reading is dated ahead of any that the stack's own gateway makes.
	memory := usage.Memory{Bytes: 3 << 20, Keys: 12, MeasuredAt: time.Now().Add(time.Minute), BigKeys: []usage.BigKey{
		{Key: usage.KeyOf(0, odd), Bytes: 2048}, {Key: usage.Key{Name: []byte("long"), Cut: true}, Bytes: 1024},
	}}
	client := usage.ClientCounts{usage.ClientRequests: 90, usage.ClientTimeouts: 7, usage.ClientErrors: 5, usage.ClientRetries: 4, usage.ClientShed: 2}
	sender := usage.Sender{Address: "10.0.0.7:5000", Name: "cron", Credential: "abc"}
	report := usage.Report{Gateway: "cli-test", Serial: 1, Tenants: []usage.Tenant{{
		ID: id, Seconds: 1, Counts: usage.Counts{Operations: 100, Hits: 3, Misses: 1, NodeMicros: 12_500, Client: client}, Memory: &memory,
		HotKeys: []usage.HotKey{{Key: usage.KeyOf(0, "plain"), OpsPerSecond: 50}, {Key: usage.KeyOf(0, odd), OpsPerSecond: 5, BytesPerSecond: 2048}},
		Runaways: []usage.Runaway{
			{SHA: "abc", Cluster: "alpha", Node: "node:1", Killed: true, At: time.Now()},
			{SHA: "def", Command: "sort", Cluster: "alpha", Node: "node:1", Silent: true, At: time.Now()},
		},
		Nodes:     []usage.NodeTime{{Cluster: "alpha", Node: "node:1", Micros: 12_500}},
		ByCommand: []usage.CommandCounts{{Command: "mget", Calls: 9, Operations: 90, Errors: 2, Waits: 1}},
		Flushes:   []usage.Flush{{At: time.Now(), Command: "flushdb", Database: 3, Count: 1, Sender: sender}}, MoreFlushes: 4,
		Slow: []usage.Slow{{At: time.Now(), Command: "lrange", Key: []byte(odd), Micros: 12_600, Sender: sender}},
	}}}
	devtest.Check(t, api.Client{URL: stack.API.URL, Token: stack.GatewayToken}.Do(t.Context(), http.MethodPost, usage.ReportPath, report, nil))
	_, err = conn.Exec(t.Context(), `UPDATE usage_recent SET reported_at = now() + '1 minute' WHERE gateway = 'cli-test'`)
	devtest.Check(t, err)
	_, err = conn.Exec(t.Context(), `INSERT INTO slow_commands VALUES ('run', 1, $1, now(), 12500, 'LRANGE', $2, false)`, id, []byte(odd))
	devtest.Check(t, err)

	sh.prints("usage show "+tenant, "memory 3.0MiB\n", "keys 12\n", "ops-per-second 100.0\n", "hit-rate 75.0%\n", "operations 100\n")
	sh.prints("usage show "+tenant, "timeouts-per-second 7.0\nerrors-per-second 5.0\nrequests 90\ntimeouts 7\nerrors 5\nretries 4\nshed 2\n")
	sh.prints("usage history --from 2h --step 5m "+tenant, " 3.0MiB 12 100 ", " 0 0 7 5 ")
	sh.prints("clusters top-tenants alpha --node node:1 --minutes 1", "node:1 "+tenant+" demo 12.5ms ")
	sh.fails("clusters top-tenants alpha --minutes 60", "from 1 to 15")
	devtest.Equal(t, "the default step", decode[api.History](sh, "usage history "+tenant).StepSeconds, 60)
	sh.fails("usage history --step 1s "+tenant, "whole minutes")
	sh.fails("usage history --from monday "+tenant, "how long ago")
	sh.prints("usage hot-keys "+tenant, "KEY\n50.0 0B plain\n5.0 2.0KiB "+shown+"\n")
	devtest.Equal(t, "the hottest by bytes", decode[api.Page[api.HotKey]](sh, "usage hot-keys --by bytes "+tenant).Items[0].Name(), odd)
	sh.prints("usage big-keys "+tenant, "2.0KiB "+shown+"\n1.0KiB \"long\"...\n")
	sh.prints("usage slow-commands "+tenant, " 12.5ms LRANGE "+shown+" Ask for a shorter range", " cron 10.0.0.7:5000, credential abc\n")
	sh.prints("usage commands "+tenant, "mget 9 90 2 1\n")
	sh.prints("usage flushes "+tenant, " FLUSHDB 3 1 done cron 10.0.0.7:5000, credential abc\n", "Not listed: 4 more")
	sh.prints("usage runaway-scripts "+tenant, " abc alpha node:1 killed script\n", " def alpha node:1 silent SORT\n")

	_, err = conn.Exec(t.Context(), `UPDATE tenants SET scripts_suspended = 'it ran away' WHERE id = $1`, id)
	devtest.Check(t, err)
	sh.prints("tenants show "+tenant, "Scripts are suspended: it ran away")
}

func TestKeyLimitsTakeKeysAsListsShowThem(t *testing.T) {
	sh := admin(t)
	tenant := devtest.Tenant(t, devtest.SharedStack(t), api.NewTenant{}).Name
	const shown = `"\xff\x00"`
	sh.prints("key-limits set "+tenant+" user:1 --ops-per-second 10", "key user:1\n")
	sh.prints("key-limits set "+tenant+" --quoted "+shown+" --ops-per-second 0", "key "+shown+"\n")
	sh.prints("key-limits list "+tenant, "\n10 user:1\n0 "+shown+"\n")
	sh.fails("key-limits set "+tenant+" \xff --ops-per-second 1", "--quoted")
	sh.fails("key-limits delete "+tenant+" --quoted user:1", "double quotes")
	sh.prints("key-limits delete "+tenant+" --quoted "+shown, "Lifted")
	sh.fails("key-limits delete "+tenant+" --quoted "+shown, "no limit on key")
}
