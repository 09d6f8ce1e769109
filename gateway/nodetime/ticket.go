package nodetime

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
)

const (
	// arrivalPerByte is about how long a byte takes to reach a node over a slow network.
	arrivalPerByte = 16 * time.Nanosecond
	// inexactDivisor divides a measured time that may well include other clients' work.
	inexactDivisor = 8
	// maxQuickCharge bounds what is charged for work that should have been quick. Anything longer is more likely a
	// pause of the node's machine.
	maxQuickCharge = 500 * time.Millisecond
	// stallTime is the time from which work is recorded as having stalled its node.
	stallTime = 1500 * time.Millisecond
)

// Ticket is a request that has been admitted. It is the backend.Timer of the request's calls, and keeps its place
// in the gate until every hold on it is released.
type Ticket struct {
	// These do not change after admission.
	account *Account
	gate    *gate
	items   []item
	oneItem [1]item
	forecast
	paid                int
	shared, awaitedBans bool
	observer            TimeObserver

	holds atomic.Int32

	// Account.mu guards the rest.
	place place
	// reserved is the ticket's part of timeSlices.reserved.
	reserved time.Duration
	// took is the sum of the times of all attempts. measured is true if one of those was measured, not guessed.
	took     time.Duration
	measured bool
	// predictions is the number that the ticket has waited for. blamed is true if it was blamed for a silent node.
	predictions int
	blamed      bool
}

// HeldBack reports whether the request was admitted as slow work, or had to wait for bans.
func (t *Ticket) HeldBack() bool { return t.class == slow || t.awaitedBans }

// Hold keeps the ticket from ending until one more Release.
func (t *Ticket) Hold() { t.holds.Add(1) }

// attributable returns the part of a measured time that is the work's own. A node serves other clients between two
// reads of a connection, so a time that is not exact may include their work.
func attributable(r backend.Reading, mayBeSlow bool) time.Duration {
	switch {
	case r.Exact || r.Took < slowTime:
		return r.Took
	case !mayBeSlow:
		return r.Took / inexactDivisor
	}
	return max(r.Took-time.Duration(r.Bytes)*arrivalPerByte, r.Took/inexactDivisor)
}

// Blocked gives up the ticket's place when its command has blocked, since the node does no more for it until
// another client writes.
func (t *Ticket) Blocked() {
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	t.leaveLocked()
}

// Ran counts the time of one attempt. If that was not measured, it counts the expected time.
func (t *Ticket) Ran(r backend.Reading) {
	a := t.account
	a.mu.Lock()
	took := t.expected
	if r.Measured {
		mayBeSlow := t.class != quick || r.Took >= slowTime && slices.ContainsFunc(t.items, func(it item) bool { return a.history.nameRecordOf(&it).lastSlow })
		took, t.measured = attributable(r, mayBeSlow), true
	}
	t.took += took
	a.noteLocked(r.Node, took)
	blamed := t.blamed
	a.mu.Unlock()

	switch {
	case !r.Measured:
	case blamed && took < stallRisk(a.Limit()):
		t.liftBans()
	case !blamed && took >= stallTime:
		longest := slices.MaxFunc(t.items, func(a, b item) int { return cmp.Compare(max(a.expected, a.likely), max(b.expected, b.likely)) })
		stall := longest.stall(r.Node)
		stall.Over = true
		a.Stalled(stall)
	}
}

// Release gives up one hold on the ticket. The last one charges the tenant for the time, and frees the ticket's
// place.
func (t *Ticket) Release() {
	if t.holds.Add(-1) > 0 {
		return
	}
	a, now := t.account, time.Now()
	a.mu.Lock()
	took := t.took
	if t.class == quick {
		took = min(took, max(maxQuickCharge, 2*a.Limit()))
	}
	total := took + t.overhead
	ops := max(int(total/PerOperation)-t.paid, 0)
	gradual := total >= slowTime || t.class == slow
	if t.measured {
		t.learnLocked(took, now)
	}
	for i := range t.items {
		if it := &t.items[i]; it.unpredicted {
			delete(a.history.unpredicted, it.id)
		}
	}
	// The quota is charged before the place is freed, so that the next ticket in the queue finds the debt.
	if gradual {
		a.Quota.Owe(ops)
		t.settleLocked(total)
	} else if ops > 0 {
		a.Quota.Spend(ops)
	}
	t.growLocked(now)
	t.leaveLocked()
	t.gate.users--
	a.mu.Unlock()
	a.Charged(t.took, ops)
	if t.observer != nil {
		t.observer.Ended(t.took)
	}
}

// learnLocked records the ticket's time in the history. Each item gets the time that it was expected to take. The
// rest is divided evenly among the items that can be slow, or among all if none can.
func (t *Ticket) learnLocked(total time.Duration, now time.Time) {
	h, open := &t.account.history, 0
	for i := range t.items {
		if t.items[i].Most >= slowTime {
			open++
		}
	}
	for i := range t.items {
		it := &t.items[i]
		took := it.expected
		switch {
		case total < t.expected:
			took = time.Duration(float64(total) * float64(it.expected) / float64(t.expected))
		case it.Most >= slowTime || open == 0:
			took += (total - t.expected) / time.Duration(cmp.Or(open, len(t.items)))
		}
		h.ran(it, took, now)
		if it.Script && took >= slowTime {
			h.grew(it, now)
		}
	}
}

// Tickets has the tickets of a transaction or a split command, one for each node on which its part may be slow.
type Tickets map[backend.Node]*Ticket

// Release releases every ticket.
func (ts Tickets) Release() {
	for _, ticket := range ts {
		ticket.Release()
	}
}

// Timer returns a node's ticket, or nil.
func (ts Tickets) Timer(node backend.Node) backend.Timer {
	if ticket := ts[node]; ticket != nil {
		return ticket
	}
	return nil
}
