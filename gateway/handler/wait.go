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

// countWait is how long a WAIT that needs no replica gives them to acknowledge the mark. The
// client's writes may be much older, and Valkey would then count every replica at once.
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
	patience := command.Forever
	if millis > 0 && millis < command.Forever.Milliseconds() {
		patience = time.Duration(millis) * time.Millisecond
	}
	if s.Executing { // Nothing blocks in a transaction.
		wanted = 0
	}
	s.Settle()
	if s.Router.LostWrites() {
		return resp.AppendInt(nil, 0)
	}
	keyMap, end, fewest := s.Router.Map(), time.Now().Add(patience), int64(math.MaxInt64)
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
		if reply = s.Router.Do(mark)[0]; resp.IsError(reply) {
			return reply
		}
	}
	patience := max(time.Until(end), time.Millisecond)
	if wanted <= 0 {
		wanted, patience = int64(len(replicas)), min(patience, countWait)
	}
	call.Wire, call.Wait = resp.AppendCommand(nil, "WAIT", strconv.FormatInt(wanted, 10), strconv.FormatInt(patience.Milliseconds(), 10)), patience
	if patience <= countWait {
		reply = s.Router.Do(call)[0]
	} else {
		call.Waiter = keptReply{&reply}
		s.AwaitBlocked(&call)
	}
	// No later answer can be too high for these writes, if no node has more replicas than have them.
	_, most := s.Router.Map().ReplicaCounts()
	if count, ok := resp.Integer(reply); ok && count >= int64(most) && count >= wanted {
		s.Router.ForgetWritten(to)
	}
	return reply
}

// keptReply is a route.Waiter that keeps a copy.
type keptReply struct{ reply *[]byte }

func (k keptReply) Answer(reply []byte) { *k.reply = bytes.Clone(reply) }
