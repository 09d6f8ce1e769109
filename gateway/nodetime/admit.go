package nodetime

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
)

// maxPredictions is the most predictions that one request waits for. The rest of its work is classed as unknown.
const maxPredictions = 64

// Request is work that runs together on one node: a command, a script or a transaction.
type Request struct {
	Node backend.Node
	// Shared is true if other tenants use the node.
	Shared bool
	Work   []Work
	// Client identifies the connection. Pipelined is about how many more such requests it has sent behind this
	// one.
	Client    int64
	Pipelined int
	// Paid is the number of operations that the request has already taken from the quota.
	Paid int
	// Deadline is when the client must have the answer. Latest is the last time at which slow work may be sent,
	// and QuickLatest the last for other work.
	Deadline, Latest, QuickLatest time.Time
	// Staged is true if other requests of the same client must be admitted before this one ends. It then gives up
	// its place in the queue at once, so that they do not wait for it.
	Staged bool
	// Predict asks the node about Work[index]. It returns nil if there is no prediction, and also an error if the
	// request must then fail.
	Predict func(index int) (*cost.Prediction, error)
	// Recovered returns when the node last came back from a silence, or took over from a silent one.
	Recovered func() time.Time
	// Wait runs a function that blocks.
	Wait func(func())
	// TimeObserver, if not nil, hears the node's time when the ticket ends.
	TimeObserver TimeObserver

	// Admit sets these to how long the request waited for the tenant's quota of operations, and for a time slice.
	ForQuota, ForTimeSlice time.Duration
}

func (r *Request) heldUp(by Cause, d time.Duration) {
	if by == NoQuota {
		r.ForQuota += d
	} else {
		r.ForTimeSlice += d
	}
}

// TimeObserver hears how long a node took over a request. Ended must not block.
type TimeObserver interface{ Ended(took time.Duration) }

// Cause is why a request was not admitted.
type Cause uint8

// The causes of a Refusal.
const (
	// TooLong means that the request is predicted to take longer than the policy max_command_ms.
	TooLong Cause = iota
	// Banned means that the same command on the same keys has stalled a node.
	Banned
	// NoTimeSlice means that the tenant's slow work has had its share of the node.
	NoTimeSlice
	// NoQuota means that the tenant's slow work has used up its quota of operations.
	NoQuota
	// Backlog means that the node has yet to answer the tenant's earlier work.
	Backlog
	// JustRecovered means that the node has only just come back, and this work may be what stalled it.
	JustRecovered
)

// Refusal is the error for a request that must not be sent.
type Refusal struct {
	Cause Cause
	// Index is the index of the Work at fault, or -1 if all of it together is.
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
	t.items = slices.Grow(t.oneItem[:0], len(r.Work))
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
		if it := &t.items[i]; it.unpredicted {
			a.history.unpredicted[it.id] = struct{}{}
		}
	}
	t.growLocked(time.Now())
	return t, nil
}

// admitLocked moves the ticket on by one step in each pass of its loop. It releases the lock while it waits. What
// is learnt meanwhile may change the request's class, so each pass begins with a new forecast.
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
		case t.class == slow && t.place.queue == &g.slow: // It has reached the head of the slow queue.
			return t.awaitTimeSliceLocked(ctx, r)
		case t.class == slow:
			began := time.Now()
			admitted := t.queueLocked(ctx, r, &g.slow, t.latest(r))
			if g.heldUntil.After(began) { // Otherwise it only waited for the node to run the tenant's earlier work.
				r.heldUp(g.heldBy, time.Since(began))
			}
			if !admitted {
				return t.overdueLocked(time.Now())
			}
		case t.place.queue == &g.window && t.weight <= t.place.held: // It holds enough of the window.
			g.keepSpare(t, r.Client)
			return nil
		case t.place.queue == &g.window && g.window.weight-t.place.held < fullWeight: // It needs more, and there is room.
			g.window.resize(t, min(t.weight, window))
			return nil
		case t.place.queue == nil && g.takeSpare(t, r.Client):
			return nil
		case !t.queueLocked(ctx, r, &g.window, r.QuickLatest):
			return &Refusal{Cause: Backlog, Index: -1}
		}
	}
}

// forecastLocked brings the ticket's forecast up to date, and refuses work that is banned or too long. It releases
// the lock while the node predicts.
func (t *Ticket) forecastLocked(r *Request) error {
	a, limit, now := t.account, t.account.Limit(), time.Now()
	defer func() { a.refreshLocked(now) }()
	var sum forecast
	for i := range t.items {
		it := &t.items[i]
		if left := a.bans.left(it, now); left > 0 {
			return &Refusal{Cause: Banned, Index: i, Time: left}
		}
		it.forecast = a.history.forecast(it, limit, now)
		if it.class == needsPrediction {
			if err := t.predictLocked(r, i); err != nil {
				return err
			}
			now = time.Now()
			it.forecast = a.history.forecast(it, limit, now)
		}
		it.atLeast = max(it.atLeast, it.Least)
		if it.Frees { // A tenant must always be able to delete its data.
			it.atLeast, it.likely = 0, 0
		}
		if it.atLeast > limit {
			return &Refusal{Cause: TooLong, Index: i, Time: it.atLeast}
		}
		sum.add(it.forecast)
		sum.add(forecast{weight: it.Overhead, overhead: it.Overhead})
	}
	t.forecast = sum
	// One command is refused only if it is sure to take too long. Several are also refused if that is merely
	// likely, since together they could stall the node for far longer.
	if t.atLeast > limit || len(t.items) > 1 && t.likely > 2*limit {
		return &Refusal{Cause: TooLong, Index: -1, Time: t.likely}
	}
	return nil
}

func (t *Ticket) predictLocked(r *Request, index int) error {
	a, it, asked := t.account, &t.items[index], time.Now()
	it.asked = true
	if t.predictions == maxPredictions {
		return nil
	}
	t.predictions++
	t.leaveLocked()
	a.mu.Unlock()
	prediction, err := r.Predict(index)
	a.mu.Lock()
	it.prediction = prediction
	if prediction != nil {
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
	return &Refusal{Cause: NoTimeSlice, Index: -1}
}

// growLocked notes the keys that the work may make much larger, so that later work is not judged by their old
// sizes.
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
