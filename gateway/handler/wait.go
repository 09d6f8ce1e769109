package handler

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// countWait is how long a WAIT for no replicas gives them to acknowledge the marker key. Without it the count would be
// too low, since the marker is new while the client's own writes may have been replicated long ago.
const countWait = 20 * time.Millisecond

// waitForReplicas answers WAIT with the fewest replicas that have the client's writes, over the nodes that took any.
func waitForReplicas(s *session.Session, args [][]byte) []byte {
	wanted, ok := resp.ParseInt(args[1])
	millis, okTimeout := resp.ParseInt(args[2])
	switch {
	case !ok:
		return resp.NotAnInteger()
	case !okTimeout:
		return resp.Errorf("ERR timeout is not an integer or out of range")
	case millis < 0:
		return resp.Errorf("ERR timeout is negative")
	case millis > math.MaxInt64-time.Now().UnixMilli():
		return resp.Errorf("ERR timeout is out of range")
	}
	timeout := command.Forever
	if millis > 0 && millis < command.Forever.Milliseconds() {
		timeout = time.Duration(millis) * time.Millisecond
	}
	if s.Executing { // Nothing blocks in a transaction.
		wanted = 0
	}
	s.Drain()
	if s.Router.LostWrites() {
		return resp.AppendInt(nil, 0)
	}
	keyMap, end, fewest := s.Router.Map(), time.Now().Add(timeout), int64(math.MaxInt64)
	nodes := s.Router.Written()
	wrote := len(nodes) > 0
	if !wrote {
		nodes = []route.Target{{Cluster: keyMap.Home, Node: keyMap.Node(keyMap.Anywhere()).Addr}}
	}
	for _, to := range nodes {
		reply := countReplicas(s, to, wrote, wanted, end)
		count, ok := resp.Integer(reply)
		if !ok {
			return reply
		}
		fewest = min(fewest, count)
	}
	return resp.AppendInt(nil, fewest)
}

// countReplicas is WAIT on one node.
func countReplicas(s *session.Session, to route.Target, wrote bool, wanted int64, end time.Time) (reply []byte) {
	view := s.Router.Map().Clusters[to.Cluster].Topology()
	replicas, isPrimary := view.ReplicasOf(to.Node)
	if !isPrimary && wrote { // Its successor may lack the writes, so no replica is known to have them.
		s.Router.LoseWritten(to)
		return resp.AppendInt(nil, 0)
	} else if !isPrimary {
		return route.Unmapped()
	}
	call := route.Call{To: to, Scope: route.OnNode, Housekeeping: true, Via: s.Router.Dedicate()}
	defer call.Via.Return()
	if wrote {
		slot := rand.IntN(keyhash.Slots)
		for view.Owner(slot) != to.Node {
			slot = (slot + 1) % keyhash.Slots
		}
		mark := call
		mark.Wire = keyspace.Mark(slot)
		reply = s.Router.Do(mark)[0]
		if resp.IsError(reply) {
			return reply
		}
	}
	timeout := max(time.Until(end), time.Millisecond)
	if wanted <= 0 {
		wanted, timeout = int64(len(replicas)), min(timeout, countWait)
	}
	call.Wire, call.Wait = resp.AppendCommand(nil, "WAIT", strconv.FormatInt(wanted, 10), strconv.FormatInt(timeout.Milliseconds(), 10)), timeout
	if timeout <= countWait {
		reply = s.Router.Do(call)[0]
	} else {
		call.Waiter = keptReply{&reply}
		s.AwaitBlocked(&call)
	}
	// Once as many replicas have the writes as any node has, no later WAIT can overstate them, so the node is
	// forgotten.
	_, most := s.Router.Map().ReplicaCounts()
	if count, ok := resp.Integer(reply); ok && count >= int64(most) && count >= wanted {
		s.Router.ForgetWritten(to)
	}
	return reply
}

// keptReply is a route.Waiter that keeps a copy.
type keptReply struct{ reply *[]byte }

func (k keptReply) Answer(reply []byte) { *k.reply = bytes.Clone(reply) }
