package memory

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/chore"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

const hiddenBytes = 8 << 20

// haystack is a tenant with one big key among more small ones than a test's readings could scan.
type haystack struct {
	t      *testing.T
	node   *devstack.Node
	config snapshot.Tenant
	keys   *route.Map
	link   *backend.Link
}

func newHaystack(t *testing.T) *haystack {
	cluster := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	home := backend.NewCluster(snapshot.Cluster{Kind: snapshot.KindStandalone, Addrs: cluster.Addrs(), Gateway: cluster.Admin}, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(home.Close)
	h := &haystack{t: t, node: cluster.Nodes()[0], keys: &route.Map{Clusters: []*backend.Cluster{home}}}
	h.config.Quota.MemoryBytes = 64 << 20
	devtest.Eventually(t, func() error {
		if len(primaries(h.keys)) == 0 {
			return errors.New("no primary is known")
		}
		return nil
	})
	h.link = backend.NewLink(home, backend.Profile{Version: resp.V2, User: cluster.Admin, MaxReply: 1 << 26})
	t.Cleanup(h.link.Close)
	h.do("EVAL", "for i = 1, 60000 do redis.call('set', i, '') end return 1", "0")
	h.do("SETRANGE", "big", fmt.Sprint(hiddenBytes), "x")
	return h
}

func (h *haystack) do(words ...string) {
	h.t.Helper()
	devtest.Check(h.t, h.node.Do(h.t.Context(), words...).Error())
}

// gateway returns a quota whose rounds only the test runs.
func (h *haystack) gateway(name string) *Quota {
	log := slog.New(slog.DiscardHandler)
	line := func() *route.Line {
		return route.NewLine(h.keys, []*backend.Link{h.link}, route.Settings{Version: resp.V2, MaxReply: 1 << 26})
	}
	return &Quota{
		Options: Options{Gateway: name, Config: func() *snapshot.Tenant { return &h.config }, Ledger: ledger.New(h.config.ID, line, log), Evicted: func(int64) {}},
		meter:   meter{line: line, log: log},
		rounds:  chore.New(func() time.Duration { return chore.Never }),
	}
}

// write runs the round that follows a write to some keys, in which a reading is due.
func write(q *Quota, suspects ...string) {
	q.mu.Lock()
	q.chargeLocked(1, suspects)
	q.stale = time.Now()
	q.mu.Unlock()
	q.round()
}

// wantFound fails unless the first shared reading that reaches the node has the big key.
func (h *haystack) wantFound(q *Quota) {
	h.t.Helper()
	devtest.Eventually(h.t, func() error {
		if write(q); !q.pace.published || q.reading.SteadyMS == 0 {
			return fmt.Errorf("the reading is %+v", q.reading)
		}
		return nil
	})
	if q.reading.Bytes < hiddenBytes {
		h.t.Errorf("use is %d, without the big key", q.reading.Bytes)
	}
}

func TestASuspectOutlivesAReadingThatItsNodeMissed(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	q := h.gateway("first")
	devtest.Check(t, h.node.Pause())
	write(q, "big")
	write(q)
	devtest.Check(t, h.node.Resume())
	h.wantFound(q)
}

func TestASuspectPassesToTheNextMeterIfItsNodeWasLeftOut(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	first := h.gateway("first")
	first.meter.silent = map[Node]*knock{primaries(h.keys)[0]: {failure: route.Relocating()}}
	devtest.Eventually(t, func() error {
		if write(first, "big"); !first.pace.published {
			return fmt.Errorf("the reading %+v is not published", first.reading)
		}
		return nil
	})
	h.wantFound(h.gateway("second"))
}

func TestAGatewayKeepsTryingALedgerThatHasNotHeardOfItsWrites(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	writer, idle := h.gateway("writer"), h.gateway("idle")
	idle.pace.idle = activeRound
	h.do("SET", h.config.ID.LedgerPrefix()+"holders", "the wrong type fails every request")
	write(writer, "big")
	time.Sleep(activeRound / 2)
	var writerWaits, idleWaits time.Duration
	for range 8 {
		writerWaits, idleWaits = writer.round(), idle.round()
	}
	if writerWaits > 10*time.Second || idleWaits != longestIdle {
		t.Errorf("the gateway that wrote waits %v, and the other %v", writerWaits, idleWaits)
	}
}
