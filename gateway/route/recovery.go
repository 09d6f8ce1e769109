package route

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/refusal"
)

const (
	// retryPause separates attempts that only time can help.
	retryPause = 5 * time.Millisecond
	// eagerRedirects is how many redirects are followed without a pause. Nodes
	// that disagree about a slot would otherwise pass a call back and forth.
	eagerRedirects = 3
)

// park keeps a rejected call for the recovery task, and starts that task if it is not running.
func (r *Router) park(c *Call, d rejection) {
	d.count = 1
	if c.rejection == nil {
		r.rejected++
	} else {
		d.count += c.rejection.count
		r.resent--
	}
	c.rejection, r.parked = &d, append(r.parked, c)
	if r.recovery == nil {
		r.recovery = r.Task.Loop().Go(r.recover)
	}
	r.recovery.Wake()
}

// recover resends parked calls in rounds, until none is left.
//
// Calls on one slot took one connection, so they were rejected in their order,
// and any earlier one that was not rejected has run.
func (r *Router) recover(task *loop.Task) {
	for len(r.parked) > 0 {
		calls := r.parked
		r.parked, r.resent = nil, len(calls)
		slices.SortFunc(calls, func(a, b *Call) int { return cmp.Compare(a.serial, b.serial) })
		if slices.ContainsFunc(calls, func(c *Call) bool { return c.rejection.fenced }) {
			r.handOver(task, calls)
		} else {
			r.resend(task, calls)
		}
		for r.resent > 0 {
			task.Suspend()
		}
	}
	r.recovery = nil
	r.wake()
}

// resend sends one round of parked calls. The calls of one slot go out together for as long as they go to the same node
// and none is Fragile. The rest are parked for the next round.
func (r *Router) resend(task *loop.Task, calls []*Call) {
	if slices.ContainsFunc(calls, func(c *Call) bool { return c.rejection.failure != nil }) {
		task.Sleep(retryPause + rand.N(retryJitter))
	} else if slices.ContainsFunc(calls, r.mustPause) {
		task.Sleep(retryPause)
	}
	var later []*Call
	nodes := make(map[Target]string) // the node that a slot's calls took; "" once no more may follow
	for _, c := range calls {
		node := r.nextNode(c)
		if time.Now().After(c.deadline) {
			r.fail(c, gaveUp(c, node))
			continue
		}
		if taken, used := nodes[c.To]; node == "" || used && taken != node {
			nodes[c.To] = ""
			later = append(later, c)
			continue
		}
		nodes[c.To] = node
		if c.Fragile {
			nodes[c.To] = ""
		}
		if r.Redirected != nil && c.rejection.failure == nil {
			r.Redirected()
		}
		r.send(c, r.pools[c.To.Cluster], node)
	}

	r.parked = append(r.parked, later...)
	r.resent -= len(later)
}

func (r *Router) mustPause(c *Call) bool {
	return c.rejection.later || c.rejection.count > eagerRedirects || r.nextNode(c) == ""
}

// nextNode returns where to send a refused call, or "" where that is not yet known.
func (r *Router) nextNode(c *Call) string {
	cluster := r.keys.Clusters[c.To.Cluster]
	view, node := cluster.Topology(), cmp.Or(c.rejection.node, c.To.Node)
	if node == "" {
		node = view.Owner(c.To.Slot)
	}
	if !view.Lists(node) {
		cluster.Refresh(view.Owner(c.To.Slot))
		return ""
	}
	return node
}

func gaveUp(c *Call, node string) *refusal.Error {
	if c.rejection.failure != nil {
		return c.rejection.failure
	}
	if node == "" && c.rejection.node == "" {
		return unmapped()
	}
	return moving()
}
