package nodetime

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
)

// gate queues one tenant's work for one node. Account.mu guards it.
type gate struct {
	node backend.Node
	// users counts the tickets that are being admitted or are under way.
	users int
	// window is the queue for quick and unknown work, and slow the queue for slow work.
	window, slow queue
	// slowSent is when the slow work under way was admitted, and zero without any.
	slowSent time.Time
	// heldUntil is the end of the latest wait at the head of the slow queue. heldBy is its cause, NoQuota or
	// NoTimeSlice.
	heldUntil time.Time
	heldBy    Cause
	// spare has, by client, the ticket that holds a part of the window for the rest of its pipeline.
	spare      map[int64]*Ticket
	timeSlices timeSlices
}

func (a *Account) gateLocked(node backend.Node) *gate {
	g := a.gates[node]
	if g == nil {
		g = &gate{node: node}
		a.gates[node] = g
	}
	return g
}

// idle reports whether the gate holds nothing that is worth keeping.
func (g *gate) idle(now time.Time) bool {
	return g.users == 0 && now.Sub(g.timeSlices.nextStart) > time.Second && g.timeSlices.unsettled() == 0
}

// queue admits tickets in order, for as long as the weight of those admitted is less than
// the window. So one that weighs the whole window keeps all later ones waiting.
type queue struct {
	weight  time.Duration
	waiting []*Ticket
}

// place is a ticket's place in a queue.
type place struct {
	queue *queue
	// held is the weight that the ticket holds once the queue has admitted it. admitted is nil unless the ticket
	// waits, and is closed to wake it.
	held     time.Duration
	admitted chan struct{}
	// pipelined is the number of the client's later requests for which the ticket also asks for room.
	pipelined int
	client    int64
}

// queueLocked moves the ticket to a queue, and reports whether that admitted it in time.
func (t *Ticket) queueLocked(ctx context.Context, r *Request, q *queue, latest time.Time) bool {
	t.leaveLocked()
	t.place.queue = q
	if len(q.waiting) == 0 && q.weight < fullWeight {
		q.admit(t)
		return true
	}
	admitted := make(chan struct{})
	t.place.admitted, t.place.pipelined, q.waiting = admitted, r.Pipelined, append(q.waiting, t)
	t.waitLocked(ctx, r, admitted, latest)
	return t.place.admitted == nil
}

// waitLocked waits, without the lock, for a time or for done, which may be nil.
func (t *Ticket) waitLocked(ctx context.Context, r *Request, done <-chan struct{}, until time.Time) {
	t.account.mu.Unlock()
	defer t.account.mu.Lock()
	r.Wait(func() {
		select {
		case <-done:
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
		}
	})
}

func (q *queue) admit(t *Ticket) {
	t.place.held = min(max(t.weight, 1)*time.Duration(1+t.place.pipelined), window)
	if t.class == slow {
		t.place.held = window
	}
	q.weight += t.place.held
}

// resize gives an admitted ticket the weight that its latest forecast says.
func (q *queue) resize(t *Ticket, weight time.Duration) {
	q.weight, t.place.held = q.weight+weight-t.place.held, weight
	q.advance()
}

// keepSpare lets a client's later requests use the weight that a ticket holds beyond its own. If clients each got
// one place at a time, their pipelines would reach the node one command to a write.
func (g *gate) keepSpare(t *Ticket, client int64) {
	if t.place.held < 2*t.weight {
		return
	}
	if t.place.pipelined == 0 {
		g.window.resize(t, max(t.weight, 1))
		return
	}
	if g.spare == nil {
		g.spare = make(map[int64]*Ticket)
	}
	g.spare[client], t.place.client = t, client
}

// takeSpare reports whether it admitted a ticket from what its client's earlier one holds.
func (g *gate) takeSpare(t *Ticket, client int64) bool {
	first := g.spare[client]
	if first == nil || first.place.held-first.weight < t.weight {
		return false
	}
	first.place.held -= t.weight
	t.place = place{queue: &g.window, held: t.weight}
	return true
}

func (q *queue) advance() {
	for len(q.waiting) > 0 && q.weight < fullWeight {
		next := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		q.admit(next)
		close(next.place.admitted)
		next.place.admitted = nil
	}
}

// leaveLocked takes the ticket out of its queue, if it is in one.
func (t *Ticket) leaveLocked() {
	q := t.place.queue
	if q == nil {
		return
	}
	if t.place.admitted != nil {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *Ticket) bool { return other == t })
	}
	if q == &t.gate.slow && t.place.held > 0 {
		t.gate.slowSent = time.Time{}
	}
	if t.gate.spare[t.place.client] == t {
		delete(t.gate.spare, t.place.client)
	}
	q.weight, t.place = q.weight-t.place.held, place{}
	q.advance()
}
