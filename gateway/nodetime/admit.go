package nodetime

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
)

// maxPredictions is the most that one request waits for. The rest of its work is unknown.
const maxPredictions = 64

// Request is work that runs together on one node: a command, a script or a transaction.
type Request struct {
	Node backend.Node
	// Shared says that other tenants use the node.
	Shared bool
	Work   []Work
	// Client tells clients apart, and Behind is about how many more such requests this one has pipelined.
	Client int64
	Behind int
	// Paid is the operations that have been taken for it already.
	Paid int
	// Deadline is when its client must have the answer, and Latest the latest that it
	// may be sent. Quick work waits for the window until QuickLatest.
	Deadline, Latest, QuickLatest time.Time
	// Staged says that other requests of the client's must be admitted before this one ends, so it keeps no place.
	Staged bool
	// Predict asks the node about one of Work. It returns nil where there is no
	// prediction, with an error if the request must then fail.
	Predict func(index int) (*cost.Prediction, error)
	// Recovered returns when the node last came back from a silence, or took over from a silent one.
	Recovered func() time.Time
	// Wait calls what blocks.
	Wait func(func())
	// TimeObserver, if not nil, hears the node's time when the ticket ends.
	TimeObserver TimeObserver

	// Admit sets these to how long the request was held up by the tenant's quota of operations, and by its share of the node.
	ForQuota, ForTurn time.Duration
}

func (r *Request) heldUp(by Cause, d time.Duration) {
	if by == NoQuota {
		r.ForQuota += d
	} else {
		r.ForTurn += d
	}
}

// TimeObserver hears how long a node took over a request. Ended must not block.
type TimeObserver interface{ Ended(took time.Duration) }

// Cause is why a request was not admitted.
type Cause uint8

// The causes of a Refusal.
const (
	// TooLong: it is predicted to pass the policy max_command_ms.
	TooLong Cause = iota
	// Banned: the same command on the same keys has stalled a node.
	Banned
	// NoTurn: the tenant's slow work has had its share of the node.
	NoTurn
	// NoQuota: the tenant's slow work has used up its quota of operations.
	NoQuota
	// Backlog: the node has yet to answer the tenant's earlier work.
	Backlog
	// JustRecovered: the node has only just come back, and the work may be what stalled it.
	JustRecovered
)

// Refusal is the error for a request that must not be sent.
type Refusal struct {
	Cause Cause
	// Index is that of the Work at fault, or -1 where it is all of them together.
	Index int
	// Time is the prediction for TooLong, and what is left of the ban for Banned.
	Time time.Duration
}

func (r *Refusal) Error() string {
	return [...]string{"predicted to take too long", "banned", "no turn on the node", "no quota", "the node is behind", "the node has just come back"}[r.Cause]
}

// Admit waits until a request may be sent. The caller must Release the ticket once the
// request has been given to its node. An error is a *Refusal, or else is from Predict.
func (a *Account) Admit(ctx context.Context, r *Request) (*Ticket, error) {
	t := &Ticket{account: a, paid: r.Paid, shared: r.Shared, observer: r.TimeObserver}
	t.items = slices.Grow(t.only[:0], len(r.Work))
	for _, w := range r.Work {
		t.items = append(t.items, newItem(w))
	}
	t.holds.Store(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	t.gate = a.gateLocked(r.Node)
	t.gate.users++
	err := t.admitLocked(ctx, r)
	for i := range t.items {
		t.items[i].Keys, t.items[i].Args = nil, nil
	}
	if err != nil || r.Staged {
		t.leaveLocked()
	}
	if err != nil {
		t.gate.users--
		return nil, err
	}
	for i := range t.items {
		if it := &t.items[i]; it.trusted {
			a.history.trusted[it.like] = struct{}{}
		}
	}
	t.growLocked(time.Now())
	return t, nil
}

// admitLocked lets go of the lock while it waits. What was learnt meanwhile may change
// the request's class, so it then starts again.
func (t *Ticket) admitLocked(ctx context.Context, r *Request) error {
	for g := t.gate; ; {
		if err := t.forecastLocked(r); err != nil {
			return err
		}
		switch due := t.bansDueLocked(r); {
		case !due.IsZero():
			if !t.awaitBansLocked(ctx, r, due) {
				return &Refusal{Cause: JustRecovered, Index: -1}
			}
		case t.class == slow && t.place.queue == &g.slow:
			return t.awaitTurnLocked(ctx, r)
		case t.class == slow:
			began := time.Now()
			admitted := t.queueLocked(ctx, r, &g.slow, t.latest(r))
			if g.heldUntil.After(began) { // Otherwise it only waited for the node to run the tenant's earlier work.
				r.heldUp(g.heldBy, time.Since(began))
			}
			if !admitted {
				return t.overdueLocked(time.Now())
			}
		case t.place.queue == &g.window && t.weight <= t.place.held:
			g.keepSpare(t, r.Client)
			return nil
		case t.place.queue == &g.window && g.window.weight-t.place.held < full:
			g.window.resize(t, min(t.weight, window))
			return nil
		case t.place.queue == nil && g.takeSpare(t, r.Client):
			return nil
		case !t.queueLocked(ctx, r, &g.window, r.QuickLatest):
			return &Refusal{Cause: Backlog, Index: -1}
		}
	}
}

// forecastLocked brings the ticket's forecast up to date. It lets go of the lock while the node predicts.
func (t *Ticket) forecastLocked(r *Request) error {
	a, limit, now := t.account, t.account.Limit(), time.Now()
	defer func() { a.refreshLocked(now) }()
	var sum forecast
	for i := range t.items {
		it := &t.items[i]
		if left := a.bans.left(it, now); left > 0 {
			return &Refusal{Cause: Banned, Index: i, Time: left}
		}
		if it.forecast = a.history.forecast(it, limit, now); it.class == unsized {
			if err := t.predictLocked(r, i); err != nil {
				return err
			}
			now = time.Now()
			it.forecast = a.history.forecast(it, limit, now)
		}
		if it.sure = max(it.sure, it.Least); it.Frees {
			it.sure, it.likely = 0, 0
		}
		if it.sure > limit {
			return &Refusal{Cause: TooLong, Index: i, Time: it.sure}
		}
		sum.add(it.forecast)
		sum.add(forecast{weight: it.Besides, besides: it.Besides})
	}
	// One command may be given the benefit of the doubt. Many together would stall the node for too long.
	if t.forecast = sum; t.sure > limit || len(t.items) > 1 && t.likely > 2*limit {
		return &Refusal{Cause: TooLong, Index: -1, Time: t.likely}
	}
	return nil
}

func (t *Ticket) predictLocked(r *Request, index int) error {
	a, it, asked := t.account, &t.items[index], time.Now()
	if it.asked = true; t.predictions == maxPredictions {
		return nil
	}
	t.predictions++
	t.leaveLocked()
	a.mu.Unlock()
	prediction, err := r.Predict(index)
	a.mu.Lock()
	if it.prediction = prediction; prediction != nil {
		a.history.predicted(it, asked)
	}
	return err
}

// latest returns the last time at which slow work can start, and still end by its deadline.
func (t *Ticket) latest(r *Request) time.Time {
	if soonest := r.Deadline.Add(-t.expected / 4 * 5); soonest.Before(r.Latest) {
		return soonest
	}
	return r.Latest
}

// overdueLocked returns the refusal for slow work that did not reach the head of its queue.
func (t *Ticket) overdueLocked(now time.Time) error {
	if sent := t.gate.slowSent; !sent.IsZero() && now.Sub(sent) > 2*t.account.Limit() {
		return &Refusal{Cause: Backlog, Index: -1}
	}
	if t.account.Quota.Owing(now) > 0 {
		return &Refusal{Cause: NoQuota, Index: -1}
	}
	return &Refusal{Cause: NoTurn, Index: -1}
}

// growLocked notes the keys that the work may make much larger. Whatever is sent
// behind it must not go by their old sizes.
func (t *Ticket) growLocked(now time.Time) {
	for i := range t.items {
		if it := &t.items[i]; it.Grows && (it.class != quick || !it.Predictable) {
			t.account.history.grew(it, now)
		}
	}
}

func (h *history) grew(it *item, now time.Time) {
	for _, target := range it.targets {
		h.sizes.add(target, unknownElements, now)
	}
}

func (t *Ticket) frees() bool {
	return !slices.ContainsFunc(t.items, func(it item) bool { return !it.Frees })
}
