package quotas

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestGrowthCountsHoweverItComes(t *testing.T) {
	t.Parallel()
	const quota, chunk = 2 * mib, 32 * kib
	stack := platform(t, 2)
	key := func(i int) string { return "{g}" + strconv.Itoa(i) }
	one := func(words ...string) [][]string { return [][]string{words} }
	eval := func(script string) func(i int) [][]string {
		return func(i int) [][]string { return one("EVAL", script, "0", key(i)) }
	}

	// The sources have about a chunk each, and so has what each step adds.
	sources := [][]string{
		{"SETRANGE", "{g}string", strconv.Itoa(chunk), "x"},
		append([]string{"RPUSH", "{g}list"}, slices.Repeat([]string{filler(kib)}, chunk/kib)...),
		members("{g}set", 0, chunk/70),
	}
	dumper := newTenant(t, stack, "solo", api.QuotaPatch{}, api.PolicyPatch{}).signIn(t, 0)
	mustRun(t, dumper, sources)
	restore := func(source string) func(i int) [][]string {
		payload := dumper.Do("DUMP", source).Text
		return func(i int) [][]string { return one("RESTORE", key(i), "0", payload) }
	}
	small := func(count int, words func(key string) []string) func(i int) [][]string {
		return func(i int) [][]string { return series(count, func(j int) []string { return words(key(i*count + j)) }) }
	}
	for name, step := range map[string]func(i int) [][]string{
		"SETRANGE":                       func(i int) [][]string { return one("SETRANGE", key(i), strconv.Itoa(chunk), "x") },
		"SETBIT":                         func(i int) [][]string { return one("SETBIT", key(i), strconv.Itoa(8*chunk), "1") },
		"BITFIELD":                       func(i int) [][]string { return one("BITFIELD", key(i), "SET", "u8", "#"+strconv.Itoa(chunk), "1") },
		"APPEND":                         func(i int) [][]string { return one("APPEND", key(i%50), filler(chunk/2)) },
		"RESTORE of a compressed string": restore("{g}string"),
		"RESTORE of a compressed list":   restore("{g}list"),
		"RESTORE of a set":               restore("{g}set"),
		"COPY":                           func(i int) [][]string { return one("COPY", "{g}list", key(i)) },
		"BITOP":                          func(i int) [][]string { return one("BITOP", "NOT", key(i), "{g}string") },
		"SINTERSTORE":                    func(i int) [][]string { return one("SINTERSTORE", key(i), "{g}set") },
		"ZUNIONSTORE":                    func(i int) [][]string { return one("ZUNIONSTORE", key(i), "1", "{g}set") },
		"SORT":                           func(i int) [][]string { return one("SORT", "{g}list", "ALPHA", "STORE", key(i)) },
		"new streams":                    small(8, func(key string) []string { return []string{"XADD", key, "*", "f", "v"} }),
		"new skip lists":                 small(16, func(key string) []string { return []string{"ZADD", key, "1", filler(65)} }),
		"long names": func(i int) [][]string {
			return [][]string{{"MULTI"}, {"SADD", key(i), "m"}, {"RENAME", key(i), key(i) + filler(chunk)}, {"EXEC"}}
		},
		"a transaction that copies what it made": func(i int) [][]string {
			return [][]string{
				{"MULTI"}, {"SETRANGE", key(i) + "made", strconv.Itoa(chunk / 4), "x"}, {"RENAME", key(i) + "made", key(i)},
				{"COPY", key(i), key(i) + "a"}, {"COPY", key(i) + "a", key(i) + "b"}, {"COPY", key(i) + "b", key(i) + "c"}, {"EXEC"},
			}
		},
		"a script that amplifies":       eval("return redis.call('set', ARGV[1], string.rep('x', 32768))"),
		"a script that pads":            eval("return redis.call('setrange', ARGV[1], 32768, 'x')"),
		"a script that makes streams":   eval("for i = 1, 8 do redis.call('xadd', ARGV[1] .. ':' .. i, '*', 'f', 'v') end"),
		"a script that deletes first":   eval("redis.call('del', ARGV[1]) redis.call('set', ARGV[1], string.rep('x', 32768))"),
		"a script that fails afterward": eval("redis.call('set', ARGV[1], string.rep('x', 32768)) return redis.error_reply('OOM so it says')"),
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, noEviction)
			mustRun(t, n.signIn(t, 0), sources)
			n.flood(t, load{steps: 3 * quota / chunk, depth: 32, step: step, mayFill: true}, 0, 1)
			use := float64(n.use(t)) / quota
			if t.Logf("use is %.3f of the quota", use); use < 0.8 || use > 1.25 {
				t.Error("want 0.8 to 1.25")
			}
		})
	}

	full := func(t *testing.T) (*tenant, *wire.Conn) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
		c := n.signIn(t, 0)
		c.Want("+OK", "SET", "kept", "v")
		return n, c
	}

	t.Run("a write beyond the whole quota evicts nothing", func(t *testing.T) {
		_, c := full(t)
		c.Want("-OOM the command needs...", "SETRANGE", "k", strconv.Itoa(2*quota), "x")
		mustRun(t, dumper, [][]string{append([]string{"RPUSH", "huge"}, slices.Repeat([]string{filler(kib)}, 2*quota/kib)...)})
		c.Want("-OOM the command needs...", "RESTORE", "k", "0", dumper.Do("DUMP", "huge").Text)

		mustRun(t, c, [][]string{members("set", 0, quota/5/70)})
		for _, command := range []string{"SINTERSTORE", "SUNIONSTORE"} {
			mustRun(t, c, [][]string{{"MULTI"}, {"RENAME", "set", "source"}})
			mustRun(t, c, series(12, func(i int) []string { return []string{command, key(i), "source"} }))
			c.Want("-EXECABORT Transaction discarded because of: OOM...", "EXEC")
		}
		c.Want(":2", "DBSIZE")
	})

	t.Run("large writes get through beside others who hold credit", func(t *testing.T) {
		n, c := full(t)
		c.Send("BLMOVE", "empty", "list", "LEFT", "LEFT", "0")
		n.flood(t, values(quota/3, 4*quota, "key:"), 0, 1)
		if use := n.use(t); use < quota/3 || use > quota+quota/4 {
			t.Errorf("use is %d", use)
		}
	})

	t.Run("a byte that doubles a string", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(quota))}, noEviction)
		l := values(chunk, quota*7/10, "{g}")
		n.flood(t, l, 0)
		l.depth, l.mayFill, l.step = l.steps, true, func(i int) [][]string {
			if i%2 == 0 {
				return one("APPEND", key(i), "x")
			}
			return one("SETRANGE", key(i), strconv.Itoa(chunk+chunk/3), "x")
		}
		if refused, use := n.flood(t, l, 0), n.use(t); refused == 0 || use > quota+quota/4 {
			t.Errorf("%d were refused, and use is %d", refused, use)
		}
	})

	t.Run("many small RESTOREs fit in one transaction", func(t *testing.T) {
		_, c := full(t)
		mustRun(t, dumper, [][]string{members("small", 0, 10)})
		payload := dumper.Do("DUMP", "small").Text
		c.Want("+OK", "MULTI")
		mustRun(t, c, series(500, func(i int) []string { return []string{"RESTORE", key(i), "0", payload} }))
		c.Want("*[+OK...", "EXEC")
		c.Want(":501", "DBSIZE")
	})

	t.Run("one run of a script cannot store without end", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(8 * mib))}, noEviction)
		n.signIn(t, 0).Want("-OOM the script would store more...", "EVAL", "local v = string.rep('x', 65536) for i = 1, 1280 do redis.call('set', i, v) end", "0")
		if use := n.use(t); use > 10*mib {
			t.Errorf("it stored %d bytes", use)
		}
	})

	t.Run("a large write that has landed is not evicted for its own credit", func(t *testing.T) {
		for range 10 {
			n, c := full(t)
			other := n.signIn(t, 1)
			c.Want(":0", "SETBIT", "bitmap", strconv.Itoa(8*quota/2), "1")
			other.Want("+OK", "SET", "small", "v")
			other.Want(":3", "EXISTS", "kept", "bitmap", "small")
		}
	})

	t.Run("a big bitmap is paid for once", func(t *testing.T) {
		n, c := full(t)
		const bits = 8 * quota / 2
		c.Want(":0", "SETBIT", "bitmap", strconv.Itoa(bits), "1")
		n.flood(t, load{steps: 2000, depth: 50, step: func(i int) [][]string { return one("SETBIT", "bitmap", fmt.Sprint(bits-1-i), "1") }}, 0, 1)
		c.Want(":2001", "BITCOUNT", "bitmap")
		c.Want(`"v"`, "GET", "kept")
	})
}
