package nodetime

import (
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
	// longestSurprise bounds what counts of work that should have been quick. Anything
	// longer is more likely a pause of the node's machine.
	longestSurprise = 500 * time.Millisecond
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
	paid   int
	shared bool

	holds atomic.Int32

	// Account.mu guards the rest.
	place place
	// reserved is its part of the turn's credit.
	reserved time.Duration
	// took adds up the readings, and measured says that one was more than a guess.
	took     time.Duration
	measured bool
}

// Slow reports whether the request was admitted as slow work.
func (t *Ticket) Slow() bool { return t.class == slow }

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

// Ran counts the time of one attempt. Where that is unknown, it counts what was expected.
func (t *Ticket) Ran(r backend.Reading) {
	a := t.account
	a.mu.Lock()
	defer a.mu.Unlock()
	took := t.expected
	if r.Measured {
		mayBeSlow := t.class != quick || r.Took >= slowTime && slices.ContainsFunc(t.items, func(it item) bool { return a.history.kindOf(&it).lastSlow })
		if took, t.measured = attributable(r, mayBeSlow), true; t.class == quick {
			took = min(took, max(longestSurprise, 2*a.Limit()))
		}
	}
	t.took += took
	a.noteLocked(r.Node, took)
}

// Silenced bans the work, and has it recorded, unless there was reason to think it quick.
// A node can fall silent for other reasons, and all that is under way is then innocent.
func (t *Ticket) Silenced(node backend.Node) {
	a := t.account
	for i := range t.items {
		switch it := &t.items[i]; {
		case !it.suspect:
		case it.Script:
			a.Stalled(Stall{Node: node, ID: it.Name})
		default:
			if !it.Frees {
				a.mu.Lock()
				a.bans.add(it.like, time.Now())
				a.mu.Unlock()
				a.sharing.Within(0)
			}
			a.Stalled(Stall{Node: node, ID: commandID(it.like), Command: it.Name})
		}
	}
}

// Release lets go of the ticket. The last to do so has it charged.
func (t *Ticket) Release() {
	if t.holds.Add(-1) > 0 {
		return
	}
	a, now := t.account, time.Now()
	a.mu.Lock()
	total := t.took + t.besides
	ops := max(int(total/PerOperation)-t.paid, 0)
	gradual := total >= slowTime || t.class == slow
	if t.measured {
		t.learnLocked(now)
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
}

// learnLocked divides the time among the ticket's items: first what each was expected
// to take, and then the rest evenly among those that could have taken it.
func (t *Ticket) learnLocked(now time.Time) {
	h := &t.account.history
	open := 0
	for i := range t.items {
		if t.items[i].Most >= slowTime {
			open++
		}
	}
	for i := range t.items {
		it := &t.items[i]
		if it.Most < slowTime && !it.Continued {
			continue
		}
		took := it.expected + (t.took-t.expected)/time.Duration(max(open, 1))
		if t.took < t.expected {
			took = time.Duration(float64(t.took) * float64(it.expected) / float64(t.expected))
		}
		if h.ran(it, took, now); it.Script && took >= slowTime {
			h.sizes.grew(it.groups, now)
		}
	}
}
