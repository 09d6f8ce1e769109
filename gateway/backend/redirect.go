package backend

import (
	"slices"

	"example.com/leasehold/internal/engine"
)

// Redirect returns the node that a MOVED, or with ask an ASK, from source means by endpoint.
//
// The endpoint may be a node's other address. It may also name no host, as under
// cluster-preferred-endpoint-type unknown-endpoint, or a node that is too new to be listed.
// Then source is asked for its view, which has the slot's owner and where its keys are
// going, and the result is "" meanwhile: the command goes to the owner again.
func (c *Cluster) Redirect(source, endpoint string, slot int, ask bool) string {
	nodes := *c.listed.Load()
	if i := slices.IndexFunc(nodes, func(n engine.Node) bool { return n.HasAddr(endpoint) }); i >= 0 {
		if !ask {
			c.Refresh(nodes[i].Addr)
		}
		return nodes[i].Addr
	}
	c.Refresh(source)
	if view := newNodeSlots(nodes); ask && view.self.Addr == source {
		return view.MovingTo(slot)
	}
	return ""
}
