package tracking

import (
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// A neighbour can cause checks, so no quota pays for them. These bound them instead, by their digestTime.
const (
	// A round is about roundTime of checks, and the next begins after roundShare times its length.
	roundTime  = time.Millisecond
	roundShare = 4
	// Checks that are waiting, or that found no change, may take one part in allowanceShare of the
	// time, and allowance at once. Past that they wait their turn. If one would wait longer than
	// maxDelay, every key is invalidated instead, which says nothing of any one.
	allowance      = 250 * time.Millisecond
	allowanceShare = 20
	maxDelay       = time.Second
	// A key that keeps being found unchanged rests before its next check, twice as long each time.
	firstRest = time.Millisecond
	lastRest  = 250 * time.Millisecond
	// minCheckWeight is the least weight that a check reads.
	minCheckWeight = 16 << 10
)

// Check is the route.Observer of a call that only finds out whether a key has changed.
type Check struct {
	table  *Table
	entry  *entry
	weight int
	began  uint64 // by the table's clock
	arming bool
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

// weight returns the most that a reader has found the key to weigh, and whether any has found out.
func (e *entry) weight() (weight int, known bool) {
	for _, r := range e.readers {
		weight, known = max(weight, r.saw.weight), known || r.saw.known
	}
	return weight, known
}

// hintLocked has a key checked that may have changed.
func (t *Table) hintLocked(e *entry) {
	e.hinted = t.tickLocked()
	t.dropLocked(e, func(*reader) bool { return false })
	weight, known := e.weight()
	if e.waiting || !known {
		return
	}
	now := time.Now()
	if t.repaid.Before(now) {
		t.repaid = now
	}
	repaid := t.repaid.Add(digestTime(weight) * allowanceShare)
	delay := repaid.Sub(now) - allowance*allowanceShare
	if delay > maxDelay {
		t.invalidateAllLocked()
		return
	}
	t.repaid, e.waiting = repaid, true
	if now.Sub(e.rested) > 2*lastRest {
		e.rest = 0
	}
	if wait := max(delay, e.rested.Add(e.rest).Sub(now)); wait > 0 {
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

// checkRound sends the next checks that are due.
func (t *Table) checkRound() time.Duration {
	var checks []Check
	var took time.Duration
	t.mu.Lock()
	for t.due.Len() > 0 && took < roundTime {
		e := t.due.Pop()
		t.refreshLocked(e)
		e.waiting = false
		if weight, known := e.weight(); known {
			checks, took = append(checks, Check{t, e, weight, t.tickLocked(), e.arming}), took+digestTime(weight)
			e.arming = false
		} else {
			t.refundLocked(0)
		}
	}
	wait := took * roundShare
	if t.nextRound = time.Now().Add(wait); t.due.Len() == 0 {
		wait = periodic.Never
	}
	t.mu.Unlock()
	if checks != nil {
		t.send(checks)
	}
	return wait
}

func (t *Table) refundLocked(weight int) {
	t.repaid = t.repaid.Add(-digestTime(weight) * allowanceShare)
}

// Probe does not read a key that has grown much, since that has changed. The weight of one
// that has not can still vary, by how it is sampled and allocated.
func (c *Check) Probe() []byte {
	return digestCommand([]string{c.entry.key}, max(2*c.weight, minCheckWeight))
}

// Observed invalidates the key unless it is sure to be unchanged.
func (c *Check) Observed(_, after []byte) {
	t, e, now := c.table, c.entry, parseStates(after, 1)[0]
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refreshLocked(e)
	had := len(e.readers)
	t.compareLocked(e, now, c.began)
	if len(e.readers) < had || had == 0 || c.arming { // The read that cached the key has paid for this check.
		t.refundLocked(c.weight)
	} else {
		e.rested, e.rest = time.Now(), min(max(2*e.rest, firstRest), lastRest)
	}
}
