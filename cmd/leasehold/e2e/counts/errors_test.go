package counts

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestEachErrorCountsOnceUnderItsCause(t *testing.T) {
	for name, test := range map[string]struct {
		commands []string
		want     byReason
	}{
		"across hash tags":      {[]string{"RENAME a b", "WATCH a b", "EVAL return(1) 2 a b"}, byReason{"cross_slot": 3}},
		"not offered":           {[]string{"SHUTDOWN", "CONFIG SET maxmemory 1"}, byReason{"not_allowed": 2}},
		"as in Valkey":          {[]string{"SET k v", "INCR k", "GET", "NOSUCH"}, byReason{"command_error": 3}},
		"inside EXEC":           {[]string{"MULTI", "SET k v", "INCR k", "INCR k", "EXEC"}, byReason{"command_error": 1}},
		"a refusal in MULTI":    {[]string{"MULTI", "GET hot", "EXEC"}, byReason{"hot_key": 1, "command_error": 1}},
		"made up by a script":   {[]string{"EVAL return{err='TIMEOUT\\32x'} 0", "EVAL return{err='UNAVAILABLE\\32x'} 0"}, byReason{"command_error": 2}},
		"a script's own limits": {[]string{"EVAL return{err='THROTTLED\\32x'} 0", "EVAL return{err='OOM\\32x'} 0"}, byReason{"command_error": 2}},
		"a script's memory":     {[]string{"EVAL return(redis.call('SET',KEYS[1],('x'):rep(3e6))) 1 k"}, byReason{"memory_quota": 1}},
		"a gateway's limit":     {[]string{"PSUBSCRIBE " + strings.Repeat("x", 70_000)}, byReason{"gateway_limit": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			n := shared(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}})
			devtest.LimitKey(t, n.stack.API, n.Name, "hot", 0)
			send(n.signIn(), test.commands...)
			n.awaitUsage(func(u api.Usage) bool { return u.Totals.Commands > int64(len(test.commands)) })
			u := n.awaitErrors(test.want)
			if len(u.Totals.Refusals) != 9 || u.Totals.Refusals["hot_key"] != test.want["hot_key"] {
				t.Errorf("the refusals are %v", u.Totals.Refusals)
			}
			for reason, want := range test.want {
				if got := probe.Metric(t, n.stack.Gateways[0], "leasehold_gateway_failures_total", probe.Label("tenant", n.Name), probe.Label("reason", reason)); got != float64(want) {
					t.Errorf("the metric has %v for %s", got, reason)
				}
			}
		})
	}
}

func TestAFaultRuleIsNotTakenForANodesFailure(t *testing.T) {
	for name, fault := range map[string]api.NewFault{
		"error":   {Kind: snapshot.FaultError},
		"outage":  {Kind: snapshot.FaultOutage},
		"timeout": {Kind: snapshot.FaultLatency, LatencyMS: 5000},
	} {
		t.Run(name, func(t *testing.T) {
			n := shared(t, api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(1000))}})
			c := n.signIn()
			fault.Tenant, fault.DurationSeconds = n.Name, 60
			_, err := n.stack.API.CreateFault(t.Context(), fault)
			devtest.Check(t, err)
			send(c, "GET a", "MGET a b c", "DBSIZE", "MULTI", "GET a", "EXEC")
			u := n.awaitErrors(byReason{"fault_rule": 4})
			if delayed := u.Totals.Waits["fault_rule"]; delayed > 0 != (fault.Kind == snapshot.FaultLatency) {
				t.Errorf("%d commands waited", delayed)
			}
		})
	}
}

func TestADeadNodeCountsAlsoWhereAnMGETHidesIt(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", Settings: devstack.Settings{"cluster-node-timeout": "120000"}}}})
	n := newTenant(t, stack, api.NewTenant{})
	placed, c := probe.Locate(t, stack, n.Name), n.signIn()
	dead, alive := placed.Holder(t, "k").Node, "k"
	for i := 0; placed.Holder(t, alive).Node == dead; i++ {
		alive = fmt.Sprint(i)
	}
	devtest.Check(t, dead.Kill())
	c.Want("-...", "GET", "k")
	if reply := c.Do("MGET", "k", alive); reply.Kind != '*' {
		t.Fatalf("MGET got %s", reply)
	}
	n.awaitErrors(byReason{"node_down": 2})
}

func TestAWaitForTheQuotaCountsAndIsInTheLatency(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(10))}})
	c := n.signIn()
	for range 30 {
		c.Want("+PONG", "PING")
	}
	// Each waits for about 100 ms, once the savings are spent.
	u := n.awaitUsage(func(u api.Usage) bool { return u.Totals.Commands > 30 && u.LatencyP99MS > 30 && u.WaitsPerSecond > 0 })
	if waits := withoutZeros(u.Totals.Waits); len(waits) != 1 || waits["ops_quota"] > 30 || u.Totals.WaitMS["ops_quota"] < 100 || len(withoutZeros(u.Totals.Errors)) > 0 {
		t.Errorf("the totals are %+v", u.Totals)
	}
}

func TestCommandsBehindOneThatWaitsHaveWaitedToo(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(1000))}})
	c := n.signIn()
	c.Want(":0", strings.Fields("EXISTS"+strings.Repeat(" k", 3000))...)
	c.SendRaw(strings.Repeat(wire.Encode("PING"), 20))
	for range 20 {
		c.Next()
	}
	n.awaitUsage(func(u api.Usage) bool { return maps.Equal(withoutZeros(u.Totals.Waits), byReason{"ops_quota": 20}) })
}

func TestATenantWithinItsQuotasWaitsForNothingEvenIfItBlocks(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(20_000))}})
	c := n.signIn()
	const burst = 5000
	c.SendRaw(strings.Repeat(wire.Encode("SET", "k", "v"), burst))
	for range burst {
		c.Next()
	}
	took := func() float64 {
		return probe.Metric(t, n.stack.Gateways[0], "leasehold_gateway_command_duration_seconds_sum", probe.Label("tenant", n.Name))
	}
	n.awaitUsage(func(u api.Usage) bool { return u.Totals.Commands > burst })
	before := took()
	c.SendRaw(wire.Encode("BLPOP", "list", "3") + wire.Encode("PING"))
	c.Next()
	c.Next()
	u := n.awaitUsage(func(u api.Usage) bool { return u.Totals.Commands > burst+2 })
	if waits, blocked := withoutZeros(u.Totals.Waits), took()-before; len(waits) > 0 || before == 0 || blocked >= 3 {
		t.Errorf("the waits are %v, and the latencies rose from %v s by %v s", waits, before, blocked)
	}
}

func TestTimeInTheSocketBehindAWaitIsLatency(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(1000))}})
	c := n.signIn()
	c.Want(":0", strings.Fields("EXISTS"+strings.Repeat(" k", 4000))...)
	c.Send("PING")
	// The gateway has read that one, and holds it for about 3 s. It reads the next only then.
	n.awaitUsage(func(u api.Usage) bool { return u.Totals.Commands == 3 })
	c.Send("PING")
	c.Next()
	c.Next()
	n.awaitUsage(func(u api.Usage) bool { return u.Totals.Waits["ops_quota"] == 2 })
}

func TestAWaitForATurnOnASharedNodeCounts(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		{Name: "solo", Kind: snapshot.KindStandalone, Settings: devstack.Settings{"busy-reply-threshold": "30000"}},
	}})
	wanted := api.NewTenant{Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{OpsPerSecond: new(int64(10_000_000))}}
	newTenant(t, stack, wanted)
	n := newTenant(t, stack, wanted)
	c := n.signIn()
	for range 6 {
		c.Want(":1", "EVAL", slowScript, "1", "k")
	}
	if u := n.awaitUsage(func(u api.Usage) bool { return u.Totals.Waits["node_share"] > 0 }); len(withoutZeros(u.Totals.Waits)) > 1 {
		t.Errorf("the waits are %v", u.Totals.Waits)
	}
}
