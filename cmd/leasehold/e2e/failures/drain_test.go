package failures

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// withGrace returns the platform with a new gateway.
func (p platform) withGrace(grace time.Duration) platform {
	p.t.Helper()
	var err error
	p.gateway, err = p.StartGateway(p.t.Context(), "--grace", grace.String())
	devtest.Check(p.t, err)
	return p
}

func (p platform) terminate() {
	p.t.Helper()
	devtest.Check(p.t, syscall.Kill(p.gateway.PID(), syscall.SIGTERM))
}

func (p platform) wantCleanExit() {
	p.t.Helper()
	state, err := p.gateway.Wait(p.t.Context())
	if err != nil || !state.Success() {
		p.t.Errorf("the gateway ended with %v, %v", state, err)
	}
}

func TestDrainFinishesWhatIsUnderWayAndSpreadsTheCloses(t *testing.T) {
	const grace, idle, blocked = 16 * time.Second, 30, 20
	p := start(t, standalone()).withGrace(grace)
	node, tenant := p.cluster.Primaries()[0], p.tenant(endless)
	inFlight, inTransaction := p.signIn(tenant), p.signIn(tenant)
	inFlight.Want("+OK", "SET", "k", "1")
	inTransaction.Want("+OK", "MULTI")
	inTransaction.Want("+QUEUED", "INCR", "other")
	var waiting []*wire.Conn
	for i := range idle + blocked {
		if waiting = append(waiting, p.signIn(tenant)); i >= idle {
			waiting[i].Send("BLPOP", "queue", "0")
		}
	}
	awaitInfo(t, node, "clients", fmt.Sprint("blocked_clients:", blocked))
	release := holdWrites(t, node)
	inFlight.Send("INCR", "k")
	awaitBlocked(t, node, "incr")

	closed := make([]time.Time, len(waiting))
	var reading sync.WaitGroup
	for i, conn := range waiting {
		reading.Go(func() {
			if reply, err := conn.TryRead(); !errors.Is(err, io.EOF) {
				t.Errorf("client %d got %s, %v", i, reply, err)
			}
			closed[i] = time.Now()
			_ = conn.Close()
		})
	}
	p.terminate()
	devtest.Eventually(t, func() error {
		if err := p.gateway.HTTP.Ready(t.Context()); api.Status(err) != http.StatusServiceUnavailable {
			return fmt.Errorf("readiness while draining: %w", err)
		}
		return nil
	})
	// By the time that the idle clients have gone, these two have almost surely had their turn.
	devtest.Eventually(t, func() error {
		if left := p.metric("connections"); left > 8 {
			return fmt.Errorf("%v clients are left", left)
		}
		return nil
	})
	release()
	inFlight.Want(":2")
	inTransaction.Want("*[:1]", "EXEC")
	inFlight.WantClosed()
	inTransaction.WantClosed()
	reading.Wait()
	p.wantCleanExit()

	for kind, times := range map[string][]time.Time{"idle": closed[:idle], "blocked": closed[idle:]} {
		if slices.SortFunc(times, time.Time.Compare); times[len(times)-1].Sub(times[0]) < grace/4 {
			t.Errorf("the %s clients were all closed within %s", kind, times[len(times)-1].Sub(times[0]))
		}
	}
}

func TestDrainLosesNoElementOfABusyQueue(t *testing.T) {
	p := start(t, standalone())
	tenant := p.tenant(endless)
	producer, draining := p.signIn(tenant), p.withGrace(8*time.Second)
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range 5 {
		worker := draining.signIn(tenant)
		workers.Go(func() {
			defer func() { _ = worker.Close() }()
			for worker.TryWrite(wire.Encode("BLPOP", "queue", "0")) == nil {
				reply, err := worker.TryRead()
				if err != nil {
					return
				}
				if taken.Add(1); len(reply.Items) != 2 {
					t.Errorf("a worker got %s", reply)
				}
			}
		})
	}
	draining.terminate()
	var pushed int64
	for ; draining.gateway.Running(); pushed++ {
		producer.Want(":...", "RPUSH", "queue", "job")
		time.Sleep(2 * time.Millisecond)
	}
	workers.Wait()
	draining.wantCleanExit()
	producer.Want(fmt.Sprint(":", pushed-taken.Load()), "LLEN", "queue")
}

func TestDrainEndsWithItsGracePeriod(t *testing.T) {
	p := start(t, standalone()).withGrace(time.Second)
	client := p.signIn(p.tenant(patient))
	client.Want("+OK", "MULTI")
	p.terminate()
	client.WantClosed()
	p.wantCleanExit()
}

func TestDrainDoesNotOutlastItsGracePeriodForAReply(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(platform, api.CreatedTenant){
		"stalled": func(p platform, _ api.CreatedTenant) { holdWrites(p.t, p.cluster.Primaries()[0]) },
		"delayed": func(p platform, tenant api.CreatedTenant) {
			_, err := p.API.CreateFault(p.t.Context(), api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: endless, FaultScope: api.FaultScope{Tenant: tenant.Name}, DurationSeconds: 600})
			devtest.Check(p.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, standalone()).withGrace(time.Second)
			tenant := p.tenant(endless)
			client := p.signIn(tenant)
			client.Want("+OK", "SET", "k", "1")
			hold(p, tenant)
			client.Send("DEL", "k")
			began := time.Now()
			p.terminate()
			client.WantClosed()
			if p.wantCleanExit(); time.Since(began) > 15*time.Second {
				t.Errorf("the gateway took %s to exit", time.Since(began))
			}
		})
	}
}
