package lending

import (
	"context"
	"slices"
)

// Reservation is room for one write on the nodes that lend. Its zero value holds nothing.
type Reservation struct {
	nodes []*Node
	// bytes is the room reserved on each of the nodes.
	bytes int64
	// promised is the room that Extend has added on the first node.
	promised int64
}

// Extend asks for further bytes for a script, and returns how many it may store without taking its node to
// maxmemory.
func (r *Reservation) Extend(bytes int64) int64 {
	if r.nodes == nil || r.nodes[0].scriptLimit.Load() == 0 {
		return bytes
	}
	for n := r.nodes[0]; ; {
		before := n.promised.Load()
		// A quarter is left for the scripts that come next.
		granted := min(bytes, max(n.scriptLimit.Load()-n.admitted.Load()-before, 0)/4*3)
		if n.promised.CompareAndSwap(before, before+granted) {
			r.promised += granted
			return granted
		}
	}
}

// Bytes returns what was reserved on each node, or 0 if none lends.
func (r *Reservation) Bytes() int64 { return r.bytes }

// Include adds a node to reserve room on. It does nothing for nil.
func (r *Reservation) Include(n *Node) {
	switch {
	case n == nil || slices.Contains(r.nodes, n):
	case r.nodes == nil:
		r.nodes = n.onlyThis
	default:
		r.nodes = append(slices.Clip(r.nodes), n)
	}
}

// TryReserve takes room for a write on all of the nodes, if that needs no wait.
func (r *Reservation) TryReserve(bytes int64) bool {
	return r.nodes == nil || r.reserve(bytes, (*Node).tryReserve)
}

// Reserve takes room for a write on all of the nodes, unless ctx ends first.
func (r *Reservation) Reserve(ctx context.Context, bytes int64) bool {
	return r.reserve(bytes, func(n *Node, bytes int64) bool { return n.reserve(ctx, bytes) })
}

func (r *Reservation) reserve(bytes int64, take func(*Node, int64) bool) bool {
	for i, n := range r.nodes {
		if !take(n, bytes) {
			(&Reservation{nodes: r.nodes[:i], bytes: bytes}).Release()
			return false
		}
	}
	r.bytes = bytes
	return true
}

// Release ends the reservation of a write that has been answered, or that will not be sent.
func (r *Reservation) Release() {
	for _, n := range r.nodes {
		n.completed.Add(r.bytes)
	}
	r.Retract()
}

// Retract gives back what Extend has added.
func (r *Reservation) Retract() {
	if r.promised > 0 {
		r.nodes[0].promised.Add(-r.promised)
		r.promised = 0
	}
}
