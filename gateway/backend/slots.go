package backend

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/engine"
)

// maxListing bounds a node's answer to CLUSTER NODES.
const maxListing = 16 << 20

// NodeSlots is what a node says of its own slots. Unlike a Topology it is never
// behind, and it shows the slots that are half way to another node.
type NodeSlots struct {
	self  engine.Node
	nodes []engine.Node
}

func newNodeSlots(nodes []engine.Node) NodeSlots {
	h := NodeSlots{nodes: nodes}
	h.self = h.find(func(n engine.Node) bool { return n.Self })
	return h
}

// Run returns the last of the consecutive slots from slot on that the node owns,
// stopping at one that is leaving. It reports false where slot is not the node's.
func (h NodeSlots) Run(slot int) (last int, owned bool) {
	i := slices.IndexFunc(h.self.Slots, func(r engine.SlotRange) bool { return r.First <= slot && slot <= r.Last })
	if i < 0 {
		return 0, false
	}
	last = h.self.Slots[i].Last
	for leaving := range h.self.Leaving {
		if leaving >= slot {
			last = min(last, leaving)
		}
	}
	return last, true
}

// MovingTo returns the node to which a slot's keys are moving one by one, or "".
func (h NodeSlots) MovingTo(slot int) string {
	if id, leaving := h.self.Leaving[slot]; leaving {
		return h.find(func(n engine.Node) bool { return n.ID == id }).Addr
	}
	return ""
}

func (h NodeSlots) find(match func(engine.Node) bool) engine.Node {
	if i := slices.IndexFunc(h.nodes, match); i >= 0 {
		return h.nodes[i]
	}
	return engine.Node{}
}

// NodeSlots asks a node of a cluster-mode deployment, and reports whether it
// answered by the deadline.
func (c *Cluster) NodeSlots(addr string, deadline time.Time) (NodeSlots, bool) {
	answer := make(listing, 1)
	c.controlPool.Load().Post(addr, &Job{Wire: resp.AppendCommand(nil, "CLUSTER", "NODES"), Deadline: deadline, Receiver: answer})
	nodes, err := c.access().ParseNodes(<-answer, addr)
	h := newNodeSlots(nodes)
	return h, err == nil && h.self.Self
}

// listing receives the text of CLUSTER NODES, or "" for any failure.
type listing chan string

func (l listing) Received(reply, _ []byte) {
	if resp.IsError(reply) {
		l <- ""
	} else {
		l <- string(resp.Text(reply))
	}
}

func (l listing) Failed(Failure) { l <- "" }
