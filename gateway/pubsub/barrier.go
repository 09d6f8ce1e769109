package pubsub

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// barrierWait is the longest that commands are held. If it is not enough, a
	// node is in trouble, and for barrierRest they are not held at all.
	barrierWait = 500 * time.Millisecond
	barrierRest = 30 * time.Second
)

// Barrier keeps a tenant's commands behind the subscriptions that reached the
// gateway before them. Valkey subscribes as it reads, and applications count on
// that: Celery sends SUBSCRIBE, and then the task on another connection, without
// waiting for the confirmation. Here a subscription takes a round trip.
// It is safe for concurrent use.
type Barrier struct {
	raised atomic.Bool

	mu      sync.Mutex
	pending map[chan struct{}]struct{}
	rests   time.Time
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

// Raised reports whether Wait may wait.
func (b *Barrier) Raised() bool { return b.raised.Load() }

// Wait returns when those who have raised the barrier by now have lowered it,
// or after patience.
func (b *Barrier) Wait(patience time.Duration) {
	var pending []chan struct{}
	b.mu.Lock()
	if time.Now().After(b.rests) {
		for done := range b.pending {
			pending = append(pending, done)
		}
	}
	b.mu.Unlock()
	timeout := time.After(min(patience, barrierWait))
	for _, done := range pending {
		select {
		case <-done:
		case <-timeout:
			b.mu.Lock()
			defer b.mu.Unlock()
			b.rests = time.Now().Add(barrierRest)
			return
		}
	}
}
