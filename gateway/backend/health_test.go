package backend

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/internal/engine"
)

// silentNode returns a cluster that probes one of its nodes, and gets no answer.
func silentNode(t *testing.T, addr string) *Cluster {
	c := &Cluster{log: slog.New(slog.DiscardHandler)}
	c.healths.Store(&map[string]*health{})
	c.topology.Store(NewTopology([]engine.Node{{Addr: addr}}))
	h := c.health(addr)
	h.doubted.Store(true)
	h.probing = true
	go h.probe(t.Context(), func(deadline time.Time) {
		select {
		case <-time.After(time.Until(deadline)):
		case <-t.Context().Done():
			h.doubted.Store(false)
		}
	})
	return c
}

func TestTheBreakerOpensAfterOneProbeAndClosesWithAnyReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := silentNode(t, "node")
		time.Sleep(probeTimeout - time.Millisecond)
		if c.Down("node") {
			t.Fatal("the breaker is open before the probe has timed out")
		}
		time.Sleep(2 * time.Millisecond)
		if !c.Down("node") {
			t.Fatal("the breaker is closed after the probe has timed out")
		}
		c.health("node").heard()
		if c.Refuses("node") || !c.Recovered("node").Equal(time.Now()) {
			t.Errorf("after a reply the node is refused, or recovered at %v", c.Recovered("node"))
		}
	})
}

// Reads that go around a replica count as asking for it, or they would all meet it again.
func TestASilentNodeIsForgottenOnlyOnceNobodyAsksForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := silentNode(t, "node")
		time.Sleep(2 * probeTimeout)
		for range 10 * forgetAfter / time.Second {
			if !c.Refuses("node") {
				t.Fatal("the breaker closed while the node was asked for")
			}
			time.Sleep(time.Second)
		}
		if trips := c.health("node").counts.Trips.Load(); trips != 1 {
			t.Errorf("the breaker opened %d times", trips)
		}
		time.Sleep(forgetAfter + 3*probeTimeout)
		if c.Down("node") {
			t.Error("a node that nobody asks for is still probed")
		}
	})
}
