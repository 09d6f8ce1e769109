package tracking

import (
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// Another tenant can cause checks, so they are charged to no quota. These constants bound them instead. The time of a
// check is its digestTime.
const (
	// Checks are sent in rounds of about roundTime. Each round is followed by a pause of roundPauseFactor times its
	// length.
	roundTime        = time.Millisecond
	roundPauseFactor = 4
	// Checks that are waiting, or that found no change, use up a budget that works like a token bucket. It holds
	// checkBurst, and refills by 1/checkRefillDivisor of the time that passes. While it is empty, checks are delayed.
	// If one would be delayed for longer than maxCheckDelay, every key is invalidated instead.
	checkBurst         = 250 * time.Millisecond
	checkRefillDivisor = 20
	maxCheckDelay      = time.Second
	// Each check that finds a key unchanged doubles the wait before the key's next check, from minBackoff up to
	// maxBackoff.
	minBackoff = time.Millisecond
	maxBackoff = 250 * time.Millisecond
	// minCheckWeight is the lowest limit on weight that a check gives the digest script.
	minCheckWeight = 16 << 10
)

// Check receives the digest from a call whose only purpose is to find out whether a key has changed. It is a
// route.Observer.
type Check struct {
	table         *Table
	entry         *entry
	weight        int
	began         uint64 // began is the table's clock when the check was sent.
	needsTracking bool
}

// Send starts checks on a router whose Tracking has NoTouch. It does not wait for their replies,
// so a slow node delays only its own keys.
func Send(router *route.Router, checks []Check) {
	router.Task.On(func() {
		for i := range checks {
			key := checks[i].entry.key
			call := &route.Call{Wire: resp.AppendCommand(nil, "EXISTS", key), To: router.Map().TargetOf([]byte(key))}
			call.To.Database = checks[i].entry.database
			router.Track(call, &checks[i])
			router.Send(call)
		}
	})
}

// weight returns the highest weight that any reader saw for the key, and whether any reader has a digest yet.
func (e *entry) weight() (weight int, known bool) {
	for _, r := range e.readers {
		weight, known = max(weight, r.saw.weight), known || r.saw.known
	}
	return weight, known
}

// scheduleCheckLocked schedules a check of a key that may have changed, unless one is already scheduled.
func (t *Table) scheduleCheckLocked(e *entry) {
	e.hintedAt = t.tickLocked()
	t.removeClosedReadersLocked(e)
	weight, known := e.weight()
	if e.checkScheduled || !known {
		return
	}
	now := time.Now()
	if t.budgetFullAt.Before(now) {
		t.budgetFullAt = now
	}
	fullAt := t.budgetFullAt.Add(digestTime(weight) * checkRefillDivisor)
	delay := fullAt.Sub(now) - checkBurst*checkRefillDivisor
	if delay > maxCheckDelay {
		t.invalidateAllLocked()
		return
	}
	t.budgetFullAt, e.checkScheduled = fullAt, true
	if now.Sub(e.unchangedAt) > 2*maxBackoff {
		e.backoff = 0
	}
	if wait := max(delay, e.unchangedAt.Add(e.backoff).Sub(now)); wait > 0 {
		time.AfterFunc(wait, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.queueLocked(e)
		})
	} else {
		t.queueLocked(e)
	}
}

func (t *Table) queueLocked(e *entry) {
	t.due.Push(e)
	t.checking.Within(max(time.Until(t.nextRound), 0))
}

// checkRound sends the next round of the checks that are due, and returns the wait before the round after it.
func (t *Table) checkRound() time.Duration {
	var checks []Check
	var took time.Duration
	t.mu.Lock()
	for t.due.Len() > 0 && took < roundTime {
		e := t.due.Pop()
		t.clearIfOutdatedLocked(e)
		e.checkScheduled = false
		if weight, known := e.weight(); known {
			checks, took = append(checks, Check{t, e, weight, t.tickLocked(), e.needsTracking}), took+digestTime(weight)
			e.needsTracking = false
		} else {
			t.refundLocked(0)
		}
	}
	wait := took * roundPauseFactor
	t.nextRound = time.Now().Add(wait)
	if t.due.Len() == 0 {
		wait = periodic.Never
	}
	t.mu.Unlock()
	if checks != nil {
		t.send(checks)
	}
	return wait
}

// refundLocked gives the time of one check back to the budget.
func (t *Table) refundLocked(weight int) {
	t.budgetFullAt = t.budgetFullAt.Add(-digestTime(weight) * checkRefillDivisor)
}

// Probe returns the digest script, with a limit that skips a key that has grown much, since such a key has changed. The
// limit leaves a margin, because an unchanged key's weight varies with how it is sampled and allocated.
func (c *Check) Probe() []byte {
	return digestCommand([]string{c.entry.key}, max(2*c.weight, minCheckWeight))
}

// Observed invalidates the key unless it is sure to be unchanged.
func (c *Check) Observed(_, after []byte) {
	t, e, now := c.table, c.entry, parseStates(after, 1)[0]
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clearIfOutdatedLocked(e)
	had := len(e.readers)
	t.compareLocked(e, now, c.began)
	if len(e.readers) < had || had == 0 || c.needsTracking { // The read that cached the key has paid for this check.
		t.refundLocked(c.weight)
	} else {
		e.unchangedAt, e.backoff = time.Now(), min(max(2*e.backoff, minBackoff), maxBackoff)
	}
}
