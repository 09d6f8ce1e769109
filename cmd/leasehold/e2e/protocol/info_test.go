package protocol

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
)

// awaitInfo waits until INFO has a line that matches each pattern.
func (a *app) awaitInfo(c *wire.Conn, patterns ...string) {
	a.Helper()
	devtest.Eventually(a.T, func() error {
		info := c.Do("INFO", "everything").Text
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern + "\r$").MatchString(info) {
				return fmt.Errorf("no line is %s in:\n%s", pattern, info)
			}
		}
		return nil
	})
}

func TestInfoDescribesTheWholeTenantThroughEitherGateway(t *testing.T) {
	t.Parallel()
	inEach(t, newApp, []snapshot.Mode{single, sharded}, []int{2}, func(a *app) {
		fill(a.neighbour().connect(0), "theirs", 30)
		clients := []*wire.Conn{a.connect(0), a.connect(1)}
		for i, c := range clients {
			fill(c, fmt.Sprint("k", i), 10)
			c.Want("+OK", "SET", fmt.Sprint("brief", i), "v", "EX", "1000")
			c.Want(`*["v" nil nil]`, "MGET", "k00", "a", "b")
			c.Want("-WRONGTYPE ...", "LPOP", "k00")
			c.Want("-ERR wrong number ...", "LPOP")
		}
		clients[0].Want(":1", "MOVE", "k00", "5")
		a.connect(1).Send("BLPOP", "queue", "0")
		a.subscriber(0, "SUBSCRIBE", "news")
		for _, c := range clients {
			a.awaitInfo(c, `db0:keys=21,expires=2,avg_ttl=9\d{5},.*`, "db5:keys=1,expires=0,avg_ttl=0,.*",
				"connected_clients:4", "blocked_clients:1", "pubsub_clients:1", "total_connections_received:4", `used_memory_rss:[1-9]\d{2,3}`,
				"keyspace_hits:2", "keyspace_misses:4", "evicted_keys:0", `total_commands_processed:[1-9]\d+`, "total_error_replies:4",
				`cmdstat_set:calls=2,usec=\d+,.*,rejected_calls=0,failed_calls=0`, "cmdstat_lpop:calls=2,.*,rejected_calls=2,failed_calls=2",
				"errorstat_WRONGTYPE:count=2", "errorstat_ERR:count=2")
		}
	})
}

func TestInfoKeepsTheCountsOfAGatewayThatHasStopped(t *testing.T) {
	t.Parallel()
	a := newApp(t, single, 2)
	gateway, err := a.stack.StartGateway(a.Context())
	a.check(err)
	a.through(gateway).connect(0).Want(":1", "INCR", "k")
	a.check(gateway.Stop())
	a.awaitInfo(a.connect(0), "cmdstat_incr:calls=1,.*", "connected_clients:1")
}

func TestSlowLogHasTheTenantsOwnCommandsFromEveryGateway(t *testing.T) {
	t.Parallel()
	inEach(t, newApp, []snapshot.Mode{single, sharded}, []int{2}, func(a *app) {
		// os.clock counts the node's background threads too, so the script can end in half this time.
		const slow = "local began = os.clock() repeat until os.clock() - began > 0.03 return 1"
		c, other, neighbour := a.connect(0), a.connect(1), a.beside().connect(0)
		neighbour.Want(":1", "EVAL", slow, "1", "k", "theirs")
		c.Want("+OK", "CLIENT", "SETNAME", "worker")
		c.Want(":1", "EVAL", slow, "1", "k", strings.Repeat("a", 130))
		a.await(other, ":1", "SLOWLOG", "LEN")
		entry := other.Do("SLOWLOG", "GET").Items[0].Items
		want := fmt.Sprintf(`[*["EVAL" %q "1" "k" "%s... (2 more bytes)"] %q "worker"]`, slow, strings.Repeat("a", 128), c.LocalAddr())
		if got := fmt.Sprint(entry[3:]); got != want || entry[0].Text != "0" || len(entry[2].Text) < len("10000") {
			a.Errorf("got %s", entry)
		}
		other.Want("+OK", "SLOWLOG", "RESET")
		c.Want("*[]", "SLOWLOG", "GET", "-1")
		a.await(neighbour, ":1", "SLOWLOG", "LEN")
	})
}
