package neighbours

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestCommandsThatWouldStallANodeAreRefused(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("alpha"))
	client := signIn(t, gateway, tenant)
	client.Want("+OK", "MSET", "{k}a", strings.Repeat("a", 8<<10), "{k}b", strings.Repeat("b", 8<<10), "{k}c", "ab")
	client.Want(":1", "SADD", "set", "m")
	client.Want(":1", "HSET", "hash", "f", "v")
	client.Want(":1", "ZADD", "sorted", "1", "m")
	refused := map[string]string{
		"SETRANGE far 40000000 x":                  "-ERR string exceeds...",
		"SETBIT far 320000000 1":                   "-ERR bit offset...",
		"BITFIELD far GET u8 0 SET u8 #40000000 1": "-ERR bit offset...",
		"KEYS " + strings.Repeat("a", 5000):        "-ERR a pattern of over 4096 bytes...",
	}
	for command, want := range refused {
		client.Want(want, strings.Fields(command)...)
		client.Want("+OK", "MULTI")
		client.Want(want, strings.Fields(command)...)
		client.Want("-EXECABORT...", "EXEC")
	}
	// Small keys do not make these quick.
	predicted := []string{"LCS {k}a {k}b", "SRANDMEMBER set -10000000", "HRANDFIELD hash -10000000 WITHVALUES", "ZRANDMEMBER sorted -10000000"}
	for _, command := range predicted {
		words := strings.Fields(command)
		client.Want("-ERR "+words[0]+" is predicted to take...", words...)
		client.Want("+OK", "MULTI")
		client.Want("+QUEUED", words...)
		client.Want("-EXECABORT Transaction discarded because of: "+words[0]+" is predicted to take...", "EXEC")
	}
	if got, want := refusals(t, gateway, tenant, "would_stall"), 2*(len(refused)+len(predicted)); got != float64(want) {
		t.Errorf("%.0f refusals were counted, of %d", got, want)
	}
	client.Want("-ERR SRANDMEMBER is predicted to take...", "EVAL", "return redis.call('SRandMember', KEYS[1], -1e7)", "1", "set")
	client.Want(":0", "EXISTS", "far")
	client.Want(`"a"`, "LCS", "{k}a", "{k}c")
	client.Want(`*["m" "m"]`, "SRANDMEMBER", "set", "-2")
	client.Want(":1001", "SETRANGE", "near", "1000", "x")
}

// store has MSET or HMSET give so many names an empty value. A script that did so could run out of time.
func store(client *wire.Conn, command []string, format string, count int) {
	for names := range slices.Chunk(numbered(format, 0, count), 1000) {
		words := slices.Clone(command)
		for _, name := range names {
			words = append(words, name, "")
		}
		client.Want("+OK", words...)
	}
}

func TestKeysAndFlushNeverReachANode(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("solo-2"))
	node, client := stack.Cluster("solo-2").Primaries()[0], signIn(t, stack.Gateways[0], tenant)
	// Metering uses KEYS itself where there are only a few.
	store(client, []string{"MSET"}, "%d", 20_000)
	for _, c := range []struct{ want, command string }{{`*["777"]`, "keys 777"}, {"+OK", "flushdb"}, {"+OK", "flushall"}} {
		words := strings.Fields(c.command)
		devtest.Check(t, node.Do(t.Context(), "CONFIG", "RESETSTAT").Error())
		client.Want(c.want, words...)
		stats, err := node.Do(t.Context(), "INFO", "commandstats").ToString()
		if err != nil || strings.Contains(stats, "cmdstat_"+words[0]+":") || !strings.Contains(stats, "cmdstat_scan:") {
			t.Errorf("for %s the node ran:\n%s%v", c.command, stats, err)
		}
	}
}

func TestScanWithAHugeCountTakesABoundedStep(t *testing.T) {
	stack := devtest.SharedStack(t)
	for _, cluster := range []string{"alpha", "solo-1"} {
		client := signIn(t, stack.Gateways[0], devtest.Tenant(t, stack, roomy(cluster)))
		store(client, []string{"MSET"}, "{k}%d", 12_000)
		store(client, []string{"HMSET", "{k}"}, "%d", 12_000)
		for _, command := range []string{"SCAN 0 COUNT 100000000", "HSCAN {k} 0 NOVALUES MATCH * count 100000000"} {
			page := client.Do(strings.Fields(command)...)
			if len(page.Items) != 2 || page.Items[0].Text == "0" || len(page.Items[1].Items) > 11_000 {
				t.Errorf("%s on %s: got %.80s", command, cluster, page)
			}
		}
		client.Want("-ERR syntax error", "SCAN", "0", "COUNT")
	}
}

func TestSlowCommandsAreListedForTheTenantThatSentThem(t *testing.T) {
	stack := devtest.SharedStack(t)
	slow, quiet := devtest.Tenant(t, stack, roomy("solo-1")), devtest.Tenant(t, stack, roomy("solo-1"))
	node := probe.Locate(t, stack, slow.Name).Databases()[0].Node
	client, neighbour := signIn(t, stack.Gateways[0], slow), signIn(t, stack.Gateways[0], quiet)
	// For the length of three commands, all are slow.
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "commandlog-execution-slower-than", "0", "commandlog-slow-execution-max-len", "1024").Error())
	client.Want(":1", "SADD", "mine", "secret")
	client.Want(":1", "EVAL", "return 1", "1", "scripted")
	neighbour.Want("nil", "GET", "theirs")
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "commandlog-execution-slower-than", "10000").Error())

	listed := func(tenant api.CreatedTenant) (all []string) {
		commands, err := stack.API.ListSlowCommands(t.Context(), tenant.Name)
		devtest.Check(t, err)
		for _, c := range commands.Items {
			all = append(all, strings.TrimSuffix(strings.Fields(c.Command)[0], "SHA")+" "+c.Text)
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	devtest.Eventually(t, func() error {
		if mine, theirs := listed(slow), listed(quiet); !slices.Equal(mine, []string{"EVAL scripted", "SADD mine"}) || !slices.Equal(theirs, []string{"GET theirs"}) {
			return fmt.Errorf("the lists are %q and %q", mine, theirs)
		}
		return nil
	})
}
