package script

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/route"
)

// node runs scripts on a plain Valkey, as a gateway sends them.
type node struct {
	*wire.Conn
	t      *testing.T
	groups Group
}

func newNode(t *testing.T) *node {
	return &node{Conn: wire.Dial(t, devtest.PlainValkey(t).Addr), t: t}
}

// roomy returns limits that an ordinary script is far from, in a group of their own.
func (n *node) roomy() RunLimits {
	n.groups++
	return RunLimits{Time: 20 * time.Second, Memory: 1 << 30, Group: n.groups, Room: Unbounded()}
}

// run returns the script's own reply.
func (n *node) run(source string, limits RunLimits) string {
	n.t.Helper()
	script, err := wrap(1, []byte(source))
	if err != nil {
		n.t.Fatalf("%s: %v", source, err)
	}
	return n.send(script.Invoke(false, [][]byte{[]byte("0")}, limits).Whole(Reach{}))
}

// send returns the script's own reply to a command that runs it.
func (n *node) send(command []byte) string {
	n.t.Helper()
	n.SendRaw(string(command))
	reply := n.Next()
	if len(reply.Items) > 1 && strings.HasPrefix(reply.Items[0].Text, route.GrowthMark) {
		reply.Items = append(reply.Items, wire.Value{Kind: '_'})
		reply = reply.Items[2]
	}
	return strings.Replace(reply.String(), route.ScriptMark, "", 1)
}

func (n *node) want(want, source string, limits RunLimits) {
	n.t.Helper()
	if got := n.run(source, limits); !strings.HasPrefix(got, want) {
		n.t.Errorf("%s\ngot  %.300s\nwant %s", source, got, want)
	}
}

// These begin scripts, on a line of their own. In shared, t refers to one string 2^40 times over.
const (
	large  = "local s = ('x'):rep(2^20)\n"
	shared = "local t = {('x'):rep(100)} for i = 1, 40 do t = {t, t} end\n"
	many   = "local s, t = ('x'):rep(2^20), {} for i = 1, 1000 do t[i] = s end\n"
	as     = "local s = ('a'):rep(1e5)\n"
)

// tooSlow are scripts that would run for seconds or for ever on their second line.
func tooSlow() map[string]string {
	return map[string]string{
		"while":                     "\nwhile true do end",
		"repeat":                    "\nrepeat until false",
		"numeric for":               "\nfor i = 1, 1e15 do end",
		"generic for":               "\nfor _ in rawequal, 1, 2 do end",
		"under pcall":               "\nwhile true do pcall(function() while true do end end) end",
		"under pcall, once":         "\npcall(function() while true do end end) return 'ok'",
		"under xpcall":              "\nlocal function spin() while true do end end while true do xpcall(spin, spin) end",
		"in a coroutine":            "\nwhile true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"in a wrapped coroutine":    "\ncoroutine.wrap(function() repeat until false end)()",
		"in a comparator":           "\ntable.sort({3, 2, 1}, function() while true do end end)",
		"in a metamethod":           "\nreturn setmetatable({}, {__index = function() while true do end end}).x",
		"in a replacement":          "\nreturn ('a'):gsub('a', function() while true do end end)",
		"recursion":                 "\nlocal function f(n) return n < 2 and 1 or f(n - 1) + f(n - 2) end return f(100)",
		"recursion under pcall":     "\nlocal function f() pcall(f) pcall(f) end f()",
		"tail calls":                "\nlocal function f() return f() end return f()",
		"with 60 upvalues":          crowded("\nwhile true do end"),
		"commands":                  "\nwhile true do redis.pcall('get', 'k') end",
		"hashing":                   large + "while true do redis.sha1hex(s) end",
		"comparing long strings":    "local a = ('x'):rep(2^23) local b = a .. 'y'\nwhile a < b do end",
		"collecting":                "\nwhile true do collectgarbage() end",
		"find":                      "\nreturn string.find(string.rep('a', 1200), '.-.-.-b')",
		"find, as a method":         as + "return s:find('a*b')",
		"find, as a value":          as + "return pcall(string.find, s, '.-b')",
		"find, by a computed name":  as + "return string['fi' .. 'nd'](s, '.*b')",
		"plain find":                "local s = ('a'):rep(2^22)\nreturn s:find(s:sub(2^21) .. 'b', 1, true)",
		"match":                     "\nreturn (('a'):rep(40)):match(('a?'):rep(40) .. ('a'):rep(40))",
		"match of a capture":        as + "return s:match('(.*)%1b')",
		"match of brackets":         "local s = ('('):rep(3e5)\nreturn s:match('%b()')",
		"gmatch":                    as + "for _ in s:gmatch('(.-)b') do end",
		"gsub":                      as + "return s:gsub('%w+%d', '')",
		"rep of nothing":            "\nreturn string.rep('', 2^31 - 1)",
		"insert":                    "\ntable.insert({}, -2^31 + 1, 1)",
		"inserts":                   "local t = {}\nwhile true do table.insert(t, 1, 1) end",
		"removals":                  "local t = {} for i = 1, 1e5 do t[i] = i end\nwhile true do t[#t] = table.remove(t, 1) t[#t + 1] = 1 end",
		"sort of long strings":      "local a = ('x'):rep(2^20) local b, t = a .. 'y', {} for i = 1, 2e4 do t[i] = i % 2 == 0 and a or b end\ntable.sort(t)",
		"a function in a library":   "local t = {redis, string}\nt[2].find(('a'):rep(1e5), '.-b')",
		"unpacking again and again": "local t = {} for i = 1, 7000 do t[i] = i end\nwhile true do select('#', unpack(t)) end",
	}
}

// tooLarge are scripts that would take hundreds of MiB, or far more, on their second line.
func tooLarge() map[string]string {
	return map[string]string{
		"rep":                   "\nreturn #string.rep('x', 2^28)",
		"rep, as a method":      "\nreturn #('x'):rep(2^28)",
		"rep, by another name":  "local rep = string.rep\nreturn #rep('x', 2^28)",
		"rep, through _G":       "local G = _G\nreturn #G.string.rep('x', 2^28)",
		"rep, under pcall":      "\npcall(string.rep, 'x', 2^28) return 'ok'",
		"a table of tables":     "local t = {}\nfor i = 1, 2e7 do t[i] = {} end",
		"a table of numbers":    "local t = {}\nfor i = 1, 1e8 do t[i] = i end",
		"a table of strings":    "local t = {}\nfor i = 1, 1e8 do t['key' .. i] = true end",
		"closures":              "local f\nwhile true do local g = f f = function() return g end end",
		"coroutines":            "local t = {}\nwhile true do t[#t + 1] = coroutine.create(function() end) end",
		"arguments":             "\nlocal function f(...) return 1 + f(1, ...) end f()",
		"with no collector":     "collectgarbage('stop') local t = {}\nwhile true do t = {t} end",
		"doubling":              "local s = 'x'\nwhile true do s = s .. s end",
		"doubling with no loop": "local s = 'x'\n" + strings.Repeat("s = s .. s ", 30),
		"copies with a suffix":  large + "local t = {} for i = 1, 1000 do s = s .. 'y' t[i] = s end",
		"a long join":           large + "return #(s" + strings.Repeat(" .. s", 150) + ")",
		"copies":                large + "local t = {} for i = 1, 1000 do t[i] = s:sub(i) end",
		"upper":                 large + "local t = {} for i = 1, 1000 do t[i] = (i .. s):upper() end",
		"gsub with a string":    large + "return #s:gsub('x', ('y'):rep(300))",
		"gsub with captures":    large + "return #s:gsub('.+', ('%0'):rep(300))",
		"gsub with a table":     large + "return #(('x'):rep(300)):gsub('x', {x = s})",
		"gsub with a function":  large + "return #(('x'):rep(300)):gsub('x', function() return s end)",
		"format":                many + "return #string.format(('%s'):rep(1000), unpack(t))",
		"concat":                many + "return #table.concat(t)",
		"concat's separator":    large + "return #table.concat({('a'):rep(300):byte(1, -1)}, s)",
		"struct.pack":           many + "return #struct.pack(('c0'):rep(1000), unpack(t))",
		"unpacked tables":       "local t, all = {}, {} for i = 1, 7000 do t[i] = i end\nwhile true do all[#all + 1] = {unpack(t)} end",
		"cjson.encode":          shared + "return #cjson.encode(t)",
		"a new cjson":           shared + "return #cjson.new().encode(t)",
		"escapes":               "local s = ('\\1'):rep(2^20)\nreturn #cjson.encode({" + strings.Repeat("s, ", 30) + "})",
		"cmsgpack.pack":         "local t = {} for i = 1, 9 do t[i] = t end\nreturn #cmsgpack.pack(t)",
		"cjson.decode":          "local s = '[' .. ('[],'):rep(2^19) .. '0]'\nreturn #cjson.decode(s)",
		"cmsgpack.unpack":       "local s = '\\221\\0\\16\\0\\0' .. ('\\144'):rep(2^20)\nreturn #cmsgpack.unpack(s)",
		"a read's arguments":    many + "return redis.call('exists', unpack(t))",
		"a write's arguments":   many + "return redis.call('rpush', 'k', unpack(t))",
	}
}

// tooLargeReplies return little that would be written out as far more.
func tooLargeReplies() map[string]string {
	return map[string]string{
		"shared tables":  shared + "return t",
		"one string":     many + "return t",
		"a cycle":        "local t = {} t[1], t[2] = t, t return t",
		"maps":           "local t = 'x' for i = 1, 40 do t = {map = {a = t, b = t}} end return t",
		"status replies": large + "local t = {} for i = 1, 1000 do t[i] = {ok = s} end return t",
	}
}

// crowded returns a script that runs body in a function with as many upvalues as Lua allows.
func crowded(body string) string {
	names := make([]string, 60)
	for i := range names {
		names[i] = fmt.Sprint("v", i)
	}
	all := strings.Join(names, ", ")
	return "local " + all + " return (function() local t = {" + all + "} " + body + " end)()"
}

func TestAScriptStopsItselfAtTheLimitOnTime(t *testing.T) {
	n := newNode(t)
	for _, source := range tooSlow() {
		limits := n.roomy()
		// A first line that prepares something needs the time to end.
		if limits.Time = 20 * time.Millisecond; !strings.HasPrefix(source, "\n") {
			limits.Time = 150 * time.Millisecond
		}
		const stopped = "-ERR script stopped at line 2: it needs more time than max_command_ms (%d) allows; it had written nothing"
		n.want(fmt.Sprintf(stopped, limits.Time.Milliseconds()), source, limits)
	}
}

func TestWritingManyNumbersAsTextIsStoppedBeforeItStarts(t *testing.T) {
	n := newNode(t)
	for _, call := range []string{"cjson.encode(t)", "table.concat(t, ',')"} {
		limits := n.roomy()
		limits.Time = 100 * time.Millisecond
		n.want("-ERR script stopped at line 1: it needs more time", "local t = {} for i = 1, 2.8e5 do t[i] = i / 3 end return #"+call, limits)
	}
}

func TestAScriptStopsItselfAtTheLimitOnMemory(t *testing.T) {
	n := newNode(t)
	for place, sources := range map[string]map[string]string{"at line 2": tooLarge(), "as it returned": tooLargeReplies()} {
		for _, source := range sources {
			limits := n.roomy()
			limits.Memory = 8 << 20
			n.want("-ERR script stopped "+place+": it needs more memory than script_memory_bytes (8388608) allows; it had written nothing", source, limits)
		}
	}
}

func TestAStoppedScriptKeepsItsWritesAndMakesNoMore(t *testing.T) {
	n := newNode(t)
	limits := n.roomy()
	limits.Time = 20 * time.Millisecond
	n.want("-ERR script stopped at line 3: it needs more time than max_command_ms (20) allows; its earlier writes stand",
		"#!lua\nredis.call('set', 'k', 'before')\npcall(function() while true do end end)\npcall(redis.call, 'set', 'k', 'after')", limits)
	n.Want(`"before"`, "GET", "k")
}

func TestGarbageIsNotHeldAgainstAScript(t *testing.T) {
	n := newNode(t)
	// Another's script has left much on the heap, and the collector off.
	n.Want(":1", "EVAL", "collectgarbage('stop') local t = {} for i = 1, 5e5 do t[i] = {} end return 1", "0")
	for _, source := range []string{
		"local kept = {} for i = 1, 3e4 do kept[i] = {} end for i = 1, 1e6 do local t = {i} end return 1",
		large + "for i = 1, 100 do local copy = s .. i end return 1",
		"local t = {} for i = 1, 5e4 do t[i] = {} end collectgarbage() return 1",
	} {
		limits := n.roomy()
		limits.Memory = 8 << 20
		n.want(":1", source, limits)
	}
}

func TestPatternsThatCouldBeSlowRunOnSubjectsWhereTheyAreNot(t *testing.T) {
	n := newNode(t)
	for source, want := range map[string]string{
		"return #(' ' .. ('word '):rep(4000)):match('^%s*(.-)%s*$')":                                   ":19999",
		"return select(2, ('a, b;'):rep(4000):gsub('%s*,%s*', ','))":                                   ":4000",
		"local n = 0 for _ in ('key=value&'):rep(4000):gmatch('(.-)=(.-)&') do n = n + 1 end return n": ":4000",
		"return #(('x'):rep(1e6) .. ':id'):match('.*:(.*)')":                                           ":2",
		"return (('x'):rep(1e6) .. ('y'):rep(1e4)):find(('y'):rep(1e4), 1, true)":                      ":1000001",
	} {
		limits := n.roomy()
		limits.Time = 250 * time.Millisecond
		n.want(want, source, limits)
	}
}

func TestAPatternCannotOverflowTheNodesStack(t *testing.T) {
	n := newNode(t)
	n.want("-ERR script stopped at line 1", "return ('a'):rep(2e5):find(('a?'):rep(2e5))", n.roomy())
}

func TestAScriptCannotChangeWhatOthersShare(t *testing.T) {
	n := newNode(t)
	n.want(`"[0.3]"`, "local encode = cjson.encode cjson.encode_number_precision(1) cjson.encode_max_depth(1) return encode({1/3})", n.roomy())
	n.want(":1", "local t = {_G} t[1].cjson.decode_max_depth(1) collectgarbage('setpause', 1e6) collectgarbage('setstepmul', 1) return 1", n.roomy())
	n.run(crowded("local run, all = KEYS.__run, {_G} rawset({}, 1, 1) run.checkWrite(run.view('cjson')).encode_number_precision(1)"), n.roomy())
	n.Want(`*["[[0.33333333333333]]" :1 :200 :200]`, "EVAL",
		"return {cjson.encode({{1/3}}), #cjson.decode('[[1]]'), collectgarbage('setpause', 200), collectgarbage('setstepmul', 200)}", "0")

	n.want(":1", crowded("local view, all = KEYS.__run.view, {_G} return view('server').call == view('redis').call"), n.roomy())

	n.want(":1", "collectgarbage('stop') return 1", n.roomy())
	n.Want(":1", "EVAL", "for i = 1, 1e6 do local t = {} end return gcinfo() < 16384", "0")
}

func TestASeedDoesNotOutlastItsRun(t *testing.T) {
	n := newNode(t)
	const seeded = "math.randomseed(7) return math.random(1e9)"
	for _, source := range []string{seeded, "math.randomseed(7) error('failed')"} {
		drawn := make(map[string]bool)
		for range 3 {
			n.run(source, n.roomy())
			drawn[n.run("return math.random(1e9)", n.roomy())] = true
		}
		if len(drawn) == 1 {
			t.Errorf("after %s, another script always draws %v", source, drawn)
		}
	}
	n.Want(n.run(seeded, n.roomy()), "EVAL", seeded, "0")
}

func TestDumpOfAMissingKeyIsNullInRESP3(t *testing.T) {
	n := newNode(t)
	n.want(":1", "redis.setresp(3) return redis.call('dump', 'missing') == nil and 1", n.roomy())
}

// Redis before 7.4 has no os, and reading a global that does not exist is an error. Predictions
// may use it, since one that fails lets its command run.
func TestTheRuntimeReadsTheClockOnlyWhereThereIsOne(t *testing.T) {
	for name, def := range commonDefinitions() {
		if name != "clock" && !strings.HasPrefix(name, "predict") && slices.Contains(def.uses, "os") {
			t.Errorf("%s uses os", name)
		}
	}
}

func TestPatternsThatAreUsedOnceLeaveLittleOnTheHeap(t *testing.T) {
	n := newNode(t)
	limits := n.roomy()
	limits.Memory = 8 << 20
	n.want(":10000", "local n = 0 for i = 1, 1e4 do n = n + #('user:' .. i .. ':a'):match('^user:' .. i .. ':(.*)$') end return n", limits)
}

func TestRunsOfAGroupShareTheLimitOnTime(t *testing.T) {
	n := newNode(t)
	limits := n.roomy()
	limits.Time = 50 * time.Millisecond
	const slow = "redis.call('incr', 'runs') local began = os.clock() repeat until os.clock() - began > 0.03 return cjson.encode(1)"
	n.want(`"1"`, slow, limits)
	n.want(":1", "return 1", limits)
	n.want(`"1"`, slow, limits)
	n.want("-THROTTLED scripts that were sent with this one have used all of max_command_ms (50), so it did not run", slow, limits)
	n.Want(`"2"`, "GET", "runs")

	// What the node remembers of the group does not show in cjson.
	n.want("-ERR user_script:1: Cannot serialise, excessive nesting (1001)", "local t = {} t[1] = t return cjson.encode(t)", n.roomy())
}

func TestARunIsHeldToItsRoom(t *testing.T) {
	n := newNode(t)
	const noRoom = "-OOM the script would store more than the memory quota has room for now"
	within := func(bytes int64) RunLimits {
		limits := n.roomy()
		limits.Room.Bytes = bytes
		return limits
	}
	for _, write := range []string{
		"'set', 'k', s", "'rpush', 'k', s", "'mset', 'a', 1, 'k', s", "'setrange', 'k', 2^20, 'x'", "'setbit', 'k', 2^23, 1",
		"'bitfield', 'k', 'SET', 'u8', '#1048576', 1", "('SET'):lower(), 'k', s",
	} {
		n.want(noRoom+"; it had written nothing", large+"return redis.call("+write+")", within(1<<19))
	}
	n.Want(":0", "DBSIZE")

	n.want(":1", large+"for i = 1, 20 do redis.call('set', 'k', s) end return 1", within(4<<20))
	n.want(":1", "for i = 1, 2e4 do redis.call('hincrby', 'h', 'n', 1) end return 1", within(1<<16))
	n.want(noRoom+"; its earlier writes stand", "for i = 1, 2e4 do redis.call('hset', 'h', i, i) end", within(1<<16))

	together := within(2 << 20)
	together.Room.Shared = true
	n.want("+OK", large+"return redis.call('set', 'a', s)", together)
	n.want(noRoom, large+"return redis.call('set', 'b', s)", together)
}

func TestASlowCommandIsRefusedBeforeItRuns(t *testing.T) {
	n := newNode(t)
	n.Want("nil", "EVAL", "for i = 1, 3e5 do redis.call('sadd', 'set', i) end redis.call('mset', 'a', ('a'):rep(1e4), 'b', ('b'):rep(1e4))", "0")
	for _, words := range []string{
		"'sort', 'set', 'limit', 0, 1", "'SMEMBERS', 'set'", "'sinter', 'set', 'set'", "'srandmember', 'set', -1e7", "'lcs', 'a', 'b'",
		"'SO' .. 'RT', 'set'", "'sscan', 'set', 0, 'count', 1e6", "'memory', 'usage', 'set', 'samples', 0",
	} {
		limits := n.roomy()
		limits.Time = 5 * time.Millisecond
		if got := n.run("return redis.call("+words+")", limits); !strings.Contains(got, "over the policy max_command_ms of 5") {
			t.Errorf("%s: got %.200s", words, got)
		}
	}
}

func TestAReadOfManyLargeValuesIsStoppedBeforeItRuns(t *testing.T) {
	n := newNode(t)
	n.want(":1", `local value = ('x'):rep(50000)
		for i = 1, 400 do redis.call('rpush', 'list', value) redis.call('hset', 'skewed', i, i == 1 and ('x'):rep(2e6) or '') end
		return redis.call('sadd', 'set', value)`, n.roomy())
	limits := n.roomy()
	limits.Memory = 8 << 20
	n.Want("+OK", "CONFIG", "RESETSTAT")
	for _, read := range []string{"'lrange', 'list', 0, -1", "'srandmember', 'set', -400"} {
		n.want("-ERR script stopped at line 1: it needs more memory", "return #redis.call("+read+")", limits)
	}
	if stats := n.Do("INFO", "commandstats").Text; strings.Contains(stats, "lrange") || strings.Contains(stats, "srandmember") {
		t.Errorf("the node ran:\n%s", stats)
	}
	n.want(":50", "return #redis.call('lrange', 'list', 0, 49)", limits)
	n.want(":800", "return #redis.call('hgetall', 'skewed')", limits)
}
