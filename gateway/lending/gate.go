package lending

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/leasehold/internal/engine"
)

// gate holds one gateway's writes to the free memory of a node. Each look at the node allows a quarter of that,
// since other gateways write too, and the next look is taken when half of the allowance has gone.
type gate struct {
	// Fixed. refresh brings on a look, and alone is the Reservation's list for a write to this node only.
	refresh func()
	alone   []*Node

	// admitted and landed count the bytes of all writes so far. admitted may reach limit, and a look is due at refreshAt.
	admitted, landed, limit, refreshAt atomic.Int64
	// free is the room up to maxmemory, as of the last look.
	free atomic.Int64
	// needed is Bid.Needed.
	needed atomic.Int64

	waiting sync.Mutex
	waiters []*waiter
}

type waiter struct {
	bytes    int64
	admitted chan struct{}
}

func (g *gate) tryReserve(bytes int64) bool {
	if g.add(bytes) > g.limit.Load() {
		g.admitted.Add(-bytes)
		return false
	}
	return true
}

// add counts a write, and returns the new total.
func (g *gate) add(bytes int64) int64 {
	total := g.admitted.Add(bytes)
	if at := g.refreshAt.Load(); total > at && total-bytes <= at {
		g.refresh()
	}
	return total
}

// reserve waits its turn, and returns false if ctx ends first.
func (g *gate) reserve(ctx context.Context, bytes int64) bool {
	if g.tryReserve(bytes) {
		return true
	}
	w := &waiter{bytes, make(chan struct{})}
	g.waiting.Lock()
	if g.waiters = append(g.waiters, w); len(g.waiters) == 1 {
		g.refresh()
	}
	g.waiting.Unlock()
	select {
	case <-w.admitted:
		return true
	case <-ctx.Done():
	}
	g.waiting.Lock()
	defer g.waiting.Unlock()
	at := slices.Index(g.waiters, w)
	if at >= 0 {
		g.waiters = slices.Delete(g.waiters, at, at+1)
	}
	return at < 0
}

// admit follows a look, before which landed bytes had been answered. It reports whether writes are left waiting.
// None waits unless memory is lent, since nobody would make room.
func (g *gate) admit(memory engine.Memory, landed int64, lent bool) (waiting bool) {
	unseen := g.admitted.Load() - landed
	room := memory.WriteLimit() - memory.Used - unseen
	g.free.Store(max(memory.Max-memory.Used, 1))
	if !lent {
		g.open(max(room/4, memory.Percent(1)))
		return false
	}
	g.waiting.Lock()
	defer g.waiting.Unlock()
	allowance := max(room/4, 0)
	if len(g.waiters) > 0 && g.waiters[0].bytes <= room { // A large write goes alone.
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
	var needed int64
	if blocked > max(room, 0) {
		needed = blocked + unseen
	}
	g.needed.Store(needed)
	g.allowLocked(allowance)
	return len(g.waiters) > 0
}

// open admits every write that waits, and so many bytes more.
func (g *gate) open(allowance int64) {
	g.waiting.Lock()
	defer g.waiting.Unlock()
	for _, w := range g.waiters {
		g.admitted.Add(w.bytes)
		close(w.admitted)
	}
	g.waiters = nil
	g.needed.Store(0)
	g.allowLocked(allowance)
}

func (g *gate) allowLocked(bytes int64) {
	admitted := g.admitted.Load()
	g.limit.Store(admitted + bytes)
	g.refreshAt.Store(admitted + bytes/2)
}

// Grew says that a write has added more than it reserved.
func (g *gate) Grew(bytes int64) {
	g.add(bytes)
	g.landed.Add(bytes)
}

// Free returns about how much could be written before the node reached maxmemory.
func (g *gate) Free() (bytes int64, known bool) {
	free := g.free.Load()
	return free, free > 0
}

// Reservation is room for one write on the nodes that lend. Its zero value holds nothing.
type Reservation struct {
	nodes []*Node
	// bytes are reserved on each.
	bytes int64
}

// Include adds a node, or with nil does nothing, before the room is reserved.
func (r *Reservation) Include(n *Node) {
	switch {
	case n == nil || slices.Contains(r.nodes, n):
	case r.nodes == nil:
		r.nodes = n.alone
	default:
		r.nodes = append(slices.Clip(r.nodes), n)
	}
}

// TryReserve takes room for a write on all of the nodes, if that needs no wait.
func (r *Reservation) TryReserve(bytes int64) bool {
	return r.nodes == nil || r.reserve(bytes, (*Node).tryReserve)
}

// Reserve takes room for a write on all of the nodes, unless ctx ends first.
func (r *Reservation) Reserve(ctx context.Context, bytes int64) bool {
	return r.reserve(bytes, func(n *Node, bytes int64) bool { return n.reserve(ctx, bytes) })
}

func (r *Reservation) reserve(bytes int64, take func(*Node, int64) bool) bool {
	for i, n := range r.nodes {
		if !take(n, bytes) {
			Reservation{r.nodes[:i], bytes}.Release()
			return false
		}
	}
	r.bytes = bytes
	return true
}

// Release says that the write has been answered, or will not be sent.
func (r Reservation) Release() {
	for _, n := range r.nodes {
		n.landed.Add(r.bytes)
	}
}
