package admission

import (
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
)

// argumentWork names the work of a transaction's quick commands, whose arguments can add up to something slow.
const argumentWork = "exec"

// admitSlowTransaction is admitSlow for the commands of a transaction.
func admitSlowTransaction(s *session.Session, multi *session.Transaction) (admitted nodetime.Tickets, refused *refusal.Error) {
	quick, arguments := true, time.Duration(0)
	for _, c := range multi.Commands {
		quick, arguments = quick && plain(c.Spec, c.Args), arguments+cost.ArgumentTime(c.Spec, c.Args)
		quick = quick && (s.Caching.Mode == session.TrackingOff || !s.TakesDigests(c.Spec, c.Spec.RoutingKeys(c.Args)))
	}
	if quick && arguments <= cost.PlainTransaction {
		return nil, nil
	}
	byNode, staged := transactionWork(s, multi)
	return awaitNodes(s, byNode, staged)
}

// workByNode is what one request gives each node to do.
type workByNode map[backend.Node]*nodeWork

// at returns the part for a target's node. bytes are the request's.
func (ws workByNode) at(keyMap *route.Map, to route.Target, bytes int) *nodeWork {
	node := keyMap.Node(to)
	if ws[node] == nil {
		ws[node] = &nodeWork{to: to, bytes: bytes}
	}
	return ws[node]
}

// awaitNodes is awaitNode for each node.
func awaitNodes(s *session.Session, byNode workByNode, staged bool) (admitted nodetime.Tickets, refused *refusal.Error) {
	keyMap := s.Router.Map()
	admitted = make(nodetime.Tickets)
	// Transactions that take their nodes in one order cannot each wait for the other's.
	for _, node := range slices.SortedFunc(maps.Keys(byNode), func(a, b backend.Node) int { return strings.Compare(a.Addr, b.Addr) }) {
		w := byNode[node]
		if w.arguments > cost.PlainTransaction {
			w.work = append(w.work, nodetime.Work{Name: argumentWork, Work: cost.OfArguments(w.arguments)})
		}
		if w.digested != nil {
			w.work = append(w.work, digestWork(keyspace.Distinct(w.digested)))
		}
		w.staged, w.split = staged, staged || len(byNode) > 1
		if len(w.work) == 0 {
			continue
		}
		ticket, refused := awaitNode(s, keyMap, *w)
		if refused != nil {
			admitted.Release()
			return nil, refused
		}
		if ticket != nil {
			admitted[node] = ticket
		}
	}
	return admitted, nil
}

// transactionWork also reports whether jobs on the whole keyspace will divide the transaction into stages.
func transactionWork(s *session.Session, multi *session.Transaction) (byNode workByNode, staged bool) {
	keyMap := s.Router.Map()
	byNode = make(workByNode)
	// Commands without keys run beside the first that has any.
	keyless := keyMap.Anywhere()
	for _, c := range multi.Commands {
		if keys := c.Spec.RoutingKeys(c.Args); len(keys) > 0 {
			keyless = keyMap.Near(keys)
			break
		}
	}
	for _, c := range multi.Commands {
		if c.Spec.WholeKeyspace && keyMap.Sharded() {
			staged = true
			continue
		}
		to, keys := keyless, c.Spec.RoutingKeys(c.Args)
		if len(keys) > 0 {
			to = keyMap.Near(keys)
		}
		w := byNode.at(keyMap, to, multi.Bytes)
		w.paid += max(1, len(keys))
		if s.TakesDigests(c.Spec, keys) {
			for _, key := range keys { // Those of a split command are on several nodes.
				holder := byNode.at(keyMap, keyMap.TargetOf(key), multi.Bytes)
				holder.digested = append(holder.digested, key)
			}
		}
		if work, canBeSlow := workOf(s, c.Database, c.Spec, c.Args, keys); canBeSlow {
			w.work = append(w.work, work)
		} else {
			w.arguments += cost.ArgumentTime(c.Spec, c.Args)
		}
	}
	return byNode, staged
}
