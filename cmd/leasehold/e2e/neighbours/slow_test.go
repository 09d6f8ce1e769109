package neighbours

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// sharedNode is a careless tenant with default policies, and a neighbour, on one standalone node.
type sharedNode struct {
	stack               *devstack.Stack
	careless, neighbour api.CreatedTenant
	db                  probe.Database
}

// startSharedNode takes a number of replicas, since a test that rules out a failover needs one.
func startSharedNode(t *testing.T, gateways, replicas int) *sharedNode {
	t.Helper()
	stack := devtest.Stack(t, devstack.StackOptions{
		Gateways: gateways, Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone, Replicas: replicas, MaxMemory: 2 << 30}},
	})
	careless := roomy("solo")
	careless.Quota.MemoryBytes, careless.Policy = new(int64(512<<20)), api.PolicyPatch{}
	neighbour := roomy("solo")
	neighbour.Policy.TimeoutMS = new(int64(3000))
	n := &sharedNode{stack: stack, careless: devtest.Tenant(t, stack, careless), neighbour: devtest.Tenant(t, stack, neighbour)}
	n.db = probe.Locate(t, stack, n.careless.Name).Databases()[0]
	return n
}

// fill runs a statement on the node for i from 1 to count. No gateway sees the keys grow.
func (n *sharedNode) fill(t *testing.T, count int, statement string) {
	t.Helper()
	const step = 10_000
	for first := 1; first <= count; first += step {
		script := fmt.Sprintf("for i = %d, %d do %s end return 1", first, min(count, first+step-1), statement)
		devtest.Check(t, n.db.Node.DoIn(t.Context(), n.db.Number, "EVAL", script, "0").Error())
	}
}

// spent returns how often the node has run a command, and for how long by its own count.
func (n *sharedNode) spent(t *testing.T, command string) (calls int, took time.Duration) {
	t.Helper()
	stats, err := n.db.Node.Do(t.Context(), "INFO", "commandstats").ToString()
	devtest.Check(t, err)
	if match := regexp.MustCompile(`cmdstat_` + command + `:calls=(\d+),usec=(\d+)`).FindStringSubmatch(stats); match != nil {
		calls, _ = strconv.Atoi(match[1])
		took, _ = time.ParseDuration(match[2] + "us")
	}
	return calls, took
}

// beside runs a load while the neighbour writes, and fails if that gets an error or loses a key.
func (n *sharedNode) beside(t *testing.T, load func()) {
	t.Helper()
	client := signIn(t, n.stack.Gateways[0], n.neighbour)
	client.Want("+OK", "SET", "kept", t.Name())
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for ticks := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := client.TryWrite(wire.Encode("SET", "written", "v")); err != nil {
				t.Errorf("the neighbour could not write: %v", err)
				return
			}
			if reply, err := client.TryRead(); err != nil || reply.String() != "+OK" {
				t.Errorf("the neighbour got %s, %v", reply, err)
				return
			}
		}
	})
	func() {
		defer writing.Wait()
		defer stop()
		load()
	}()
	client.Want(strconv.Quote(t.Name()), "GET", "kept")
	if now := probe.Locate(t, n.stack, n.neighbour.Name).Databases()[0].Node; now.Addr != n.db.Node.Addr {
		t.Errorf("the primary is now %s", now.Addr)
	}
}

// flood has connections, spread over the gateways, each repeat a pipeline of the careless tenant's.
// Any error must say that the tenant is being slowed, or name the policy.
func (n *sharedNode) flood(t *testing.T, connections, pipelined int, words []string) {
	t.Helper()
	const lasting = 1500 * time.Millisecond
	var clients []*wire.Conn
	for i := range connections {
		clients = append(clients, signIn(t, n.stack.Gateways[i%len(n.stack.Gateways)], n.careless))
	}
	// On a busy machine a command that was admitted late can still miss its deadline.
	clear := regexp.MustCompile(`^(THROTTLED the tenant's slow commands|ERR .* over the policy max_command_ms|TIMEOUT|UNAVAILABLE)`)
	var flooding sync.WaitGroup
	for _, client := range clients {
		flooding.Go(func() {
			for end := time.Now().Add(lasting); time.Now().Before(end); {
				err := client.TryWrite(strings.Repeat(wire.Encode(words...), pipelined))
				for i := 0; i < pipelined && err == nil; i++ {
					var reply wire.Value
					if reply, err = client.TrySkim(); reply.Kind == '-' && !clear.MatchString(reply.Text) {
						err = fmt.Errorf("got %s", reply)
					}
				}
				if err != nil {
					t.Errorf("the careless tenant: %v", err)
					return
				}
			}
		})
	}
	flooding.Wait()
}

func TestSlowCommandsTakeAtMostAQuarterOfANodeAcrossGateways(t *testing.T) {
	t.Parallel()
	const gateways = 2
	n := startSharedNode(t, gateways, 1)
	n.fill(t, 1_000_000, "redis.call('rpush', 'list', i)")
	n.fill(t, 150_000, `redis.call('sadd', 'set', i) redis.call('sadd', 'other', i) redis.call('hset', 'hash', i, i)
		redis.call('geoadd', 'places', 13 + i % 400 / 400, 52 + i / 150000, i)`)
	long := strings.Repeat("a", 2000)
	awaitTurn := func(t *testing.T) {
		t.Helper()
		for _, gateway := range n.stack.Gateways {
			client := signIn(t, gateway, n.careless)
			devtest.Eventually(t, func() error {
				client.Send("LRANGE", "list", "0", "60000")
				reply, err := client.TrySkim()
				if devtest.Check(t, err); reply.Kind != '*' {
					return fmt.Errorf("got %s", reply)
				}
				return nil
			})
		}
	}
	for _, c := range []struct {
		connections, pipelined int
		command, counted       string
		prepare                string
	}{
		{connections: 50, pipelined: 1, command: "LREM list 0 absent"},
		{connections: 1, pipelined: 200, command: "LREM list 0 absent"},
		{connections: 50, pipelined: 1, command: "LREM list 1 absent"},
		{connections: 50, pipelined: 1, command: "SORT set LIMIT 0 10"},
		{connections: 50, pipelined: 1, command: "GEOSEARCH places FROMLONLAT 13.5 52.5 BYRADIUS 500 km COUNT 10"},
		{connections: 50, pipelined: 1, command: "SINTER set other"},
		{connections: 50, pipelined: 1, command: "SUNION set other"},
		{connections: 50, pipelined: 1, command: "ZUNIONSTORE out 1 places"},
		{connections: 50, pipelined: 1, command: "HGETALL hash"},
		{connections: 50, pipelined: 1, command: "COPY set copy REPLACE", counted: "restore"},
		{connections: 50, pipelined: 1, command: "EVAL return(#redis.call('sort',KEYS[1],'limit',0,1)) 1 set", counted: "sort"},
		{connections: 50, pipelined: 1, command: "XREAD BLOCK 1000 STREAMS stream 11-0", counted: "xread", prepare: "for j = 1, 50 do redis.call('xadd', 'stream', i .. '-' .. j, 'a', j) end"},
		{connections: 50, pipelined: 1, command: "SSCAN texts 0 MATCH *bob* COUNT 300", prepare: "redis.call('sadd', 'texts', i .. '" + long + "')"},
		{connections: 1, pipelined: 1, command: "SCAN 0 COUNT 10000 MATCH *" + long[:498] + "b", prepare: "redis.call('set', '" + long + "' .. i, '')"},
	} {
		words := strings.Fields(c.command)
		t.Run(fmt.Sprintf("%d of %d %.18s", c.connections, c.pipelined, c.command), func(t *testing.T) {
			if c.prepare != "" {
				n.fill(t, 2000, c.prepare)
			}
			if c.counted == "" {
				c.counted = strings.ToLower(words[0])
			}
			awaitTurn(t)
			callsBefore, tookBefore := n.spent(t, c.counted)
			began := time.Now()
			n.beside(t, func() { n.flood(t, c.connections, c.pipelined, words) })
			awaitTurn(t) // The last that ran may have taken far longer than expected, and is paid for afterwards.
			elapsed := time.Since(began)
			calls, took := n.spent(t, c.counted)
			if calls, took = calls-callsBefore, took-tookBefore; calls == 0 {
				t.Fatal("none ran")
			}
			// A gateway that cannot reach the ledger in time takes a turn by its own account.
			if unpaced := gateways * took / time.Duration(calls); took-min(unpaced, time.Second) > elapsed/4 {
				t.Errorf("%d took %s of the node in %s", calls, took, elapsed)
			}
		})
	}
}

func TestCommandsPredictedToPassTheLimitAreRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	n := startSharedNode(t, 1, 1)
	n.fill(t, 80_000, `redis.call('sadd', 'set', i) redis.call('hset', 'hash', i, i) redis.call('rpush', 'list', i) redis.call('zadd', 'sorted', i, i)
		redis.call('xadd', 'stream', i .. '-1', 'a', i) redis.call('set', i, '')`)
	devtest.SetPolicy(t, n.stack, n.careless, api.PolicyPatch{MaxCommandMS: new(int64(2)), TimeoutMS: new(int64(20_000))})
	client := signIn(t, n.stack.Gateways[0], n.careless)
	awaitReply(t, client, "-ERR HKEYS is predicted", "HKEYS", "hash")
	refused := func(command, remedy string) *regexp.Regexp {
		return regexp.MustCompile(strings.Fields(command)[0] + ` is predicted to take \d+ ms, over the policy max_command_ms of 2, .*; .*` + remedy)
	}
	n.beside(t, func() {
		for command, remedy := range map[string]string{
			"HGETALL hash": "HSCAN", "SMEMBERS set": "SSCAN", "ZRANGE sorted 0 -1": "ZSCAN", "SORT set LIMIT 0 1": "SSCAN", "SUNIONSTORE out set": "SSCAN",
			"LRANGE list 0 -1": "shorter range", "XRANGE stream - +": "COUNT", "XREAD BLOCK 10 STREAMS stream 0": "COUNT", "COPY set copy": "SSCAN", "KEYS none": "SCAN",
			"FLUSHDB": "outside the transaction",
		} {
			words, want := strings.Fields(command), refused(command, remedy)
			var replies []wire.Value
			if !slices.Contains([]string{"KEYS", "FLUSHDB"}, words[0]) { // The gateway serves these in steps.
				replies = append(replies, client.Do(words...))
			}
			if !slices.Contains([]string{"COPY", "FLUSHDB", "XREAD"}, words[0]) { // Scripts cannot call these.
				replies = append(replies, client.Do(append([]string{"EVAL", "return redis.call(unpack(ARGV))", "0"}, words...)...))
			}
			client.Want("+OK", "MULTI")
			client.Want("+QUEUED", "SET", "aborted", "v")
			client.Want("+QUEUED", words...)
			for _, reply := range append(replies, client.Want("-EXECABORT...", "EXEC")) {
				if reply.Kind != '-' || !want.MatchString(reply.Text) {
					t.Errorf("%s: got %.200s", command, reply)
				}
			}
		}
		for command, times := range map[string]int{"LRANGE list 0 20000": 10, "LREM list 1 absent": 10, "ZADD out" + strings.Repeat(" 1 m", 20): 1000} {
			client.Want("+OK", "MULTI")
			repeat(client, times, "+QUEUED", strings.Fields(command)...)
			client.Want("-EXECABORT Transaction discarded because of: the transaction is predicted...", "EXEC")
		}
		client.Want("-ERR SADD is predicted...", append([]string{"SADD", "out"}, numbered("%d", 0, 20_000)...)...)
		client.Want(":0", "EXISTS", "aborted", "out", "copy")

		// What touches little of a big key goes on, and so does whatever makes it smaller.
		for _, c := range [][2]string{
			{`*["1" "2"]`, "ZRANGEBYSCORE sorted -inf 2"}, {":1", "LREM list 1 1"}, {`*["777"]`, "KEYS 777"}, {":0", "SINTERCARD 2 set missing"},
			{"+OK", "LTRIM list 0 9"}, {":79990", "ZREMRANGEBYRANK sorted 10 -1"}, {":79990", "XTRIM stream MAXLEN 10"}, {"*[...", "SPOP set 60000"},
			{":1", "DEL hash"}, {"*[...", "LRANGE list 0 -1"}, {"+OK", "FLUSHDB"},
		} {
			client.Want(c[0], strings.Fields(c[1])...)
		}
	})
}

func TestNodeTimeIsChargedAfterItsClientHasTimedOutAndLeft(t *testing.T) {
	t.Parallel()
	n := startSharedNode(t, 1, 0)
	gateway := n.stack.Gateways[0]
	n.fill(t, 250_000, "redis.call('zadd', 'sorted', i * 7919 % 400009, i)")
	signIn(t, gateway, n.careless).Want(":0", "ZREMRANGEBYRANK", "missing", "0", "1")
	// A command that was expected to be quick is charged at most twice max_command_ms, which a slow machine could pass.
	devtest.SetPolicy(t, n.stack, n.careless, api.PolicyPatch{TimeoutMS: new(int64(20)), MaxCommandMS: new(int64(60_000))})
	// On a busy machine so short a deadline can pass before the command is sent.
	timedOut := false
	devtest.Eventually(t, func() error {
		client := signIn(t, gateway, n.careless)
		reply := client.Do("ZREMRANGEBYRANK", "sorted", "1", "-1").String()
		devtest.Check(t, client.Close())
		timedOut = timedOut || strings.HasPrefix(reply, "-TIMEOUT")
		if left, err := n.db.Node.DoIn(t.Context(), n.db.Number, "ZCARD", "sorted").AsInt64(); left != 1 || !timedOut {
			return fmt.Errorf("got %s, and %d members are left (%w)", reply, left, err)
		}
		return nil
	})
	devtest.Eventually(t, func() error {
		_, took := n.spent(t, "zremrangebyrank")
		seconds, operations := metric(t, gateway, n.careless, "node_time_seconds_total"), metric(t, gateway, n.careless, "operations_total")
		if took < 10*time.Millisecond || seconds < 0.9*took.Seconds() || operations < 0.9*took.Seconds()*100_000 {
			return fmt.Errorf("%s on the node was counted as %.3f s and %.0f operations", took, seconds, operations)
		}
		return nil
	})
}

func TestAShortTimeoutDoesNotKeepAJobOnAllKeysFromTakingItsTurns(t *testing.T) {
	t.Parallel()
	n := startSharedNode(t, 1, 0)
	n.fill(t, 220_000, "redis.call('set', i, '')")
	devtest.SetPolicy(t, n.stack, n.careless, api.PolicyPatch{TimeoutMS: new(int64(25))})
	client := signIn(t, n.stack.Gateways[0], n.careless)
	// On a busy machine a step can miss so short a deadline, but never for want of a turn.
	devtest.EventuallyWithin(t, 2*time.Minute, func() error {
		reply := client.Do("FLUSHDB")
		if strings.Contains(reply.Text, "part of the way, and is safe to repeat; a step got: THROTTLED") {
			t.Fatal(reply)
		}
		if reply.Kind == '-' {
			return fmt.Errorf("got %s", reply)
		}
		return nil
	})
}

func TestPlainCommandsAreNotTimed(t *testing.T) {
	stack := devtest.SharedStack(t)
	node, client := stack.Cluster("solo-2").Primaries()[0], signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-2")))
	devtest.Tenant(t, stack, roomy("solo-2")) // so that the node is shared
	const each = 2000
	before := devtest.Calls(t, "time", node)
	for _, command := range []string{"SET k v", "GET k", "HGET h f", "LRANGE l 0 9", "ZRANGEBYSCORE z 0 1 LIMIT 0 1"} {
		if failed := repeat(client, each, "-", strings.Fields(command)...); failed > 0 {
			t.Errorf("%s failed %d times", command, failed)
		}
	}
	// The meter and the ledger read the clock a few times a second.
	if after := devtest.Calls(t, "time", node); after-before >= each {
		t.Errorf("the node ran TIME %d times", after-before)
	}
}

// intersection returns a SINTERCARD that takes the node about so much processor time. It is predicted
// by its smallest set, so naming another very many times gets past that.
func (n *sharedNode) intersection(t *testing.T, lasting time.Duration) []string {
	t.Helper()
	const (
		trial = 60
		timed = "local began = os.clock() redis.call(unpack(ARGV)) return (os.clock() - began) * 1e9"
	)
	naming := func(times int) []string {
		return append([]string{"SINTERCARD", strconv.Itoa(1 + times), "set"}, slices.Repeat([]string{"other"}, times)...)
	}
	took, err := n.db.Node.DoIn(t.Context(), n.db.Number, append([]string{"EVAL", timed, "0"}, naming(trial)...)...).AsInt64()
	devtest.Check(t, err)
	devtest.Check(t, n.db.Node.Do(t.Context(), "CONFIG", "RESETSTAT").Error())
	return naming(int(trial * lasting.Nanoseconds() / took))
}

func TestWhatSilencesANodeIsRecordedAndRefusedOnEveryGateway(t *testing.T) {
	t.Parallel()
	// This is twice the silence after which a gateway takes a node to be down.
	const silence = 3300 * time.Millisecond
	for _, c := range []struct {
		name, command, bans, refusal string
		before                       []string
	}{
		{"SINTERCARD", "sintercard", "stalling", "-NOPERM on these keys the command stalled a node...", nil},
		{"EVAL", "", "banned", "-NOPERM this script stalled a node...", []string{"EVAL", "return redis.call(unpack(ARGV))", "0"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := startSharedNode(t, 2, 1)
			n.fill(t, 200_000, "redis.call('sadd', 'set', i) redis.call('sadd', 'other', i)")
			words := slices.Concat(c.before, n.intersection(t, silence))
			client, other := signIn(t, n.stack.Gateways[0], n.careless), signIn(t, n.stack.Gateways[1], n.careless)
			awaitReply(t, client, "-TIMEOUT", words...)
			devtest.Eventually(t, func() error {
				runaways, err := n.stack.API.ListRunawayScripts(t.Context(), n.careless.Name)
				if devtest.Check(t, err); len(runaways.Items) != 1 || runaways.Items[0].Command != c.command {
					return fmt.Errorf("the record is %+v", runaways)
				}
				return nil
			})
			bans := probe.Locate(t, n.stack, n.careless.Name).ID.LedgerPrefix() + c.bans
			devtest.EventuallyWithin(t, time.Minute, func() error {
				if count, err := n.db.Node.DoIn(t.Context(), snapshot.LedgerDatabase, "HLEN", bans).AsInt64(); count == 0 {
					return fmt.Errorf("the ledger has no ban: %w", err)
				}
				return nil
			})
			for _, conn := range []*wire.Conn{client, other} {
				awaitReply(t, conn, ":200000", "SCARD", "set")
				conn.Want(c.refusal, words...)
			}
			if calls, _ := n.spent(t, "sintercard"); calls != 1 {
				t.Errorf("it ran %d times", calls)
			}
		})
	}
}
