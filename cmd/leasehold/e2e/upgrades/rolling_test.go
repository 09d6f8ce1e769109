package upgrades

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

const (
	writers, listsPerWriter = 4, 16
	writeEvery              = 4 * time.Millisecond
	// maxWrites ends a writer that nothing else has stopped.
	maxWrites = 50_000
)

// writer pushes the numbers from 0 onto its lists in turn, and sends none twice. Like
// a client behind a load balancer, it goes to the next gateway when it loses one.
type writer struct {
	id    int
	acked atomic.Int64
	// answered says of each number whether its reply came. It is for run until that returns.
	answered []bool
}

func (w *writer) list(number int) string {
	return fmt.Sprintf("list:%d:%d", w.id, number%listsPerWriter)
}

func (w *writer) run(ctx context.Context, p platform, credential api.IssuedCredential) {
	pace := time.NewTicker(writeEvery)
	defer pace.Stop()
	for turn := w.id; ctx.Err() == nil && len(w.answered) < maxWrites; turn++ {
		<-pace.C
		socket, err := net.Dial("tcp", p.Gateways[turn%len(p.Gateways)].Addr)
		if err != nil {
			continue
		}
		c := wire.Over(p.t, socket)
		reply, err := exchange(c, "AUTH", credential.Secret)
		for err == nil && reply.Kind != '-' && ctx.Err() == nil && len(w.answered) < maxWrites {
			<-pace.C
			number := len(w.answered)
			reply, err = exchange(c, "RPUSH", w.list(number), strconv.Itoa(number))
			if w.answered = append(w.answered, reply.Kind == ':' && err == nil); w.answered[number] {
				w.acked.Add(1)
			} else if err == nil {
				p.t.Errorf("a write got %s", reply)
			}
		}
		_ = c.Close()
	}
}

// check returns how many of the writes with no reply there were, and how many of those ran.
func (w *writer) check(t *testing.T, c *wire.Conn) (unanswered, ran int) {
	for first := range listsPerWriter {
		stored := c.Do("LRANGE", w.list(first), "0", "-1").Texts()
		var want []string
		for number := first; number < len(w.answered); number += listsPerWriter {
			text := strconv.Itoa(number)
			if !w.answered[number] {
				if unanswered++; !slices.Contains(stored, text) {
					continue
				}
				ran++
			}
			want = append(want, text)
		}
		if !slices.Equal(stored, want) {
			t.Errorf("%s holds\n%s, want\n%s", w.list(first), strings.Join(stored, " "), strings.Join(want, " "))
		}
	}
	return unanswered, ran
}

func TestRollingRestartsDuringAMigrationLoseAndDoubleNoWrite(t *testing.T) {
	t.Parallel()
	patient := devstack.Settings{"cluster-node-timeout": "30000"}
	p := start(t, devstack.StackOptions{
		Gateways: 2, SpareTenantd: true, GatewayFlags: []string{"--grace", "1s"},
		Clusters: []devstack.ClusterOptions{standalone("solo", 0), {Name: "alpha", Primaries: 2, Settings: patient}},
	})
	tenant := p.create("cart", "solo")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	load := make([]*writer, writers)
	for i := range load {
		load[i] = &writer{id: i}
		running.Go(func() { load[i].run(ctx, p, tenant.Credential) })
	}
	awaitWrites := func() {
		for _, w := range load {
			enough := w.acked.Load() + 2*listsPerWriter
			devtest.Eventually(t, func() error {
				if w.acked.Load() < enough {
					return fmt.Errorf("writer %d is not served", w.id)
				}
				return nil
			})
		}
	}
	roll := func() {
		for _, process := range []*devstack.Process{p.Gateways[0].Process, p.Gateways[1].Process, p.Tenantd, p.Spare} {
			devtest.Check(t, process.Restart(ctx))
			awaitWrites()
		}
	}

	awaitWrites()
	id := p.migrate("cart", "alpha")
	roll()
	p.step(id, "switch")
	roll()
	p.step(id, "rollback", "switch", "decommission")
	awaitWrites()
	stop()
	running.Wait()

	var acked int64
	var unanswered, ran int
	for _, w := range load {
		u, r := w.check(t, p.signIn(tenant))
		acked, unanswered, ran = acked+w.acked.Load(), unanswered+u, ran+r
	}
	t.Logf("%d writes were acknowledged; %d met a closed connection, and %d of those ran", acked, unanswered, ran)
	if p.health("solo").StaleRegistry || p.health("alpha").StaleRegistry {
		t.Error("the restarts were taken for a restore")
	}
}
