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
	// doubtfulPart divides a reading that may well be of others' work.
	doubtfulPart = 8
	// longestSurprise bounds what is charged for work that should have been quick. Anything
	// longer is more likely a pause of the node's machine.
	longestSurprise = 500 * time.Millisecond
	// stallTime is the time from which work is recorded as having stalled its node.
	stallTime = 1500 * time.Millisecond
)

// Ticket is a request that has been admitted. It is the backend.Timer of the request's calls,
// and keeps its place on the node until all that hold it have let go.
type Ticket struct {
	// Fixed once it is admitted.
	account *Account
	gate    *gate
	items   []item
	only    [1]item
	forecast
	paid                int
	shared, awaitedBans bool
	observer            TimeObserver

	holds atomic.Int32

	// Account.mu guards the rest.
	place place
	// reserved is its part of the turn's credit.
	reserved time.Duration
	// took adds up the readings, and measured says that one was more than a guess.
	took     time.Duration
	measured bool
	// predictions counts those that it has waited for, and blamed says that its node fell silent under it.
	predictions int
	blamed      bool
}

// HeldBack reports whether the request was admitted as slow work, or had to wait for bans.
func (t *Ticket) HeldBack() bool { return t.class == slow || t.awaitedBans }

// Hold keeps the ticket from ending until one more Release.
func (t *Ticket) Hold() { t.holds.Add(1) }

// attributable returns the part of a reading that is the work's own.
func attributable(r backend.Reading, mayBeSlow bool) time.Duration {
	switch {
	case r.Exact || r.Took < slowTime:
		return r.Took
	case !mayBeSlow:
		return r.Took / doubtfulPart
	}
	return max(r.Took-time.Duration(r.Bytes)*arrivalPerByte, r.Took/doubtfulPart)
}

// Blocked gives up the ticket's place, since the node has nothing more to do for it until another write.
func (t *Ticket) Blocked() {
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	t.leaveLocked()
}

// Ran counts the time of one attempt. Where that is unknown, it counts what was expected.
func (t *Ticket) Ran(r backend.Reading) {
	a := t.account
	a.mu.Lock()
	took := t.expected
	if r.Measured {
		mayBeSlow := t.class != quick || r.Took >= slowTime && slices.ContainsFunc(t.items, func(it item) bool { return a.history.kindOf(&it).lastSlow })
		took, t.measured = attributable(r, mayBeSlow), true
	}
	t.took += took
	a.noteLocked(r.Node, took)
	blamed := t.blamed
	a.mu.Unlock()

	switch {
	case !r.Measured:
	case blamed && took < risky(a.Limit()):
		t.clear()
	case !blamed && took >= stallTime:
		longest := slices.MaxFunc(t.items, func(a, b item) int { return cmp.Compare(max(a.expected, a.likely), max(b.expected, b.likely)) })
		stall := longest.stall(r.Node)
		stall.Over = true
		a.Stalled(stall)
	}
}

// Release lets go of the ticket. The last to do so has it charged.
func (t *Ticket) Release() {
	if t.holds.Add(-1) > 0 {
		return
	}
	a, now := t.account, time.Now()
	a.mu.Lock()
	took := t.took
	if t.class == quick {
		took = min(took, max(longestSurprise, 2*a.Limit()))
	}
	total := took + t.besides
	ops := max(int(total/PerOperation)-t.paid, 0)
	gradual := total >= slowTime || t.class == slow
	if t.measured {
		t.learnLocked(took, now)
	}
	for i := range t.items {
		if it := &t.items[i]; it.trusted {
			delete(a.history.trusted, it.like)
		}
	}
	// The quota hears first, so that the next in the queue finds the debt.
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

// learnLocked divides the time among the ticket's items: first what each was expected
// to take, and then the rest evenly among those whose arguments allow for it, or else all.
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
		if h.ran(it, took, now); it.Script && took >= slowTime {
			h.grew(it, now)
		}
	}
}

// Tickets are a transaction's or a split command's, for each node that may take long over its part.
type Tickets map[backend.Node]*Ticket

// Release releases each.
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
