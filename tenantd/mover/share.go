package mover

import (
	"context"
	"sync"
	"time"

	"example.com/leasehold/internal/engine/pace"
)

// share holds a leg's bulk work to a quarter of each node's time. That is scanning,
// comparing, and copying large keys, whose cost the limits on keys and bytes tell badly.
// Changes to small keys are left out, since the tenant's own quota bounds them and the
// follower must keep up. It is safe for concurrent use.
type share struct {
	mu sync.Mutex
	// rested is when each node, by address, has made up for the work so far.
	rested map[string]time.Time
	// last is the latest of those times.
	last time.Time
}

// charge notes work that a node has just ended.
func (s *share) charge(addr string, spent time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Work that ran during an earlier rest prolongs it by its own length too.
	rested := s.rested[addr].Add(spent)
	if now := time.Now(); rested.Before(now) {
		rested = now
	}
	rested = rested.Add(pace.RestFactor * spent)
	s.rested[addr] = rested
	if rested.After(s.last) {
		s.last = rested
	}
}

// delay returns how long the next step should wait.
func (s *share) delay() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.last)
}

// forgive drops the rests that are due.
func (s *share) forgive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.rested)
	s.last = time.Time{}
}

type shareKey struct{}

// asBulk returns a context in which calls to nodes are charged to one share, and a
// pacer waits for it.
func asBulk(ctx context.Context) context.Context {
	return context.WithValue(ctx, shareKey{}, &share{rested: map[string]time.Time{}})
}

// shareOf returns nil outside bulk work.
func shareOf(ctx context.Context) *share {
	s, _ := ctx.Value(shareKey{}).(*share)
	return s
}
