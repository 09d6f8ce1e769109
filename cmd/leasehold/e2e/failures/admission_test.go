package failures

import (
	"fmt"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Another gateway may have banned the script, and cannot have said so while the node was silent.
// A slow machine can only make the wait longer.
func TestANewScriptWaitsForBansOnANodeThatIsBackOrHasTakenOver(t *testing.T) {
	t.Parallel()
	const banDelay = 600 * time.Millisecond
	for name, c := range map[string]struct{ takesOver, queued bool }{
		"the node is back":                 {},
		"its replica takes over":           {takesOver: true},
		"the script is already in a queue": {takesOver: true, queued: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, unwatched(1))
			tenant := p.tenant(endless)
			victim, client, other := p.cluster.Primaries()[0], p.signIn(tenant), p.signIn(tenant)
			key, replica := p.keyOn(victim, "key"), p.cluster.Replicas(victim)[0]
			awaitUsers(t, victim, replica)
			earlier, script := []string{"EVAL", "return 0", "1", key}, []string{"EVAL", "return 1", "1", key}
			// A script that has never run has the node to itself, so the last waits for the one before.
			// The gateway may drop the first from its cache, as it starts to listen for changes.
			for _, source := range []string{"return 2", earlier[1], script[1]} {
				client.Want(`"...`, "SCRIPT", "LOAD", source)
			}

			devtest.Check(t, victim.Pause())
			if c.queued {
				client.SendRaw(wire.Encode(earlier...) + wire.Encode(script...))
			}
			other.Send("GET", key)
			p.awaitMetric("node_breaker_open", 1)

			began := time.Now()
			if c.takesOver {
				devtest.Check(t, replica.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Error())
			} else {
				devtest.Check(t, victim.Resume())
			}
			ran := false
			if c.queued {
				client.Next()
				ran = client.Next().String() == ":1"
			}
			if !ran {
				awaitReply(t, client, ":1", script...)
			}
			if waited := time.Since(began); waited < banDelay {
				t.Errorf("it ran after %s", waited)
			}
		})
	}
}

func TestWorkThatCanBeSlowIsRefusedOrTimedWhileItsPrimaryIsDown(t *testing.T) {
	p := start(t, unwatched(1))
	tenant := p.tenantLike(api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(patient)), ReadFrom: new(snapshot.ReadReplica)}})
	victim, client := p.cluster.Primaries()[0], p.signIn(tenant)
	key, replica := p.keyOn(victim, "key"), p.cluster.Replicas(victim)[0]
	awaitUsers(t, victim, replica)
	client.Want(":1", "SADD", key, "member")
	probe.AwaitReplication(t, victim, replica)
	devtest.Check(t, victim.Kill())
	client.Want("-...", "SET", key, "v")
	p.awaitMetric("node_breaker_open", 1)

	const runs = 200
	unreachable := func() float64 { return p.metric("node_failures_total", probe.Label("cause", "unreachable")) }
	before := unreachable()
	for range runs {
		client.Want("-UNAVAILABLE the node that holds these keys cannot be reached...", "SUNIONSTORE", key, key)
	}
	if counted := unreachable() - before; counted < runs {
		t.Errorf("%.0f of %d were counted", counted, runs)
	}

	awaitReply(t, client, `*["member"]`, "SMEMBERS", key)
	devtest.Eventually(t, func() error {
		if calls := devtest.Calls(t, "time", replica); calls == 0 {
			return fmt.Errorf("%s was not asked how long the read took", replica.Name())
		}
		return nil
	})
}
