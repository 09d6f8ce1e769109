package quotas

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

var noEviction = api.PolicyPatch{Eviction: new(snapshot.EvictNone)}

const outOfMemory = "-OOM command not allowed when used memory > 'maxmemory'..."

// fill writes keys of 1 KiB until a whole pipeline gets OOM, and returns those that it wrote.
func fill(t *testing.T, c *wire.Conn, prefix string, options ...string) (keys []string) {
	t.Helper()
	for from := 0; from < 20_000; from += 50 {
		commands := series(50, func(i int) []string {
			return append([]string{"SET", prefix + strconv.Itoa(from+i), filler(kib)}, options...)
		})
		replies, err := pipeline(c, commands)
		devtest.Check(t, err)
		before := len(keys)
		for i, reply := range replies {
			if reply.Kind != '-' {
				keys = append(keys, commands[i][1])
			} else if !fails(reply, "OOM") {
				t.Fatal(reply)
			}
		}
		if len(keys) == before {
			return keys
		}
	}
	t.Fatal("no write was refused")
	return nil
}

// overfill leaves a tenant without eviction 5% over its quota. Just at the quota,
// one reading could find it full and the next not.
func overfill(t *testing.T, n *tenant, c *wire.Conn, options ...string) (keys []string) {
	t.Helper()
	keys = fill(t, c, "{k}", options...)
	n.change(t, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(n.use(t) * 100 / 105)}})
	eventually(t, c, outOfMemory, "SET", keys[0], filler(kib), "KEEPTTL")
	return keys
}

func eventually(t *testing.T, c *wire.Conn, want string, words ...string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		prefix, partial := strings.CutSuffix(want, "...")
		if got := c.Do(words...).String(); got != want && (!partial || !strings.HasPrefix(got, prefix)) {
			return fmt.Errorf("%.60q: got %.200s, want %s", words, got, want)
		}
		return nil
	})
}

func countKeys(t *testing.T, c *wire.Conn, prefix string, count int) int {
	t.Helper()
	words := []string{"EXISTS"}
	for i := range count {
		words = append(words, prefix+strconv.Itoa(i))
	}
	found, err := strconv.Atoi(c.Do(words...).Text)
	devtest.Check(t, err)
	return found
}

func TestEvictionPolicies(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	stack := platform(t, 2)
	all := newCases(t)
	defer all.wait()
	for _, cluster := range []string{"alpha", "solo"} {
		run := func(name string, policy api.PolicyPatch, test func(t *testing.T, n *tenant, c *wire.Conn)) {
			all.run(cluster+"/"+name, func(t *testing.T) {
				n := newTenant(t, stack, cluster, api.QuotaPatch{MemoryBytes: new(int64(quota))}, policy)
				test(t, n, n.signIn(t, 0))
			})
		}

		run("lru keeps the keys that are in use", api.PolicyPatch{}, func(t *testing.T, n *tenant, c *wire.Conn) {
			const used = 200
			n.flood(t, values(kib, used*kib, "used:"), 0)
			n.flood(t, values(kib, quota/2, "idle:"), 0)
			time.Sleep(3 * time.Second) // idle times are whole seconds
			mustRun(t, c, series(used, func(i int) []string { return []string{"GET", "used:" + strconv.Itoa(i)} }))
			n.flood(t, values(kib, quota/4, "new:"), 0, 1)
			wantSettled(t, n.placed.Databases(), quota)
			if kept, idle := countKeys(t, c, "used:", used), countKeys(t, c, "idle:", quota/2/kib); kept < used || idle == quota/2/kib {
				t.Errorf("%d of %d keys in use are left, and %d of %d idle ones", kept, used, idle, quota/2/kib)
			}
		})

		run("volatile-lru evicts only keys that expire", api.PolicyPatch{Eviction: new(snapshot.EvictVolatileLRU)}, func(t *testing.T, n *tenant, c *wire.Conn) {
			defer watchUse(t, n.placed.Databases(), quota)()
			// Each gateway learns that there are two, or it would take all of the room when the ledger is late.
			n.flood(t, values(kib, quota/2, "lasting:"), 0, 1)
			n.flood(t, load{steps: 2 * quota / kib, depth: 32, step: func(i int) [][]string {
				return [][]string{{"SET", "brief:" + strconv.Itoa(i), filler(kib), "EX", "3600"}}
			}}, 0, 1)
			more := fill(t, c, "more:")
			wantSettled(t, n.placed.Databases(), quota)
			if left := countKeys(t, c, "lasting:", quota/2/kib); left != quota/2/kib {
				t.Errorf("only %d keys without an expiry are left", left)
			}
			c.Want(":"+strconv.Itoa(len(more)), append([]string{"EXISTS"}, more...)...)
			// One reading searches about 1,300 keys of a node, so it can miss the last few.
			if left := countKeys(t, c, "brief:", 2*quota/kib); left > 5 {
				t.Errorf("writes got OOM with %d keys left to evict", left)
			}
		})

		run("none refuses growth alone, and recovers after DEL", noEviction, func(t *testing.T, n *tenant, c *wire.Conn) {
			c.Want(`"1-1"`, "XADD", "{k}stream", "1-1", "f", "v")
			c.Want("+OK", "XGROUP", "CREATE", "{k}stream", "group", "0")
			c.Want(":2", "RPUSH", "{k}list", "a", "b")
			keys := overfill(t, n, c)
			for _, words := range [][]string{
				{"SET", "{k}new", "v"}, {"APPEND", keys[0], "v"}, {"INCR", "{k}new"}, {"RPUSH", "{k}list", "c"}, {"SETBIT", "{k}new", "1", "1"},
				{"COPY", keys[0], "{k}new"}, {"SORT", "{k}list", "ALPHA", "STORE", "{k}new"}, {"RENAME", keys[0], "{k}" + filler(100*kib)},
			} {
				c.Want(outOfMemory, words...)
			}
			for _, call := range []string{
				"'set', KEYS[1], 'v'", "'sort', '{k}list', 'store', KEYS[1], 'alpha', 'desc'", "'xgroup', 'create', KEYS[1], 'g', '$', 'mkstream'",
			} {
				c.Want(outOfMemory, "EVAL", "return redis.call("+call+")", "1", "{k}new")
			}
			mustRun(t, c, [][]string{{"MULTI"}, {"DEL", keys[0]}})
			c.Want(outOfMemory, "SET", "{k}new", "v")
			if reply := c.Do("EXEC"); !fails(reply, "EXECABORT") {
				t.Errorf("a transaction that grows gave %s", reply)
			}
			c.Want(":0", "EXISTS", "{k}new")

			c.Want(":1024", "STRLEN", keys[0])
			c.Want(":1", "EXPIRE", keys[0], "3600")
			c.Want(`*["a" "b"]`, "SORT", "{k}list", "ALPHA")
			c.Want(`"a"`, "LPOP", "{k}list")
			c.Want("+OK", "RENAME", keys[1], "{k}a longer name")
			c.Want(`*[*["{k}stream" *[*["1-1"...`, "XREADGROUP", "GROUP", "group", "me", "STREAMS", "{k}stream", ">")
			c.Want(":1024", "EVAL", "return redis.call('strlen', KEYS[1])", "1", keys[2])
			c.Want(":1", "EVAL", "return redis.call('del', KEYS[1])", "1", keys[2])
			mustRun(t, c, [][]string{{"MULTI"}, {"DEL", keys[3]}, {"EVAL", "return redis.call('del', KEYS[1])", "1", keys[4]}})
			c.Want("*[:1 :1]", "EXEC")

			mustRun(t, c, [][]string{append([]string{"DEL"}, keys[:len(keys)/2]...), {"SET", "{k}new", "v"}})
			c.Want(":"+strconv.Itoa(len(keys)-len(keys)/2), append([]string{"EXISTS"}, keys...)...)
		})

		run("none recovers when keys expire", noEviction, func(t *testing.T, n *tenant, c *wire.Conn) {
			keys := overfill(t, n, c)
			mustRun(t, n.signIn(t, 1), series(len(keys)/2, func(i int) []string { return []string{"PEXPIRE", keys[i], "1500"} }))
			eventually(t, c, "+OK", "SET", "new", "v")
		})

		run("a lowered quota evicts without traffic", api.PolicyPatch{}, func(t *testing.T, n *tenant, c *wire.Conn) {
			n.flood(t, values(kib, quota, "key:"), 0)
			n.change(t, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(quota / 2))}})
			wantSettled(t, n.placed.Databases(), quota/2)
		})

		run("a new policy applies", noEviction, func(t *testing.T, n *tenant, c *wire.Conn) {
			overfill(t, n, c)
			n.change(t, api.TenantPatch{Policy: api.PolicyPatch{Eviction: new(snapshot.EvictLRU)}})
			eventually(t, c, "+OK", "SET", "new", "v")
		})
	}
}
