package mover

import (
	"context"
	"sync"
	"time"

	"example.com/leasehold/internal/engine/pace"
)

// nodeTimeBudget holds a syncer's bulk work to the share of each node's time that package pace allows. Bulk
// work is scanning, comparing and copying large keys, whose cost the limits on keys and bytes reflect badly.
// Changes to small keys do not count: the tenant's own quota bounds them, and the follower must keep up. It
// is safe for concurrent use.
type nodeTimeBudget struct {
	mu sync.Mutex
	// idleUntil has, by address, until when each node must be left alone to make up for the work so far.
	idleUntil map[string]time.Time
	// latest is the latest of those times.
	latest time.Time
}

// charge records that a node has just spent so much time on bulk work.
func (b *nodeTimeBudget) charge(addr string, spent time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Work that ran while the node should have been idle extends that time by its own length too.
	until := b.idleUntil[addr].Add(spent)
	if now := time.Now(); until.Before(now) {
		until = now
	}
	until = until.Add(pace.RestFactor * spent)
	b.idleUntil[addr] = until
	if until.After(b.latest) {
		b.latest = until
	}
}

// delay returns how long bulk work should wait before its next call.
func (b *nodeTimeBudget) delay() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Until(b.latest)
}

// reset forgets the work so far.
func (b *nodeTimeBudget) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.idleUntil)
	b.latest = time.Time{}
}

type budgetKey struct{}

// withNodeTimeBudget returns a context for bulk work. Calls to nodes under it are charged to one new budget,
// and pacer.wait waits for that budget.
func withNodeTimeBudget(ctx context.Context) context.Context {
	return context.WithValue(ctx, budgetKey{}, &nodeTimeBudget{idleUntil: map[string]time.Time{}})
}

// budgetOf returns nil outside bulk work.
func budgetOf(ctx context.Context) *nodeTimeBudget {
	s, _ := ctx.Value(budgetKey{}).(*nodeTimeBudget)
	return s
}
