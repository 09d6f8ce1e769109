package lending

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/leasehold/internal/engine"
)

// gate keeps one gateway's writes within the free memory of a node. Each poll of the node allows only a part of
// that memory, since other gateways write too. The next poll is due when half of the allowance is used.
type gate struct {
	// These never change. pollNow asks for a poll. onlyThis lists just this node, which spares a Reservation an
	// allocation.
	pollNow  func()
	onlyThis []*Node

	// admitted and completed are running totals of the bytes of admitted and of answered writes. Writes are
	// admitted while admitted stays within limit, and a poll is due when it passes pollAt.
	admitted, completed, limit, pollAt atomic.Int64
	// promised is the bytes that running scripts may store beyond their reservations. If admitted plus promised
	// reached scriptLimit, this gateway would have used its share of all that is left below maxmemory. scriptLimit
	// is 0 before the first poll.
	scriptLimit, promised atomic.Int64
	// claim is the bytes that this gateway asks other gateways to leave room for. See postings.
	claim atomic.Int64

	waitersMu sync.Mutex
	waiters   []*waiter
}

type waiter struct {
	bytes    int64
	admitted chan struct{}
}

func (g *gate) tryReserve(bytes int64) bool {
	for before := g.admitted.Load(); before+bytes <= g.limit.Load(); before = g.admitted.Load() {
		if g.admitted.CompareAndSwap(before, before+bytes) {
			g.pollIfDue(before, bytes)
			return true
		}
	}
	return false
}

func (g *gate) pollIfDue(before, bytes int64) {
	if at := g.pollAt.Load(); before <= at && before+bytes > at {
		g.pollNow()
	}
}

// reserve waits until the node has room for a write, and returns false if ctx ends first.
func (g *gate) reserve(ctx context.Context, bytes int64) bool {
	if g.tryReserve(bytes) {
		return true
	}
	w := &waiter{bytes, make(chan struct{})}
	g.waitersMu.Lock()
	g.waiters = append(g.waiters, w)
	if len(g.waiters) == 1 {
		g.pollNow()
	}
	g.waitersMu.Unlock()
	select {
	case <-w.admitted:
		return true
	case <-ctx.Done():
	}
	g.waitersMu.Lock()
	defer g.waitersMu.Unlock()
	at := slices.Index(g.waiters, w)
	if at >= 0 {
		g.waiters = slices.Delete(g.waiters, at, at+1)
	}
	return at < 0
}

func (g *gate) largestWaiting() (bytes int64) {
	g.waitersMu.Lock()
	defer g.waitersMu.Unlock()
	for _, w := range g.waiters {
		bytes = max(bytes, w.bytes)
	}
	return bytes
}

// admit sets the allowance after a poll, admits the waiting writes that fit, and reports whether any still waits.
// completed is g.completed from when the poll began, and memory.Used includes other gateways' claims. Writes are
// held back only if hold is true, which says that a borrower will make room.
func (g *gate) admit(memory engine.Memory, completed int64, posted postings, hold bool) (waiting bool) {
	gateways := max(posted.gateways, 1)
	room := memory.WriteLimit() - memory.Used - (g.admitted.Load() - completed)
	allowance := max(room/max(2*gateways, 4), 0)
	g.scriptLimit.Store(max(completed+(memory.Percent(98)-memory.Used)/gateways, 1))
	if !hold {
		g.open(max(allowance, memory.Percent(1)/gateways))
		return false
	}
	g.waitersMu.Lock()
	defer g.waitersMu.Unlock()
	// A write that is larger than the allowance goes alone, once other gateways have been told to leave room for it.
	if len(g.waiters) > 0 && g.waiters[0].bytes <= min(room, posted.ownClaim) {
		allowance = max(allowance, g.waiters[0].bytes)
	}
	// Small writes pass one that does not fit, or one tenant's large write would keep all others waiting.
	var blocked int64
	g.waiters = slices.DeleteFunc(g.waiters, func(w *waiter) bool {
		if w.bytes > allowance {
			blocked = max(blocked, w.bytes)
			return false
		}
		allowance -= w.bytes
		g.admitted.Add(w.bytes)
		close(w.admitted)
		return true
	})
	// A claim that is small for the node is not worth posting, unless a write waits for it.
	claim := g.admitted.Load() - completed + blocked
	if blocked == 0 && claim < memory.Percent(1)/gateways {
		claim = 0
	}
	g.claim.Store(claim)
	g.allowLocked(allowance)
	return len(g.waiters) > 0
}

// open admits every waiting write, and allows allowance bytes more.
func (g *gate) open(allowance int64) {
	g.waitersMu.Lock()
	defer g.waitersMu.Unlock()
	for _, w := range g.waiters {
		g.admitted.Add(w.bytes)
		close(w.admitted)
	}
	g.waiters = nil
	g.claim.Store(0)
	g.allowLocked(allowance)
}

func (g *gate) allowLocked(bytes int64) {
	admitted := g.admitted.Load()
	g.limit.Store(admitted + bytes)
	g.pollAt.Store(admitted + bytes/2)
}

// Grew counts bytes that a write has added beyond its reservation.
func (g *gate) Grew(bytes int64) {
	g.pollIfDue(g.admitted.Add(bytes)-bytes, bytes)
	g.completed.Add(bytes)
}
