package neighbours

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/e2e/probe"
	"example.com/leasehold/internal/rest"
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
		"LCS {k}a {k}b":                            "-ERR the product of the strings' lengths...",
		"SRANDMEMBER set -10000000":                "-ERR value is out of range: a count below...",
		"HRANDFIELD hash -10000000 WITHVALUES":     "-ERR value is out of range: a count below...",
		"ZRANDMEMBER sorted -10000000":             "-ERR value is out of range: a count below...",
	}
	for command, want := range refused {
		client.Want(want, strings.Fields(command)...)
		client.Want("+OK", "MULTI")
		client.Want(want, strings.Fields(command)...)
		client.Want("-EXECABORT...", "EXEC")
	}
	if got := refusals(t, gateway, tenant, "would_stall"); got != float64(2*len(refused)) {
		t.Errorf("%.0f refusals were counted, of %d", got, 2*len(refused))
	}
	client.Want("-ERR value is out of range: a count below...", "EVAL", "return redis.call('SRandMember', KEYS[1], -1e7)", "1", "set")
	client.Want(":0", "EXISTS", "far")
	client.Want(`"a"`, "LCS", "{k}a", "{k}c")
	client.Want(`*["m" "m"]`, "SRANDMEMBER", "set", "-2")
	client.Want(":1001", "SETRANGE", "near", "1000", "x")
}

func TestCommandsOnManyElementsAreChargedForThem(t *testing.T) {
	const members = 16_000
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1"))
	client := signIn(t, gateway, tenant)
	elements := make([]string, members)
	for i := range elements {
		elements[i] = strconv.Itoa(1e9 + i)
	}
	client.Want(":16000", append([]string{"RPUSH", "list"}, elements...)...)
	client.Want(":16000", append([]string{"SADD", "set"}, elements...)...)
	client.Want("nil", "EVAL", "for i = 1, 16000 do redis.call('set', i, '') end", "0")
	for command, least := range map[string]float64{
		"KEYS none": members / 16, "SCAN 0 MATCH none COUNT 8000": 500, "SSCAN set 0 MATCH none COUNT 1600": 100,
		"LRANGE list 0 -1": members / 16, "SMEMBERS set": members / 16, "SORT list LIMIT 0 1": 100, "SUNIONSTORE copy set": 100,
	} {
		before := metric(t, gateway, tenant, "operations_total")
		if reply := client.Do(strings.Fields(command)...); reply.Kind == '-' {
			t.Fatalf("%s: %s", command, reply)
		}
		devtest.Eventually(t, func() error {
			if charged := metric(t, gateway, tenant, "operations_total") - before; charged < least {
				return fmt.Errorf("%s cost %.0f operations, want %.0f or more", command, charged, least)
			}
			return nil
		})
	}
	before := metric(t, gateway, tenant, "operations_total")
	client.Want(`*["0" *[]]`, "SSCAN", "absent", "0", "COUNT", "10000")
	client.Want("+PONG", "PING")
	if charged := metric(t, gateway, tenant, "operations_total") - before; charged > 2 {
		t.Errorf("a large COUNT for an absent key cost %.0f operations", charged)
	}
}

func TestKeysAndFlushNeverReachANode(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("solo-2"))
	node, client := stack.Cluster("solo-2").Primaries()[0], signIn(t, stack.Gateways[0], tenant)
	// Metering uses KEYS itself where there are only a few.
	client.Want("nil", "EVAL", "for i = 1, 20000 do redis.call('set', i, '') end", "0")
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
		client.Want("nil", "EVAL", "for i = 1, 12000 do redis.call('set', '{k}' .. i, '') redis.call('hset', KEYS[1], i, '') end", "1", "{k}")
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

	listed := func(tenant rest.Tenant) (all []string) {
		commands, err := stack.API.SlowCommands(t.Context(), tenant.Name)
		devtest.Check(t, err)
		for _, c := range commands {
			all = append(all, strings.TrimSuffix(strings.Fields(c.Command)[0], "SHA")+" "+c.Key)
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
