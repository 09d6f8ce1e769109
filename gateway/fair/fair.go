// Package fair shares a saturated gateway or cluster between tenants.
//
// Left alone, a tenant's part follows the number of commands that it keeps under
// way, so one with many connections crowds out one with few. An Arbiter looks for
// a tenant that is stuck in a queue beside others who get much more, and has
// those others wait their turn. A queue does not show who causes it, so that is
// an experiment: it goes on only while the tenant gains by it, and ends after a
// while in any case, to see whether it is still needed.
package fair

import (
	"sync"
	"sync/atomic"
	"time"
)

// Turn is a tenant's place in the arbiter's care. It is safe for concurrent use.
type Turn struct {
	held atomic.Bool

	mu sync.Mutex
	// perSecond is the commands that the tenant may send while it is held.
	perSecond float64
	next      time.Time

	// The arbiter's own.
	contest *contest
	// stuck counts the consecutive ticks in which the tenant was crowded out, and
	// proven is the last tick in which holding others helped it.
	stuck, proven int
	stuckWork     float64 // over those ticks
	provenLevel   float64 // what the others were held to
	// After an experiment that did not help, the next waits until tick retry.
	retry, failures int
}

// Held reports whether the tenant must Wait.
func (t *Turn) Held() bool { return t.held.Load() }

// Wait pays for commands that were sent, and returns how long their sender must
// wait before it sends more, which is at most limit.
func (t *Turn) Wait(now time.Time, commands int, limit time.Duration) time.Duration {
	// slack lets senders make up for waking late.
	const slack = 2 * time.Millisecond
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.perSecond == 0 {
		return 0
	}
	wait := max(t.next.Sub(now), -slack)
	if wait > limit {
		return limit
	}
	t.next = now.Add(wait + time.Duration(float64(commands)/t.perSecond*float64(time.Second)))
	return max(wait, 0)
}

// hold sets the rate, or with 0 lifts it.
func (t *Turn) hold(perSecond float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.perSecond = perSecond; perSecond == 0 {
		t.next = time.Time{}
	}
	t.held.Store(perSecond > 0)
}
