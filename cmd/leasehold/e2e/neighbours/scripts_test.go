package neighbours

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	stoppedOnTime   = "-ERR script stopped at line 1: it needs more time than max_command_ms (50) allows; "
	stoppedOnMemory = "-ERR script stopped at line 1: it needs more memory than script_memory_bytes (67108864) allows; "
)

// unhurried keeps a busy machine from making a script pass for one that must be killed.
var unhurried = devstack.Settings{"busy-reply-threshold": "30000"}

// scriptNode starts a platform with one standalone node, which has a replica.
func scriptNode(t *testing.T, maxMemory int64) *devstack.Stack {
	t.Helper()
	return devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		{Name: "solo", Kind: snapshot.KindStandalone, Replicas: 1, MaxMemory: maxMemory, Settings: unhurried},
	}})
}

// brief returns a tenant whose scripts stop early. A gateway takes a node that is silent for 1.5 s
// to be stalled, and a busy machine can stretch the default limit to that.
func brief() api.NewTenant {
	tenant := roomy("solo")
	tenant.Policy.MaxCommandMS = new(int64(50))
	return tenant
}

// share places a careless tenant on the node, and a neighbour that has all the time it needs.
func share(t *testing.T, stack *devstack.Stack, careless api.NewTenant) *sharedNode {
	t.Helper()
	neighbour := roomy("solo")
	neighbour.Quota.MemoryBytes = new(int64(1 << 20))
	n := &sharedNode{stack: stack, careless: devtest.Tenant(t, stack, careless), neighbour: devtest.Tenant(t, stack, neighbour)}
	n.db = probe.Locate(t, stack, n.careless.Name).Databases()[0]
	return n
}

func TestAMistakenScriptStopsItselfAndHarmsNoNeighbour(t *testing.T) {
	t.Parallel()
	stack := scriptNode(t, 2<<30)
	for name, c := range map[string]struct{ source, want string }{
		"a write and an endless loop": {"redis.call('set', 'k', 'v') while true do end", stoppedOnTime + "its earlier writes stand"},
		"a huge string":               {"return #string.rep('x', 2^28)", stoppedOnMemory + "it had written nothing"},
		"a huge table":                {"local t = {} for i = 1, 2e7 do t[i] = {} end", "-ERR script stopped at line 1: it needs more ..."},
		"a slow pattern":              {"return string.find(string.rep('a', 1200), '.-.-b')", stoppedOnTime + "it had written nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			n := share(t, stack, brief())
			client := signIn(t, stack.Gateways[0], n.careless)
			n.beside(t, func() { client.Want(c.want, "EVAL", c.source, "0") })
			if got := refusals(t, stack.Gateways[0], n.careless, "runaway_script"); got != 1 {
				t.Errorf("%v stops were counted", got)
			}
			client.Want(":7", "EVAL", harmless, "0")
			wantInnocent(t, stack, n.careless)
		})
	}
}

func TestAScriptThatIsRetriedAfterEachStopIsBanned(t *testing.T) {
	t.Parallel()
	const source = "redis.call('incr', 'runs') while true do redis.call('keys', '*') end"
	stack := scriptNode(t, 2<<30)
	n := share(t, stack, brief())
	n.fill(t, 40_000, "redis.call('set', 'key:' .. i, 'v')")
	client := signIn(t, stack.Gateways[0], n.careless)
	n.beside(t, func() {
		awaitReply(t, client, banned, "EVAL", source, "0")
	})
	client.Want(`"3"`, "GET", "runs")
	client.Want(":7", "EVAL", harmless, "0")
	awaitReply(t, signIn(t, anotherGateway(t, stack), n.careless), banned, "EVAL", source, "0")
	wantInnocent(t, stack, n.careless)
}

func TestASlowCommandInAScriptIsRefusedWithItsRemedy(t *testing.T) {
	t.Parallel()
	stack := scriptNode(t, 2<<30)
	careless := roomy("solo")
	careless.Policy.MaxCommandMS = new(int64(4))
	n := share(t, stack, careless)
	n.fill(t, 80_000, "redis.call('sadd', 'set', i) redis.call('set', 'key:' .. i, 'v')")
	client := signIn(t, stack.Gateways[0], n.careless)
	n.beside(t, func() {
		client.Want("-ERR SORT is predicted to take...", "EVAL", "return redis.call('sort', 'set', 'limit', 0, 1)", "0")
		client.Want("-ERR KEYS is predicted to take...", "EVAL", "return #redis.call(ARGV[1], '*')", "0", "KEYS")
	})
}

func TestAChangeOfPolicyAppliesToAScriptThatIsAlreadyLoaded(t *testing.T) {
	const source = "return #string.rep('x', 2^21)"
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("solo-1"))
	client := signIn(t, stack.Gateways[0], tenant)
	client.Want(":2097152", "EVAL", source, "0")
	// This is stopped before it starts, so it shows the default limit without taking that long.
	client.Want("-ERR script stopped at line 1: it needs more time than max_command_ms (250) allows...", "EVAL", "return string.rep('', 2^31 - 1)", "0")
	devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{ScriptMemoryBytes: new(int64(1 << 20))})
	awaitReply(t, client, "-ERR script stopped at line 1: it needs more memory than script_memory_bytes (1048576)", "EVALSHA", sha(source), "0")
}

func TestScriptsThatArriveTogetherShareOneLimit(t *testing.T) {
	t.Parallel()
	const source = "redis.call('incr', 'runs') while ARGV[1] do end return 1"
	const copies = 12
	stack := scriptNode(t, 2<<30)
	run := strings.Repeat(wire.Encode("EVALSHA", sha(source), "0", "loop"), copies)
	start := func(t *testing.T) (*sharedNode, *wire.Conn) {
		n := share(t, stack, brief())
		client := signIn(t, stack.Gateways[0], n.careless)
		for range 50 {
			client.Want(":1", "EVAL", source, "0")
		}
		client.Want(":1", "DEL", "runs")
		return n, client
	}

	t.Run("in a transaction", func(t *testing.T) {
		n, client := start(t)
		n.beside(t, func() {
			client.SendRaw(wire.Encode("MULTI") + run + wire.Encode("EXEC"))
			for range 1 + copies {
				client.Want("+...")
			}
			replies := client.Want("*[" + stoppedOnTime + "...").Items
			for _, reply := range replies[1:] {
				if !strings.HasPrefix(reply.Text, "THROTTLED scripts that were sent with this one") {
					t.Errorf("a later run got %s", reply)
				}
			}
		})
		client.Want(`"1"`, "GET", "runs")
	})

	t.Run("in a pipeline", func(t *testing.T) {
		n, client := start(t)
		stops := 0
		n.beside(t, func() {
			client.SendRaw(run)
			for range copies {
				if strings.HasPrefix(client.Want("-...").String(), stoppedOnTime) {
					stops++
				}
			}
		})
		if client.Want(fmt.Sprintf(`"%d"`, stops), "GET", "runs"); stops > copies/2 {
			t.Errorf("%d of %d copies ran", stops, copies)
		}
	})
}

func TestManyScriptsAtOnceShareTheRoomUnderTheQuota(t *testing.T) {
	t.Parallel()
	const quota, connections = 64 << 20, 30
	// Each run stores ARGV[2] values of ARGV[3] bytes.
	const source = "local v = string.rep('x', ARGV[3]) for i = 1, ARGV[2] do redis.call('set', ARGV[1] .. ':' .. i, v) end return 1"
	clear, stack := regexp.MustCompile(`^(:1|-OOM|-THROTTLED)`), scriptNode(t, 256<<20)
	for name, c := range map[string]struct {
		// The more small runs a script has had, the more of it are sent to a node together.
		smallRuns    int
		values, size string
	}{
		"10 MB each":                  {1, "100", "100000"},
		"40 MB each":                  {1, "400", "100000"},
		"10 MB each, after many runs": {100, "100", "100000"},
		"in one write":                {100, "1", "10000000"},
	} {
		t.Run(name, func(t *testing.T) {
			careless := roomy("solo")
			careless.Quota.MemoryBytes, careless.Policy.Eviction = new(int64(quota)), new(snapshot.EvictNone)
			n := share(t, stack, careless)
			// The node has room for one such tenant at a time.
			defer func() {
				devtest.Check(t, n.db.Node.DoIn(t.Context(), n.db.Number, "FLUSHDB", "SYNC").Error())
				_, err := stack.API.DeleteTenant(t.Context(), n.careless.Name)
				devtest.Check(t, err)
			}()
			var clients []*wire.Conn
			for range connections {
				clients = append(clients, signIn(t, stack.Gateways[0], n.careless))
			}
			for range c.smallRuns {
				clients[0].Want(":1", "EVAL", source, "0", "small", "1", "1")
			}
			n.beside(t, func() {
				for i, client := range clients {
					client.Send("EVALSHA", sha(source), "0", fmt.Sprint(i), c.values, c.size)
				}
				for _, client := range clients {
					if reply := client.Next().String(); !clear.MatchString(reply) {
						t.Errorf("a run got %s", reply)
					}
				}
			})
			// Nothing is deleted, so use is now at its peak.
			const sum = "local n = 0 for _, key in ipairs(redis.call('keys', '*')) do n = n + redis.call('memory', 'usage', key) end return n"
			use, err := n.db.Node.DoIn(t.Context(), n.db.Number, "EVAL", sum, "0").AsInt64()
			devtest.Check(t, err)
			if t.Logf("use is %.2f of the quota", float64(use)/quota); use < 10_000_000 || use > quota+quota/4 {
				t.Error("want at least one run's worth, and at most 1.25")
			}
		})
	}
}

func TestAScriptThatIsTooComplexIsRefusedWithTheReason(t *testing.T) {
	stack := devtest.SharedStack(t)
	client := signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1")))
	const refused = "-ERR the script is too complex to run on a node that others share: "
	client.Want(refused+"line 2: it nests more than 200 levels deep; simplify it, or split it", "EVAL", "\nreturn "+strings.Repeat("(", 1e5), "0")
	client.Want(refused+"line 1: its chains of...", "SCRIPT", "LOAD", "local a return a"+strings.Repeat(" or a", 1e5))
	client.Want(refused+"with its checks it passes a limit of Lua's...", "EVAL", "return ARGV[1]"+strings.Repeat(":upper()", 300), "0", "a")
}
