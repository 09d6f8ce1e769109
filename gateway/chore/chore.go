// Package chore runs a tenant's background work when it is due. Between runs a
// chore has no goroutine, so an idle tenant costs a timer and nothing more.
package chore

import (
	"math"
	"sync"
	"time"
)

// Never is the wait of a chore that has nothing to do until it is asked.
const Never time.Duration = math.MaxInt64

// Chore is work of which at most one run is under way. It is safe for concurrent use.
type Chore struct {
	run func() (wait time.Duration)

	mu      sync.Mutex
	ended   sync.Cond
	timer   *time.Timer
	due     time.Time // zero when no run is asked for
	running bool
	closed  bool
}

// New returns a chore that is not yet due. Each run returns the longest wait
// before the next.
func New(run func() (wait time.Duration)) *Chore {
	c := &Chore{run: run}
	c.ended.L = &c.mu
	c.timer = time.AfterFunc(Never, c.fire)
	return c
}

// Within has a run begin after wait at the latest, or else when the present one ends.
func (c *Chore) Within(wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.advanceLocked(wait) && !c.running {
		c.timer.Reset(wait)
	}
}

func (c *Chore) advanceLocked(wait time.Duration) bool {
	if wait == Never || c.closed {
		return false
	}
	due := time.Now().Add(wait)
	if !c.due.IsZero() && !due.Before(c.due) {
		return false
	}
	c.due = due
	return true
}

func (c *Chore) fire() {
	c.mu.Lock()
	if c.running || c.closed || c.due.IsZero() {
		c.mu.Unlock()
		return
	}
	c.running, c.due = true, time.Time{}
	c.mu.Unlock()

	wait := c.run()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = false
	if c.advanceLocked(wait); !c.due.IsZero() && !c.closed {
		c.timer.Reset(time.Until(c.due))
	}
	c.ended.Broadcast()
}

// Close waits for the present run, and allows no more.
func (c *Chore) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.timer.Stop()
	for c.running {
		c.ended.Wait()
	}
}
