package lending

import (
	"context"
	"testing"
	"testing/synctest"

	"example.com/leasehold/internal/engine"
)

// A node of 1,000 bytes takes writes up to 930.
func using(bytes int64) engine.Memory { return engine.Memory{Used: bytes, Max: 1000} }

// waitFor starts a write that waits at a gate, and returns whether it has been let in so far.
func waitFor(ctx context.Context, g *gate, bytes int64) (admitted func() bool) {
	done := make(chan bool, 1)
	go func() { done <- g.reserve(ctx, bytes) }()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		return len(done) > 0 && <-done
	}
}

func TestWritesBetweenTwoPollsTakeAQuarterOfTheRoom(t *testing.T) {
	polls := 0
	g := &gate{pollNow: func() { polls++ }}
	g.admit(using(850), 0, postings{}, true)
	var written int64
	for g.tryReserve(1) {
		written++
	}
	if written != 20 || polls != 1 {
		t.Errorf("%d bytes were let in, and %d polls asked for", written, polls)
	}
	// None of them has been answered, so the next poll may not have seen them.
	if g.admit(using(850), 0, postings{}, true); g.tryReserve(16) || !g.tryReserve(15) {
		t.Error("the writes that are under way were not taken off the room")
	}
}

func TestAWriteWaitsForRoomOnlyWhileMemoryIsLent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gate{pollNow: func() {}}
		admitted := waitFor(t.Context(), g, 5)
		if g.admit(using(940), 0, postings{}, true); admitted() {
			t.Error("it was let into a full node")
		}
		if g.admit(using(940), 0, postings{}, false); !admitted() {
			t.Error("it waits, although nobody will make room")
		}
	})
}

func TestALargeWriteAsksForMoreRoomAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gate{pollNow: func() {}}
		large, small := waitFor(t.Context(), g, 200), waitFor(t.Context(), g, 5)
		if g.admit(using(850), 0, postings{}, true); large() || !small() || g.claim.Load() < 200 {
			t.Errorf("the gateway asks for %d bytes", g.claim.Load())
		}
		if g.admit(using(700), 5, postings{}, true); large() {
			t.Error("it went before other gateways knew of it")
		}
		if g.admit(using(700), 5, postings{ownClaim: 200}, true); !large() || g.claim.Load() != 200 {
			t.Errorf("it still waits, or its claim is %d while it is under way", g.claim.Load())
		}
	})
}
