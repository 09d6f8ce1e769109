package cost

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
)

func TestMain(m *testing.M) { devtest.Main(m) }

func parse(t *testing.T, line string) (*command.Spec, [][]byte) {
	t.Helper()
	args := bytes.Fields([]byte(line))
	spec, known := command.Commands().Find(args)
	if !known || !spec.Accepts(len(args)) {
		t.Fatalf("%q is not a well-formed command", line)
	}
	return spec, args
}

func TestArgumentsShowWhichCommandsCanBeSlow(t *testing.T) {
	for want, lines := range map[bool][]string{
		false: {
			"GET k", "SET k v", "HGET k f", "XADD k * a b", "LPOP k", "SPOP k 10", "ZPOPMIN k", "LRANGE k 0 99", "LRANGE k -10 -1", "LRANGE k -10 500000",
			"ZREVRANGE k 100000 100009 WITHSCORES", "ZRANGE k 0 +inf BYSCORE LIMIT 0 1", "ZRANGEBYSCORE k -inf +inf limit 500 10", "SRANDMEMBER k",
			"XRANGE k - + COUNT 10", "XREAD COUNT 10 BLOCK 0 STREAMS a b 0 0", "XPENDING k g - + 10", "SCAN 0 MATCH user:* COUNT 100", "HSCAN k 0",
			"MEMORY USAGE k", "SETBIT k 1000000 1", "BLMPOP 0 1 k LEFT",
		},
		true: {
			"HGETALL k", "LREM k 1 x", "SORT k LIMIT 0 1", "LRANGE k 0 -1", "LRANGE k 0 5000", "LPOP k 5000", "ZRANGE k 0 10 BYSCORE", "ZRANGE k (a (b BYLEX LIMIT 0 -1",
			"SRANDMEMBER k -5000", "XRANGE k - +", "XREAD COUNT 0 STREAMS k 0", "XREAD STREAMS count 10", "XPENDING k g IDLE 5 - + 10", "SCAN 0 COUNT 5000",
			"SCAN 0 MATCH *" + strings.Repeat("a", 100), "MEMORY USAGE k SAMPLES 0", "SETBIT k 400000000 1", "ZREMRANGEBYSCORE k 0 1", "BLMPOP 0 1 k LEFT COUNT 5000",
			"SADD k" + strings.Repeat(" member", 200), "RESTORE k 0 " + strings.Repeat("x", 5000),
		},
	} {
		for _, line := range lines {
			spec, args := parse(t, line)
			if _, got := Of(spec, args); got != want || got && Plain(spec, args) {
				t.Errorf("%.60s: can be slow is %t, and plain is %t", line, got, Plain(spec, args))
			}
		}
	}
}

func TestScansAreBoundedByTheirPattern(t *testing.T) {
	heavy := "*" + strings.Repeat("a", 999)
	for line, want := range map[string]string{
		"SCAN 0 COUNT 500":                        "SCAN 0 COUNT 500",
		"SCAN 0 COUNT 5 COUNT 99999999 MATCH a:*": "SCAN 0 COUNT 5 COUNT 10000 MATCH a:*",
		"HSCAN count 0 NOVALUES count 50000":      "HSCAN count 0 NOVALUES count 10000",
		"SSCAN k 0 MATCH *abcd* COUNT 5000":       "SSCAN k 0 MATCH *abcd* COUNT 1000",
		"SCAN 0 MATCH " + heavy:                   "SCAN 0 MATCH " + heavy + " COUNT 3",
		"SCAN 0 COUNT nonsense":                   "SCAN 0 COUNT nonsense",
	} {
		spec, args := parse(t, line)
		got := BoundScan(spec, resp.Request{Args: args, Wire: resp.AppendCommand(nil, args...)})
		if string(got.Wire) != wire.Encode(strings.Fields(want)...) {
			t.Errorf("%.50s became %.80q", line, got.Wire)
		}
	}
	spec, args := parse(t, "KEYS "+strings.Repeat("a", MaxPatternBytes+1))
	if refusal := Check(spec, args, math.MaxInt); refusal == nil || !bytes.Contains(refusal.Reply(), []byte("a pattern of over 4096 bytes")) {
		t.Errorf("a long pattern got %q", refusal)
	}
}

const elements = 20_000

func filled(t *testing.T) *wire.Conn {
	t.Helper()
	conn := wire.Dial(t, devtest.PlainValkey(t).Addr)
	conn.Want("+OK", "EVAL", `
		for i = 1, ARGV[1] do
			redis.call('rpush', 'list', i)
			redis.call('sadd', 'set', 'm' .. i)
			redis.call('hset', 'hash', i, i)
			redis.call('zadd', 'scores', i, 'm' .. i)
			redis.call('zadd', 'words', 0, string.format('%05d', i))
			redis.call('geoadd', 'places', i % 2 * 100 + i / 1e6, 10, 'm' .. i)
			redis.call('xadd', 'stream', i .. '-1', 'a', 'b')
		end
		redis.call('sadd', 'few', 'm1', 'm2')
		redis.call('setrange', 'text', 1999, 'x')
		redis.call('xgroup', 'create', 'stream', 'readers', 0)
		redis.call('xreadgroup', 'group', 'readers', 'one', 'count', 5000, 'streams', 'stream', '>')
		return redis.status_reply('OK')`, "0", strconv.Itoa(elements))
	return conn
}

// predict runs the code for one command alone, as a script that uses no other would hold it.
func predict(conn *wire.Conn, protocol string, limit int, spec *command.Spec, words []string) wire.Value {
	script := "redis.setresp(" + protocol + ") local refusal, sure, most, bytes = (" + Lua(spec.Name) + ")(redis.pcall, " + strconv.Itoa(limit) + ", '" + spec.Name + "', ARGV) " +
		"return {refusal or '', tostring(sure), tostring(most), tostring(bytes)}"
	return conn.Do(append([]string{"EVAL_RO", script, "0"}, words...)...)
}

func TestPredictionsCountTheElementsThatACommandIsSureToVisit(t *testing.T) {
	conn := filled(t)
	for line, want := range map[string]float64{
		"HGETALL hash": elements, "HGETALL set": 0, "HVALS missing": 0, "SMEMBERS set": elements,
		"LRANGE list 0 -1": elements, "LRANGE list 100 -101": elements - 200, "LRANGE list 19000 99999999": 1000, "LRANGE list 5 1": 0,
		"LREM list 0 x": elements, "LREM list -1 x": 0, "LPOS list x COUNT 0": elements, "LPOS list x": 0,
		"SORT list LIMIT 0 1": elements, "SORT set ALPHA": 2 * elements, "SORT list BY nosort LIMIT 0 5": 0, "SORT list GET a* GET b*": 3 * elements,
		"SINTER set few": 2, "SINTER set set": elements, "SINTERCARD 2 set set LIMIT 1": 0, "SUNIONSTORE set few few": 4, "SUNION set few": elements + 2,
		"SDIFF few set": 2, "ZUNIONSTORE out 2 scores set WEIGHTS 1 2": 2 * elements, "ZINTER 2 scores few": 2, "ZDIFFSTORE out 2 scores few": elements,
		"ZRANGE scores 0 -1": elements, "ZRANGE scores 1 5000 BYSCORE": 5000, "ZRANGE scores 5000 1 BYSCORE REV LIMIT 1000 -1": 4000,
		"ZRANGEBYSCORE scores -inf +inf LIMIT 0 3000": 3000, "ZREVRANGEBYLEX words + [15001": 5000, "ZRANGESTORE out scores 0 999": 1000,
		"SRANDMEMBER set 5000": 5000, "SRANDMEMBER missing -5000": 0, "HRANDFIELD hash -1000000": 1e6,
		"GEOSEARCH places FROMLONLAT 0 10 BYRADIUS 20000 km COUNT 1": elements, "GEOSEARCH places FROMLONLAT 0 10 BYRADIUS 20000 km COUNT 1 ANY": 0,
		"GEOSEARCH places FROMMEMBER m2 BYBOX 100 100 km": elements * 7 / 15, "GEORADIUS places 50 10 100 km": 0, "GEORADIUSBYMEMBER places m1 100 mi": elements * 7 / 15,
		"GEOSEARCHSTORE out places FROMMEMBER nobody BYRADIUS 20000 km": 0,
		"XRANGE stream - +": elements, "XREVRANGE stream + 0 COUNT 3000": 3000, "XRANGE stream 19000 +": 0, "XREAD STREAMS stream stream 0 $": elements,
		"XREADGROUP GROUP readers two STREAMS stream >": elements - 5000, "XREADGROUP GROUP readers two COUNT 2000 STREAMS stream >": 2000,
		"XPENDING stream readers - + 99999": 5000, "XAUTOCLAIM stream readers two 0 0 COUNT 3000": 3000, "XINFO STREAM stream FULL COUNT 0": elements,
		"MEMORY USAGE hash SAMPLES 0": elements, "SSCAN set 0 COUNT 3000": 3000, "KEYS *": 9, "LCS text text": 4e6, "BITOP AND out text text": 4000,
	} {
		spec, _ := parse(t, line)
		for _, protocol := range []string{"2", "3"} {
			reply := predict(conn, protocol, math.MaxInt32, spec, strings.Fields(line))
			if len(reply.Texts()) != 4 {
				t.Errorf("%s in RESP%s: %s", line, protocol, reply)
				continue
			}
			sure, _ := strconv.ParseFloat(reply.Texts()[1], 64)
			most, _ := strconv.ParseFloat(reply.Texts()[2], 64)
			replyBytes, _ := strconv.ParseFloat(reply.Texts()[3], 64)
			if got := (sure*1000 - replyBytes/2) / bySpec()[spec.Index].nanos; math.Abs(got-want) > want/20 || most < sure*0.999 {
				t.Errorf("%s in RESP%s: sure of %.0f elements, want %.0f; %g µs of at most %g", line, protocol, got, want, sure, most)
			}
		}
	}
}

func TestScriptsAndTheGatewayWordARefusalAlike(t *testing.T) {
	conn := filled(t)
	for line, want := range map[string]string{
		"HGETALL hash":                     "ERR HGETALL is predicted to take 5 ms, over the policy max_command_ms of 1, and would stall a node that others share; use HSCAN",
		"XINFO STREAM stream FULL COUNT 0": "ERR XINFO STREAM is predicted to take 12 ms, over the policy max_command_ms of 1, and would stall a node that others share; " + smallerCount,
	} {
		spec, _ := parse(t, line)
		texts := predict(conn, "2", 1, spec, strings.Fields(line)).Texts()
		sure, _ := strconv.ParseFloat(texts[1], 64)
		if own := resp.Text(Refusal(spec.Name, micros(sure), micros(1000)).Reply()); texts[0] != want || string(own) != want {
			t.Errorf("%s\nin a script: %s\noutside:     %s", line, texts[0], own)
		}
	}
}

func TestEveryPredictedCommandHasCodeThatRuns(t *testing.T) {
	conn := filled(t)
	for _, name := range Predicted() {
		spec := command.Commands().Named(name)
		if bySpec()[spec.Index].remedy == "" {
			t.Errorf("%s has no remedy", name)
		}
		if reply := predict(conn, "2", 250, spec, example.Maker{Prefixes: []string{""}}.Request(name)); len(reply.Texts()) != 4 || reply.Texts()[1] == "nil" {
			t.Errorf("%s: %s", name, reply)
		}
	}
}

func TestNoWellFormedRequestPanics(t *testing.T) {
	maker := example.Maker{Rand: rand.New(rand.NewPCG(1, 1)), Prefixes: []string{""}}
	for _, spec := range command.Commands().All() {
		for i := 0; example.Has(spec.Name) && i < 50; i++ {
			var args [][]byte
			for _, word := range maker.Request(spec.Name) {
				args = append(args, []byte(word))
			}
			for ; spec.Accepts(len(args)); args = args[:len(args)-1] {
				if w, _ := Of(spec, args); w.Most <= 0 {
					t.Errorf("%q takes at most %s", args, w.Most)
				}
				_ = Check(spec, args, math.MaxInt)
			}
		}
	}
}
