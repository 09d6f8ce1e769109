package injection

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func latency(d time.Duration, command string) api.NewFault {
	return api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: d.Milliseconds(), FaultScope: api.FaultScope{Command: command}}
}

func TestLatencyOnAPipelineDoesNotAddUpAndKeepsOrder(t *testing.T) {
	t.Parallel()
	s := on(t, "alpha")
	// Added up, the delays would take a minute, which a busy machine cannot be taken for.
	const delay, pairs = time.Second, 60
	s.harm(latency(delay, "incr"))
	start := time.Now()
	s.SendRaw(strings.Repeat(wire.Encode("INCR", "n")+wire.Encode("GET", "n"), pairs))
	for i := 1; i <= pairs; i++ {
		s.Want(fmt.Sprint(":", i))
		s.Want(fmt.Sprintf(`"%d"`, i))
	}
	if took := time.Since(start); took < delay || took >= pairs*delay/2 {
		t.Errorf("%d delays of %v took %v", pairs, delay, took)
	}
}

func TestLatencyHoldsUpNoOtherClientAndEndsWithItsRule(t *testing.T) {
	s, neighbour := on(t, "alpha"), on(t, "alpha")
	other := s.another()
	// The delay outlasts a client's patience, so whatever waits behind it fails.
	s.follow(api.PolicyPatch{TimeoutMS: new(int64(120_000))})
	end := s.harm(latency(3*time.Minute, "incr"))
	s.Send("INCR", "n")
	other.await(`"1"`, "GET", "n")
	neighbour.Want(":1", "INCR", "n")
	end()
	s.Want(":1")
}

func TestLatencyPastTheDeadlineIsATimeout(t *testing.T) {
	t.Parallel()
	s := on(t, "alpha")
	s.Want(":1", "RPUSH", "list", "x")
	s.Want("+OK", "SET", "n", "0")
	const deadline = time.Second
	s.follow(api.PolicyPatch{TimeoutMS: new(deadline.Milliseconds())})
	end := s.harm(latency(10*time.Minute, ""))
	for _, command := range []string{"INCR n", "BLPOP list 0"} {
		start := time.Now()
		if s.Want("-TIMEOUT...", strings.Fields(command)...); time.Since(start) < deadline {
			t.Errorf("%s timed out after %v", command, time.Since(start))
		}
	}
	end()
	s.follow(api.PolicyPatch{TimeoutMS: new(int64(20_000))})
	s.await(`"1"`, "GET", "n")
}

func TestTimeSpentBlockingIsNotTakenFromTheDeadline(t *testing.T) {
	t.Parallel()
	s := on(t, "alpha")
	s.follow(api.PolicyPatch{TimeoutMS: new(int64(2000))})
	s.harm(latency(time.Millisecond, ""))
	s.Want("*nil", "BLPOP", "list", "2.1")
}

func TestDelayedRepliesCountAgainstTheClientsLimit(t *testing.T) {
	t.Parallel()
	stack, _, _ := replicated(t, "--max-reply-bytes=1MiB")
	s := onStack(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	s.Want("+OK", "SET", "big", strings.Repeat("x", 600<<10))
	end := s.harm(latency(3*time.Second, "get"))
	s.SendRaw(strings.Repeat(wire.Encode("GET", "big"), 2))
	s.Want(`"xxx...`)
	s.Want("-ERR the command ran, but its reply is larger than the gateway holds...")
	end()
	s.harm(latency(time.Millisecond, "get"))
	s.Want(`"xxx...`, "GET", "big")
}

func TestSizeCheckCanFollowADelayedCommand(t *testing.T) {
	s := on(t, "alpha")
	s.harm(latency(10*time.Millisecond, ""))
	s.SendRaw(wire.Encode("SET", "{a}1", "v") + wire.Encode("COPY", "{a}1", "{a}2"))
	s.Want("+OK")
	s.Want(":1")
}

func TestDeletingADelayedTenantHoldsUpNoOtherChange(t *testing.T) {
	t.Parallel()
	stack, _, _ := replicated(t)
	s := onStack(t, stack, api.NewTenant{Mode: snapshot.ModeSingle, Policy: api.PolicyPatch{TimeoutMS: new(int64(60_000)), HotKeyCache: new(true)}})
	s.Want("+OK", "SET", "hot", "v")
	count := func(name string) float64 {
		return probe.Metric(t, stack.Gateways[0], "leasehold_gateway_"+name, probe.Label("tenant", s.tenant.Name))
	}
	devtest.Eventually(t, func() error {
		for range 500 {
			s.Want(`"v"`, "GET", "hot")
		}
		if count("cached_replies_total") == 0 {
			return errors.New("the key is not cached")
		}
		return nil
	})
	_, err := stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: 60_000, FaultScope: api.FaultScope{Tenant: s.tenant.Name}, DurationSeconds: 600})
	devtest.Check(t, err)
	// A GET that the cache misses is delayed, and so is the cache's own read of the key.
	devtest.Eventually(t, func() error {
		if s.Send("GET", "hot"); count("injected_faults_total") < 2 {
			return errors.New("the cache still has the key")
		}
		return nil
	})
	_, err = stack.API.DeleteTenant(t.Context(), s.tenant.Name)
	devtest.Check(t, err)

	next := devtest.Tenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	devtest.Eventually(t, func() error {
		if reply := wire.Dial(t, stack.Gateways[0].Addr).Do("AUTH", next.Credential.Secret); reply.String() != "+OK" {
			return fmt.Errorf("a new tenant got %s", reply)
		}
		return nil
	})
}
