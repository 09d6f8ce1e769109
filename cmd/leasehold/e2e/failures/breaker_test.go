package failures

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/chaos"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// With an endless deadline, any answer at all shows that the command did not wait.
func TestStalledNodeDelaysNobodyElseAndThenFailsAtOnce(t *testing.T) {
	p := start(t, unwatched(0))
	tenant, victim := p.tenant(endless), p.cluster.Primaries()[0]
	stalled, healthy := p.keyOn(victim, "stalled"), p.keyOn(p.another(victim), "healthy")
	first, second, newcomer := p.signIn(tenant), p.signIn(tenant), p.tenant(endless)
	first.Want("+OK", "MSET", stalled, "late", healthy, "fine")

	devtest.Check(t, victim.Pause())
	first.Send("GET", stalled)
	second.Want(`"fine"`, "GET", healthy)
	p.awaitMetric("down_primaries", 1)
	second.Want("-UNAVAILABLE...", "SET", stalled, "refused")
	second.Want("-UNAVAILABLE...", "BLPOP", stalled, "0")
	p.signIn(newcomer).Want("-UNAVAILABLE...", "GET", stalled)
	if n := p.metric("node_failures_total", probe.Label("node", victim.Addr), `cause="unreachable"`); n == 0 {
		t.Error("the refusals were not counted")
	}

	devtest.Check(t, victim.Resume())
	first.Want(`"late"`)
	p.awaitMetric("down_primaries", 0)
	awaitReply(t, second, `"late"`, "GET", stalled)
}

func TestSplitCommandsAreAnsweredWhenANodeCannotBeDialled(t *testing.T) {
	t.Parallel()
	for name, harm := range harms() {
		t.Run(name, func(t *testing.T) {
			p := start(t, unwatched(0))
			tenant, victim := p.tenant(patient), p.cluster.Primaries()[0]
			lost, kept := p.keyOn(victim, "lost"), p.keyOn(p.another(victim), "kept")
			client := p.signIn(tenant)
			client.Want("+OK", "SET", kept, "fine")

			devtest.Check(t, harm(victim.Process)) // before the tenant has connected to it
			client.Want(`*[nil "fine"]`, "MGET", lost, kept)
			client.Want("-UNAVAILABLE...", "EXISTS", lost, kept)
			p.follow(tenant, api.PolicyPatch{PartialReads: new(snapshot.PartialError)})
			client.Want(`*["fine" -UNAVAILABLE...`, "MGET", kept, lost)
			p.follow(tenant, api.PolicyPatch{PartialReads: new(snapshot.PartialFail)})
			client.Want("-UNAVAILABLE...", "MGET", kept, lost)
			client.Want("-TIMEOUT mset ran for some of its keys only...", "MSET", lost, "x", kept, "x")
			client.Want("-TIMEOUT del ran for some of its keys only...", "DEL", lost, kept)
			client.Want("-UNAVAILABLE...", "DEL", lost, "{"+lost+"}2")

			label := probe.Label("tenant", tenant.Name)
			if reads, writes := p.metric("partial_reads_total", label), p.metric("partial_writes_total", label); reads != 4 || writes != 2 {
				t.Errorf("counted %v partial reads and %v partial writes, want 4 and 2", reads, writes)
			}
		})
	}
}

func TestProbesAreOneStreamAndOnlyForANodeInDoubt(t *testing.T) {
	p := start(t, standalone())
	var clients []*chaos.Client
	small := api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient))}}
	for range 12 {
		clients = append(clients, p.traffic(p.tenantLike(small), "tag", true))
	}
	probesIn := func(d time.Duration) (probes float64, took time.Duration) {
		began, before := time.Now(), p.metric("probes_total")
		time.Sleep(d)
		return p.metric("probes_total") - before, time.Since(began)
	}

	node := p.cluster.Primaries()[0]
	devtest.Check(t, node.Pause())
	p.awaitMetric("down_primaries", 1)
	// Each probe of a silent node waits 1.5 s, unless its connection ends first.
	if probes, took := probesIn(4 * time.Second); probes > 2+took.Seconds() {
		t.Errorf("%v probes in %s for %d tenants", probes, took, len(clients))
	}
	devtest.Check(t, node.Resume())
	for _, client := range clients {
		devtest.Eventually(t, client.Progress())
		client.Stop()
	}
	// The tenants' housekeeping goes on for a moment, and a busy machine can delay its replies.
	devtest.Eventually(t, func() error {
		if probes, took := probesIn(3 * time.Second); probes > 0 {
			return fmt.Errorf("%v probes of an idle node in %s", probes, took)
		}
		return nil
	})
}

func TestSlowScriptsAndTinyTimeoutsDoNotOpenTheBreaker(t *testing.T) {
	const spin = `local t = redis.call('TIME'); local stop = t[1] * 1e6 + t[2] + ARGV[1] * 1e3
		repeat t = redis.call('TIME') until t[1] * 1e6 + t[2] >= stop; return 1`
	p := start(t, standalone())
	slow, hasty, neighbour := p.signIn(p.tenant(endless)), p.signIn(p.tenant(1)), p.signIn(p.tenant(endless))
	neighbour.Want("+OK", "SET", "k", "v")

	// It has written, so it cannot be killed, and it outlasts a probe.
	// Its tenant loses its scripts for that, so another runs those that follow.
	unlimited := p.tenantLike(api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(endless)), MaxCommandMS: new(int64(endless))}})
	p.signIn(unlimited).Want(":1", "EVAL", "redis.call('SET', 'k', 'v'); "+spin, "0", "2500")
	// A busy machine must not have the short scripts that follow killed.
	devtest.Check(t, p.cluster.Primaries()[0].Do(t.Context(), "CONFIG", "SET", "busy-reply-threshold", "30000").Error())
	var timeouts atomic.Int64
	var hurrying sync.WaitGroup
	running, stop := context.WithCancel(t.Context())
	defer hurrying.Wait()
	defer stop()
	hurrying.Go(func() {
		for ; running.Err() == nil; time.Sleep(time.Millisecond) {
			writeErr := hasty.TryWrite(wire.Encode("GET", "k"))
			reply, readErr := hasty.TryRead()
			if err := errors.Join(writeErr, readErr); err != nil {
				t.Error(err)
				return
			}
			if strings.HasPrefix(reply.String(), "-TIMEOUT") {
				timeouts.Add(1)
			}
		}
	})
	finished := 0
	runSlow := func() {
		// TIME stands still in a script until the node is busy, so these go by the processor's clock.
		slow.Want(":1", "EVAL", fmt.Sprint("local stop = os.clock() + 0.03; repeat until os.clock() >= stop; return 1 -- ", finished), "0")
		finished++
	}
	// On a busy machine each takes long, and then waits for its share of the node, so they have no common deadline.
	for range 19 {
		runSlow()
	}
	devtest.Eventually(t, func() error {
		if runSlow(); timeouts.Load() < 20 {
			return fmt.Errorf("%d slow scripts caused %d timeouts", finished, timeouts.Load())
		}
		return nil
	})
	neighbour.Want(`"v"`, "GET", "k")

	if p.metric("node_breaker_trips_total") != 0 {
		t.Error("the breaker opened")
	}
	if p.metric("probes_total") == 0 {
		t.Error("the node was never in doubt")
	}
}

// No room can be made on a node that is down, so waiting for some would take half the deadline.
func TestWriteThatNeedsEvictionFailsAtOnceOnANodeThatIsDown(t *testing.T) {
	p := start(t, standalone())
	tenant := p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(4 << 20))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(patient))}})
	client := p.signIn(tenant)
	for i := range 300 {
		client.Want("+OK", "SET", fmt.Sprint("k", i), strings.Repeat("v", 16<<10))
	}
	devtest.Check(t, p.cluster.Primaries()[0].Kill())
	awaitReply(t, client, "-UNAVAILABLE", "GET", "k")
	p.awaitMetric("down_primaries", 1)
	large := strings.Repeat("v", 2<<20)
	client.Want("-UNAVAILABLE...", "SET", "large", large)
	client.Want("+OK", "MULTI")
	client.Want("-UNAVAILABLE...", "SET", "large", large)
	client.Want("-EXECABORT...", "EXEC")
}

func TestReadsKeepAwayFromAReplicaForAsLongAsItIsStalled(t *testing.T) {
	options := standalone()
	options.Replicas, options.Settings = 1, map[string]string{"repl-timeout": "600"}
	p := start(t, options)
	replica := p.cluster.Replicas(p.cluster.Primaries()[0])[0]
	tenant := p.tenantLike(api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(patient)), ReadFrom: new(snapshot.ReadReplica)}})
	client := p.signIn(tenant)
	devtest.Eventually(t, func() error {
		client.Want("nil", "GET", "k")
		if devtest.Calls(t, "GET", replica) == 0 {
			return errors.New("the replica has served no read")
		}
		return nil
	})
	devtest.Check(t, replica.Pause())
	client.Want("-TIMEOUT...", "GET", "k")
	// This outlasts a probe, after which the breaker could close.
	for began := time.Now(); time.Since(began) < 2500*time.Millisecond; time.Sleep(100 * time.Millisecond) {
		client.Want("nil", "GET", "k")
	}
	node := probe.Label("node", replica.Addr)
	if opened, open := p.metric("node_breaker_trips_total", node), p.metric("node_breaker_open", node); opened != 1 || open != 1 {
		t.Errorf("the breaker opened %v times, and its state is %v", opened, open)
	}
	// The gateway hangs up on a replica whose breaker opens, which is before the read's deadline.
	if lost, all := p.metric("node_failures_total", node, `cause="connection_lost"`), p.metric("node_failures_total", `cause="connection_lost"`); lost == 0 || lost != all {
		t.Errorf("the replica lost %v of %v commands", lost, all)
	}
}
