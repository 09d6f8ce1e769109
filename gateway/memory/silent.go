package memory

import (
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// knock is a PING to a node that has been silent. Readings leave the node out
// until it answers, or each would keep the writes to all other nodes waiting.
type knock struct {
	failure      []byte
	heard, ended atomic.Bool
}

// Answer takes the reply to the PING.
func (k *knock) Answer(reply []byte) {
	k.heard.Store(!route.Unanswered(reply))
	k.ended.Store(true)
}

// watchSilent keeps a knock under way for each node that did not answer a reading.
func (m *meter) watchSilent(holdings []*holding) {
	before := m.silent
	m.silent = make(map[Node]*knock)
	for _, h := range holdings {
		if !h.failed() || !route.Unanswered(h.failure) {
			continue
		}
		if k := before[h.Node]; k != nil && (!k.ended.Load() || k.heard.Load() && h.skipped) {
			m.silent[h.Node] = k
			continue
		}
		k, router := &knock{failure: h.failure}, m.newRouter()
		if router.Map() != m.keys { // a switch cut the reading short, and its nodes mean nothing now
			clear(m.silent)
			return
		}
		m.silent[h.Node] = k
		router.Send(&route.Call{Wire: resp.AppendCommand(nil, "PING"), To: h.target(), Scope: route.OnNode, Waiter: k})
	}
}
