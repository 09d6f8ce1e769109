package route

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
)

const (
	// retryPause separates attempts that only time can help.
	retryPause = 5 * time.Millisecond
	// eagerRedirects is how many redirects are followed without a pause. Nodes
	// that disagree about a slot would otherwise pass a call back and forth.
	eagerRedirects = 3
)

// park keeps a refused call for the recovery goroutine.
func (l *Line) park(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parkLocked(c)
}

func (l *Line) parkLocked(c *Call) {
	if c.detour.count == 1 {
		l.bounced++
	} else {
		l.resent--
	}
	l.parked = append(l.parked, c)
	if !l.recovering {
		l.recovering = true
		go l.recover()
	}
	l.settled.Broadcast()
}

// recover resends parked calls in rounds, until none is left. Each is answered
// by its deadline, so Drain also waits for this goroutine's work.
//
// Calls on one slot took one connection, so they were refused in their order,
// and any earlier one that was not refused has run.
func (l *Line) recover() {
	for {
		l.mu.Lock()
		for l.resent > 0 {
			l.settled.Wait()
		}
		calls := l.parked
		l.parked, l.resent, l.recovering = nil, len(calls), len(calls) > 0
		l.mu.Unlock()
		if len(calls) == 0 {
			return
		}
		slices.SortFunc(calls, func(a, b *Call) int { return cmp.Compare(a.serial, b.serial) })
		if slices.ContainsFunc(calls, func(c *Call) bool { return c.detour.fenced }) {
			l.handOver(calls)
		} else {
			l.resend(calls)
		}
	}
}

// resend sends a round. The calls of a slot go out together for as long as they
// go to the same node and none is fragile; the rest are parked again.
func (l *Line) resend(calls []*Call) {
	if slices.ContainsFunc(calls, func(c *Call) bool { return c.detour.failure != nil }) {
		time.Sleep(retryPause + rand.N(retryJitter))
	} else if slices.ContainsFunc(calls, l.mustPause) {
		time.Sleep(retryPause)
	}
	var batch backend.Batch
	var later []*Call
	lanes := make(map[Target]string) // the node that a slot's calls took; "" once no more may follow
	for _, c := range calls {
		node := l.nextNode(c)
		if time.Now().After(c.deadline) {
			l.finish(c, gaveUp(c, node), &batch)
			continue
		}
		if taken, used := lanes[c.To]; node == "" || used && taken != node {
			lanes[c.To] = ""
			later = append(later, c)
			continue
		}
		if lanes[c.To] = node; c.Fragile {
			lanes[c.To] = ""
		}
		if l.Redirected != nil && c.detour.failure == nil {
			l.Redirected()
		}
		batch.Add(l.send(c, l.links[c.To.Cluster], node, time.Now()))
	}
	batch.Flush()

	l.mu.Lock()
	l.parked = append(l.parked, later...)
	l.resent -= len(later)
	l.mu.Unlock()
}

func (l *Line) mustPause(c *Call) bool {
	return c.detour.later || c.detour.count > eagerRedirects || l.nextNode(c) == ""
}

// nextNode returns where to send a refused call, or "" where that is not yet known.
func (l *Line) nextNode(c *Call) string {
	cluster := l.keys.Clusters[c.To.Cluster]
	view, node := cluster.Topology(), cmp.Or(c.detour.node, c.To.Node)
	if node == "" {
		node = view.Owner(c.To.Slot)
	}
	if !view.Lists(node) {
		cluster.Refresh(view.Owner(c.To.Slot))
		return ""
	}
	return node
}

func gaveUp(c *Call, node string) []byte {
	if c.detour.failure != nil {
		return c.detour.failure
	}
	if node == "" && c.detour.node == "" {
		return Unmapped()
	}
	return Moving()
}
