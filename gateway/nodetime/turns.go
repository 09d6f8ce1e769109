package nodetime

import (
	"context"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
)

const (
	// spacing is how much time must pass for each unit that slow work takes of a shared
	// node. It is over 4 so that the tenant stays under a quarter with its
	// predictions, and with what ran before it was known to be slow.
	spacing = 4.5
	// savings is how much of the time that has passed unused still counts.
	savings = 100 * time.Millisecond
	// leastTurn is the least node time that is asked of the ledger, or reported to it.
	leastTurn = 5 * time.Millisecond
	// turnLife is how long the rest of a turn can be used.
	turnLife = 100 * time.Millisecond
	// shareRetry spaces out attempts on a ledger that is away.
	shareRetry = 250 * time.Millisecond
)

// turns spaces out a tenant's slow work on one node. The ledger keeps the time from
// which the tenant may have the node again, and a turn moves that on by spacing times
// its length. Account.mu guards it.
type turns struct {
	// free is this gateway's own account of that time, which stands while the ledger is away.
	free time.Time
	// credit is the node time that the ledger has counted and work has not taken, or below
	// 0 the reverse. It can be used until lapses.
	credit time.Duration
	lapses time.Time
	// reserved is the credit that work under way is expected to take.
	reserved time.Duration
	// spent is when the last work that took credit began.
	spent time.Time
}

func spaced(d time.Duration) time.Duration { return time.Duration(float64(d) * spacing) }

// unsettled returns the node time that the ledger should be told of, or given back.
func (u *turns) unsettled() time.Duration {
	if spare := u.credit - u.reserved; spare.Abs() > leastTurn {
		return -spare
	}
	return 0
}

// settle moves a debt of node time from credit to free, and returns the request that
// has the ledger do likewise. A debt counts from when its work began.
func (u *turns) settle(node string, debt time.Duration, now time.Time) ledger.TurnRequest {
	request := ledger.TurnRequest{Node: node, Savings: savings, Debt: spaced(debt)}
	if debt > 0 {
		request.DebtAge = now.Sub(u.spent)
	}
	u.free = later(later(u.free, now.Add(-savings-request.DebtAge)).Add(request.Debt), now.Add(-savings))
	u.credit += debt
	return request
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// awaitTurnLocked is for the ticket at the head of the slow queue.
func (t *Ticket) awaitTurnLocked(ctx context.Context, r *Request) error {
	a, latest := t.account, t.latest(r)
	hold := func(by Cause, until time.Time) {
		began := time.Now()
		t.gate.heldUntil, t.gate.heldBy = until, by
		t.waitLocked(ctx, r, nil, until)
		r.heldUp(by, time.Since(began))
	}
	// A refusal comes no sooner than a turn could have, or clients would ask again at once.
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
		return refuse(NoTurn)
	}
	if time.Until(start) > 0 {
		hold(NoTurn, start)
	}
	if ctx.Err() != nil {
		t.settleLocked(0)
		return &Refusal{Cause: NoTurn, Index: -1}
	}
	t.gate.slowSent = time.Now()
	return nil
}

// reserveLocked takes a turn, and returns when it starts. It returns zero for one that
// would start after latest.
func (t *Ticket) reserveLocked(r *Request, latest time.Time) (start time.Time, _ error) {
	a, u, now := t.account, &t.gate.turns, time.Now()
	request, length := ledger.TurnRequest{Node: t.gate.node.Addr}, time.Duration(0)
	if spare := u.credit - u.reserved; t.shared && (spare <= t.expected+t.besides || now.After(u.lapses)) {
		request, length = u.settle(request.Node, -spare, now), max(t.expected+t.besides, leastTurn)
	}
	request.Length, request.Patience, request.Commands = spaced(length), max(latest.Sub(now), 0), t.suspectCommands()
	var turn ledger.Turn
	var answered bool
	if length > 0 || request.Commands != nil {
		a.mu.Unlock()
		r.Wait(func() { turn, answered = a.Ledger.Turn(request) })
		a.mu.Lock()
	}
	if turn.Banned > 0 {
		return start, &Refusal{Cause: Banned, Index: -1, Time: turn.Banned}
	}
	if start = time.Now(); length > 0 {
		// Without the ledger, each gateway keeps to an even part of the share.
		gateways := 1
		if answered {
			u.free = start.Add(turn.Wait)
		} else {
			gateways = a.Quota.Gateways()
			u.free = u.free.Add(request.Debt * time.Duration(gateways-1))
			turn.Granted = !u.free.After(later(latest, start))
		}
		if !turn.Granted {
			return time.Time{}, nil
		}
		start = later(start, u.free)
		u.free, u.credit, u.lapses = u.free.Add(request.Length*time.Duration(gateways)), u.credit+length, start.Add(turnLife)
	}
	if t.shared {
		t.reserved = t.expected + t.besides
		u.reserved += t.reserved
	}
	return start, nil
}

// settleLocked counts the time that slow work took, or work that proved slow.
func (t *Ticket) settleLocked(took time.Duration) {
	u := &t.gate.turns
	if !t.shared {
		return
	}
	u.credit, u.reserved, t.reserved = u.credit-took, u.reserved-t.reserved, 0
	if took > 0 {
		u.spent = time.Now().Add(-took)
	}
	if u.unsettled() != 0 {
		t.account.sharing.Within(0)
	}
}

// share tells the ledger what other gateways must know.
func (a *Account) share() time.Duration {
	var requests []ledger.TurnRequest
	a.mu.Lock()
	now, next := time.Now(), periodic.Never
	for _, g := range a.gates {
		switch debt := g.turns.unsettled(); {
		case debt == 0:
		case g.slow.weight > 0: // The next turn is about to settle it.
			next = shareRetry
		default:
			requests = append(requests, g.turns.settle(g.node.Addr, debt, now))
		}
	}
	a.mu.Unlock()
	for _, request := range requests {
		a.Ledger.Turn(request) // If it is away, free has counted the debt.
	}
	if !a.shareBans() {
		return shareRetry
	}
	return next
}
