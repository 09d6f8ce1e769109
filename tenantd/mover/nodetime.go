package mover

import (
	"context"
	"sync"
	"time"

	"example.com/leasehold/internal/engine/pace"
)

// nodeTimeBudget holds a syncer's bulk work to a quarter of each node's time. That is scanning,
// comparing, and copying large keys, whose cost the limits on keys and bytes tell badly.
// Changes to small keys are left out, since the tenant's own quota bounds them and the
// follower must keep up. It is safe for concurrent use.
type nodeTimeBudget struct {
	mu sync.Mutex
	// idleUntil is when each node, by address, has made up for the work so far.
	idleUntil map[string]time.Time
	// latest is the latest of those times.
	latest time.Time
}

// charge notes work that a node has just ended.
func (b *nodeTimeBudget) charge(addr string, spent time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Work that ran during an earlier rest prolongs it by its own length too.
	rested := b.idleUntil[addr].Add(spent)
	if now := time.Now(); rested.Before(now) {
		rested = now
	}
	rested = rested.Add(pace.RestFactor * spent)
	b.idleUntil[addr] = rested
	if rested.After(b.latest) {
		b.latest = rested
	}
}

// delay returns how long the next step should wait.
func (b *nodeTimeBudget) delay() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Until(b.latest)
}

// reset drops the rests that are due.
func (b *nodeTimeBudget) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.idleUntil)
	b.latest = time.Time{}
}

type budgetKey struct{}

// withNodeTimeBudget returns a context in which calls to nodes are charged to one share, and a
// pacer waits for it.
func withNodeTimeBudget(ctx context.Context) context.Context {
	return context.WithValue(ctx, budgetKey{}, &nodeTimeBudget{idleUntil: map[string]time.Time{}})
}

// budgetOf returns nil outside bulk work.
func budgetOf(ctx context.Context) *nodeTimeBudget {
	s, _ := ctx.Value(budgetKey{}).(*nodeTimeBudget)
	return s
}
