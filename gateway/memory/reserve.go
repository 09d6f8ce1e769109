package memory

import (
	"context"
	"time"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
)

// Besides its tenant's credit, a write to a node that lends memory needs room on that node, which borrowers may
// first have to make. A write never holds one of the two while it waits for the other, since other writes would
// then wait for what it holds.

// lendersOf returns an empty reservation on those of a write's nodes that lend, including a migration's mirror.
func (q *Quota) lendersOf(w Write) (r lending.Reservation) {
	for _, keys := range [...]*route.Map{q.Keys(), q.Mirror()} {
		for i := 0; keys != nil && i < max(len(w.Keys), 1); i++ {
			r.Include(q.lenderAt(keys, keys.Near(w.Keys[i:])))
		}
	}
	return r
}

func (q *Quota) lenderAt(keys *route.Map, to route.Target) *lending.Node {
	cluster := keys.Clusters[to.Cluster]
	return q.Lending.Find(cluster, cluster.Topology().Owner(to.Slot))
}

// lenderOf returns a key's node, or nil unless it lends.
func (q *Quota) lenderOf(key []byte) *lending.Node {
	if !q.Lending.Any() {
		return nil
	}
	keys := q.Keys()
	return q.lenderAt(keys, keys.TargetOf(key))
}

// Reserve reserves room on a paid write's nodes, and adds it to the receipt. If that would need a wait, it refunds
// the credit, empties the receipt and returns false.
func (q *Quota) Reserve(r *Receipt, w Write) bool {
	if !q.Lending.Any() {
		return true
	}
	r.nodes = q.lendersOf(w)
	if r.nodes.TryReserve(max(w.Cost, w.MaxGrowth)) {
		return true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight.Add(-r.Cost)
	q.credit, q.spent, *r = q.credit+r.Cost, q.spent-r.Cost, Receipt{}
	return false
}

// AwaitNodes waits until a write's nodes have room for it, and then pays if that needs no further wait.
func (q *Quota) AwaitNodes(ctx context.Context, w Write, deadline time.Time) (r Receipt, paid bool, refused *refusal.Error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	nodes := q.lendersOf(w)
	if ctx.Err() != nil || !nodes.Reserve(ctx, max(w.Cost, w.MaxGrowth)) {
		return r, false, notReturnedInTime()
	}
	r, paid = q.TrySpend(time.Now(), w)
	if paid {
		r.nodes = nodes
	} else {
		nodes.Release()
	}
	return r, paid, nil
}
