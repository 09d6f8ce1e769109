package pubsub

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBarrierWait is the longest that commands are held. A wait that times out means that a node is in trouble, so
	// commands are then not held at all for barrierCooldown.
	maxBarrierWait  = 500 * time.Millisecond
	barrierCooldown = 30 * time.Second
)

// Barrier makes a tenant's commands wait for the subscriptions that reached the gateway before them. Valkey subscribes
// as soon as it reads the command, and applications count on that: Celery sends SUBSCRIBE, and then sends the task on
// another connection without waiting for the confirmation. Through a gateway, a subscription takes a round trip to a
// node. A Barrier is safe for concurrent use.
type Barrier struct {
	raised atomic.Bool

	mu            sync.Mutex
	pending       map[chan struct{}]struct{}
	disabledUntil time.Time
}

// Raise holds commands until lower is called.
func (b *Barrier) Raise() (lower func()) {
	done := make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending == nil {
		b.pending = make(map[chan struct{}]struct{})
	}
	b.pending[done] = struct{}{}
	b.raised.Store(true)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		close(done)
		delete(b.pending, done)
		b.raised.Store(len(b.pending) > 0)
	}
}

// Raised reports whether any subscription is under way. It takes no lock.
func (b *Barrier) Raised() bool { return b.raised.Load() }

// Wait returns when everyone who has raised the barrier so far has lowered it, or after limit.
func (b *Barrier) Wait(limit time.Duration) {
	var pending []chan struct{}
	b.mu.Lock()
	if time.Now().After(b.disabledUntil) {
		for done := range b.pending {
			pending = append(pending, done)
		}
	}
	b.mu.Unlock()
	timeout := time.After(min(limit, maxBarrierWait))
	for _, done := range pending {
		select {
		case <-done:
		case <-timeout:
			b.mu.Lock()
			defer b.mu.Unlock()
			b.disabledUntil = time.Now().Add(barrierCooldown)
			return
		}
	}
}
