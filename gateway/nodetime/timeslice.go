package nodetime

import (
	"context"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
)

const (
	// spacing is how much time must pass for each unit of time that slow work takes on a shared node. It is over 4
	// so that the tenant stays under a quarter of the node, even with its predictions and with the work that ran
	// before it was known to be slow.
	spacing = 4.5
	// savings is the most unused time that a tenant can save up.
	savings = 100 * time.Millisecond
	// minTimeSlice is the least node time that is asked of the ledger, or reported to it.
	minTimeSlice = 5 * time.Millisecond
	// timeSliceTTL is how long the rest of a time slice can be used.
	timeSliceTTL = 100 * time.Millisecond
	// shareRetry spaces out attempts on a ledger that is away.
	shareRetry = 250 * time.Millisecond
)

// timeSlices spaces out a tenant's slow work on one node. The ledger stores the time from which the tenant may
// have the node again, and each slice moves that time forward by spacing times its length. Account.mu guards it.
type timeSlices struct {
	// nextStart is this gateway's own record of that time, which it goes by while the ledger is away.
	nextStart time.Time
	// credit is the node time that the ledger has counted but work has not used. It is negative if work has used
	// more. It can be used until creditExpires.
	credit        time.Duration
	creditExpires time.Time
	// reserved is the credit that work under way is expected to take.
	reserved time.Duration
	// lastBegan is when the last work that used credit began.
	lastBegan time.Time
}

func spaced(d time.Duration) time.Duration { return time.Duration(float64(d) * spacing) }

// unsettled returns the node time that the ledger has yet to count. It is negative for time that should be given
// back.
func (u *timeSlices) unsettled() time.Duration {
	if spare := u.credit - u.reserved; spare.Abs() > minTimeSlice {
		return -spare
	}
	return 0
}

// settle moves a debt of node time from credit to nextStart, and returns the request that has the ledger do the
// same. A debt counts from when its work began.
func (u *timeSlices) settle(node string, debt time.Duration, now time.Time) ledger.TimeSliceRequest {
	request := ledger.TimeSliceRequest{Node: node, Savings: savings, Debt: spaced(debt)}
	if debt > 0 {
		request.DebtAge = now.Sub(u.lastBegan)
	}
	u.nextStart = later(later(u.nextStart, now.Add(-savings-request.DebtAge)).Add(request.Debt), now.Add(-savings))
	u.credit += debt
	return request
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// awaitTimeSliceLocked has the ticket at the head of the slow queue wait until the tenant's earlier slow work is
// paid for, and then until its time slice starts.
func (t *Ticket) awaitTimeSliceLocked(ctx context.Context, r *Request) error {
	a, latest := t.account, t.latest(r)
	hold := func(by Cause, until time.Time) {
		began := time.Now()
		t.gate.heldUntil, t.gate.heldBy = until, by
		t.waitLocked(ctx, r, nil, until)
		r.heldUp(by, time.Since(began))
	}
	// A refusal is delayed until the latest start, or clients would retry at once.
	refuse := func(cause Cause) error {
		t.leaveLocked()
		hold(cause, latest)
		return &Refusal{Cause: cause, Index: -1}
	}
	for now := time.Now(); !t.frees(); now = time.Now() {
		owing := a.Quota.Owing(now)
		if owing == 0 {
			break
		}
		if now.Add(owing).After(latest) || ctx.Err() != nil {
			return refuse(NoQuota)
		}
		hold(NoQuota, now.Add(owing))
	}
	start, err := t.reserveLocked(r, latest)
	if err != nil {
		return err
	}
	if start.IsZero() {
		return refuse(NoTimeSlice)
	}
	if time.Until(start) > 0 {
		hold(NoTimeSlice, start)
	}
	if ctx.Err() != nil {
		t.settleLocked(0)
		return &Refusal{Cause: NoTimeSlice, Index: -1}
	}
	t.gate.slowSent = time.Now()
	return nil
}

// reserveLocked reserves a time slice, and returns when it starts. It returns zero if the slice would start after
// latest.
func (t *Ticket) reserveLocked(r *Request, latest time.Time) (start time.Time, _ error) {
	a, u, now := t.account, &t.gate.timeSlices, time.Now()
	request, length := ledger.TimeSliceRequest{Node: t.gate.node.Addr}, time.Duration(0)
	if spare := u.credit - u.reserved; t.shared && (spare <= t.expected+t.overhead || now.After(u.creditExpires)) {
		request, length = u.settle(request.Node, -spare, now), max(t.expected+t.overhead, minTimeSlice)
	}
	request.Length, request.Patience, request.Commands = spaced(length), max(latest.Sub(now), 0), t.bannableCommands()
	var slice ledger.TimeSlice
	var answered bool
	if length > 0 || request.Commands != nil {
		a.mu.Unlock()
		r.Wait(func() { slice, answered = a.Ledger.RequestTimeSlice(request) })
		a.mu.Lock()
	}
	if slice.Banned > 0 {
		return start, &Refusal{Cause: Banned, Index: -1, Time: slice.Banned}
	}
	start = time.Now()
	if length > 0 {
		// Without the ledger, each gateway keeps to an even part of the share.
		gateways := 1
		if answered {
			u.nextStart = start.Add(slice.Wait)
		} else {
			gateways = a.Quota.Gateways()
			u.nextStart = u.nextStart.Add(request.Debt * time.Duration(gateways-1))
			slice.Granted = !u.nextStart.After(later(latest, start))
		}
		if !slice.Granted {
			return time.Time{}, nil
		}
		start = later(start, u.nextStart)
		u.nextStart, u.credit, u.creditExpires = u.nextStart.Add(request.Length*time.Duration(gateways)), u.credit+length, start.Add(timeSliceTTL)
	}
	if t.shared {
		t.reserved = t.expected + t.overhead
		u.reserved += t.reserved
	}
	return start, nil
}

// settleLocked counts the time that slow work took, or work that proved slow.
func (t *Ticket) settleLocked(took time.Duration) {
	u := &t.gate.timeSlices
	if !t.shared {
		return
	}
	u.credit, u.reserved, t.reserved = u.credit-took, u.reserved-t.reserved, 0
	if took > 0 {
		u.lastBegan = time.Now().Add(-took)
	}
	if u.unsettled() != 0 {
		t.account.sharing.Within(0)
	}
}

// share tells the ledger what other gateways must know.
func (a *Account) share() time.Duration {
	var requests []ledger.TimeSliceRequest
	a.mu.Lock()
	now, next := time.Now(), periodic.Never
	for _, g := range a.gates {
		switch debt := g.timeSlices.unsettled(); {
		case debt == 0:
		case g.slow.weight > 0: // The next request for a time slice is about to settle it.
			next = shareRetry
		default:
			requests = append(requests, g.timeSlices.settle(g.node.Addr, debt, now))
		}
	}
	a.mu.Unlock()
	for _, request := range requests {
		a.Ledger.RequestTimeSlice(request) // If the ledger is away, nextStart has counted the debt.
	}
	if !a.shareBans() {
		return shareRetry
	}
	return next
}
