package keyspace

import (
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/keyhash"
)

// A sharded tenant's cursor holds these fields, from its lowest bits up:
//
//	slot       where the scan has got to, which also tells the node
//	cluster    an index into the placement
//	importing  one bit: the slot is being moved, and the scan has gone on from its owner to the importing node
//	node       the serial of the node that gave the position, which means nothing on another node
//	position   that node's own position within the slot
//
// The eraBits below bit 53 hold the era, which is the placement's epoch, less 1, modulo 16. The position's high
// bits go above the era. They are rarely set, so cursors stay below 2^53, for clients that read them as floating
// point. A cluster-mode node's own cursor is its position above the same slot bits.
//
// If nodes do not scan by slot, the cursor holds only the node, the position and the era. The node is then a hash
// of a standalone primary's address or, on an external cluster, a primary's number.
const (
	slotBits    = 14
	clusterBits = 6
	nodeBits    = 11
	eraBits     = 4

	importingShift = slotBits + clusterBits
	nodeShift      = importingShift + 1
	positionShift  = nodeShift + nodeBits
	eraShift       = 53 - eraBits
)

func era(keys *route.Map) uint64 { return uint64(keys.Epoch-1) % (1 << eraBits) }

// cursor goes through each cluster's slots in order, so a slot that moves is still visited. No node redirects a
// SCAN, so a page counts only if its node says afterwards that it owns the slots. A slot that is moving key by key
// is scanned on its owner and then on the importing node, which is the direction in which its keys move.
//
// A key that exists throughout the scan is returned at least once, except in these cases:
//
//   - A primary restarts with its keys at the same address. It then orders them anew, and the cursor cannot tell.
//   - A slot's move is reversed while that slot is being scanned, which takes keys back to a node that is done.
//   - The slot's node changes between two calls, and the new node has the same nodeBits as the old, so it gets a
//     position that means nothing there. A cluster's members have consecutive serials, so in cluster mode the members
//     must have changed too. The chance is then 1 in 2,048.
//   - The epoch rises by a multiple of 16 between two calls, which leaves the era as it was.
//   - An external cluster in cluster mode fails over or moves slots, since its nodes' cursors are passed on unchecked.
type cursor struct {
	slot, cluster  int
	importing      bool
	node, position uint64
}

// decodeCursor decodes a client's cursor. A cursor from another placement says nothing about which keys have been
// returned, so the scan then starts again.
func decodeCursor(keys *route.Map, n uint64) cursor {
	if n>>eraShift%(1<<eraBits) != era(keys) {
		return cursor{}
	}
	n = n>>(eraShift+eraBits)<<eraShift | n%(1<<eraShift)
	if !keys.Sharded() || keys.External() {
		return cursor{node: n % (1 << nodeBits), position: n >> nodeBits}
	}
	return cursor{
		slot:      int(n % (1 << slotBits)),
		cluster:   int(n >> slotBits % (1 << clusterBits)),
		importing: n>>importingShift&1 == 1,
		node:      n >> nodeShift % (1 << nodeBits),
		position:  n >> positionShift,
	}
}

func (c *cursor) encode(keys *route.Map) uint64 {
	var n uint64
	switch {
	case c.cluster >= len(keys.Clusters):
		return 0
	case !keys.Sharded(), keys.External():
		n = c.position<<nodeBits | c.node
	default:
		n = c.position<<positionShift | c.node<<nodeShift | uint64(c.cluster)<<slotBits | uint64(c.slot)
		if c.importing {
			n |= 1 << importingShift
		}
	}
	return n>>eraShift<<(eraShift+eraBits) | era(keys)<<eraShift | n%(1<<eraShift)
}

func serial(view *backend.Topology, node string) uint64 { return view.Serial(node) % (1 << nodeBits) }

// page is a node's reply to SCAN.
type page struct {
	next uint64
	keys [][]byte
}

// fetch runs the SCAN in args from a node's own cursor.
func fetch(router *route.Router, args [][]byte, to route.Target, from uint64) (_ page, failed []byte) {
	args = slices.Clone(args)
	args[1] = strconv.AppendUint(nil, from, 10)
	reply := router.Step(route.Call{Wire: resp.AppendCommand(nil, args...), To: to, Scope: route.OnNode})[0]
	if parts := resp.Elements(reply); len(parts) == 2 {
		if next, err := strconv.ParseUint(string(resp.Text(parts[0])), 10, 64); err == nil {
			return page{next, resp.Texts(parts[1])}, nil
		}
	}
	return page{}, reply
}

// advance scans one page with the options in args, and reports whether that was
// the last of a run of slots on one node.
func (c *cursor) advance(router *route.Router, args [][]byte) (keys [][]byte, runEnded bool, failed []byte) {
	switch {
	case !router.Map().Sharded():
		return c.advanceOnPrimary(router, args)
	case router.Map().External():
		return c.advanceByNode(router, args)
	}
	router.Drain()
	cluster, deadline := router.Map().Clusters[c.cluster], time.Now().Add(router.Timeout())
	for {
		s := step{router: router, args: args, cluster: cluster, view: cluster.Topology(), deadline: deadline}
		owner := s.view.Owner(c.slot)
		if owner == "" {
			return nil, false, route.Unmapped()
		}
		if s.scan(c, owner) {
			return s.keys, s.runEnded, s.failed
		}
		select {
		case <-cluster.Recheck(owner):
		case <-time.After(time.Until(deadline)):
			return nil, false, route.Moving()
		}
	}
}

// advanceOnPrimary is advance on a standalone cluster. Each node orders its keys in its
// own way, so the scan starts again after a failover, of which the client may notice nothing.
func (c *cursor) advanceOnPrimary(router *route.Router, args [][]byte) (keys [][]byte, runEnded bool, failed []byte) {
	// This is never 0, so that a cursor which starts again does not end the scan.
	primary := func() uint64 {
		return 1 + xxhash.Sum64String(router.Map().Clusters[0].Topology().Owner(0))%(1<<nodeBits-1)
	}
	if node := primary(); node != c.node {
		*c = cursor{node: node}
	}
	p, failed := fetch(router, args, route.Target{}, c.position)
	switch node := primary(); {
	case node != c.node:
		*c = cursor{node: node}
	case p.next == 0:
		*c = cursor{cluster: 1}
	default:
		c.position = p.next
	}
	return p.keys, c.cluster == 1, failed
}

// advanceByNode is advance on an external cluster, where each node's cursor is passed on as it is.
func (c *cursor) advanceByNode(router *route.Router, args [][]byte) (keys [][]byte, runEnded bool, failed []byte) {
	view := router.Map().Clusters[0].Topology()
	if !view.Complete() {
		return nil, false, route.Unmapped()
	}
	nodes := uint64(len(view.Primaries))
	to := route.Target{Node: view.Primaries[min(c.node, nodes-1)]}
	p, failed := fetch(router, args, to, c.position)
	c.position = p.next
	if p.next == 0 {
		c.node++
		if c.node >= nodes {
			*c = cursor{cluster: 1}
		}
	}
	return p.keys, p.next == 0, failed
}

// step is one attempt at a page, by one view of the cluster.
type step struct {
	router   *route.Router
	args     [][]byte
	cluster  *backend.Cluster
	view     *backend.Topology
	deadline time.Time

	keys     [][]byte
	runEnded bool
	failed   []byte
}

// scan scans one page, and advances c. It returns false if the view has proved to be out of date, so that the step
// must be tried again.
func (s *step) scan(c *cursor, owner string) bool {
	if c.importing {
		nodeSlots, ok := s.nodeSlots(owner)
		if !ok {
			return true
		}
		if _, owned := nodeSlots.Run(c.slot); !owned {
			return false
		}
		if importer := nodeSlots.MovingTo(c.slot); s.view.Lists(importer) && serial(s.view, importer) == c.node {
			if p, ok := s.fetch(c, importer); ok {
				s.accept(c, p, c.slot)
			}
			return true
		}
		c.importing = false // That move is over.
	}
	if node := serial(s.view, owner); node != c.node {
		c.node, c.position = node, 0
	}
	p, ok := s.fetch(c, owner)
	if !ok {
		return true
	}
	nodeSlots, ok := s.nodeSlots(owner)
	if !ok {
		return true
	}
	last, owned := nodeSlots.Run(c.slot)
	importer, cluster := nodeSlots.MovingTo(last), c.cluster
	if !owned || importer != "" && !s.view.Lists(importer) {
		return false
	}
	s.accept(c, p, last)
	if s.runEnded && importer != "" {
		*c = cursor{cluster: cluster, slot: last, importing: true, node: serial(s.view, importer)}
	}
	return true
}

func (s *step) fetch(c *cursor, node string) (p page, ok bool) {
	p, s.failed = fetch(s.router, s.args, route.Target{Cluster: c.cluster, Node: node}, c.position<<slotBits|uint64(c.slot))
	s.deadline = time.Now().Add(s.router.Timeout()) // The page may have waited for a time slice.
	return p, s.failed == nil
}

func (s *step) nodeSlots(node string) (backend.NodeSlots, bool) {
	nodeSlots, ok := s.cluster.NodeSlots(node, s.deadline)
	if !ok {
		s.failed = route.FailureReply(backend.Unreachable)
	}
	return nodeSlots, ok
}

// accept moves c past a page. Only the keys in slots up to last count. The node's scan may go on into later slots,
// but those are scanned when the cursor reaches them.
func (s *step) accept(c *cursor, p page, last int) {
	s.keys = slices.DeleteFunc(p.keys, func(key []byte) bool {
		slot := keyhash.Slot(keyhash.Tag(key))
		return slot < c.slot || slot > last
	})
	c.slot, c.position = int(p.next%keyhash.Slots), p.next>>slotBits
	s.runEnded = p.next == 0 || c.slot > last
	switch {
	case !s.runEnded:
	case last+1 < keyhash.Slots:
		*c = cursor{cluster: c.cluster, slot: last + 1}
	default:
		*c = cursor{cluster: c.cluster + 1}
	}
}
