package memory

import (
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// probe is a PING to a node that has been silent. Readings leave the node out
// until it answers, or each would keep the writes to all other nodes waiting.
type probe struct {
	failure      []byte
	answered, ended atomic.Bool
}

// Answer takes the reply to the PING.
func (k *probe) Answer(reply []byte) {
	k.answered.Store(!route.Unanswered(reply))
	k.ended.Store(true)
}

// watchSilent keeps a probe under way for each node that did not answer a reading.
func (m *meter) watchSilent(usages []*dbUsage) {
	before := m.silent
	m.silent = make(map[Node]*probe)
	for _, u := range usages {
		if !u.failed() || !route.Unanswered(u.failure) || m.silent[u.Node] != nil {
			continue
		}
		if k := before[u.Node]; k != nil && (!k.ended.Load() || k.answered.Load() && u.skipped) {
			m.silent[u.Node] = k
			continue
		}
		k, router := &probe{failure: u.failure}, m.withMeterTimeout(m.router())
		if router.Map() != m.keys { // a switch cut the reading short, and its nodes mean nothing now
			clear(m.silent)
			return
		}
		m.silent[u.Node] = k
		router.Send(&route.Call{Wire: resp.AppendCommand(nil, "PING"), To: u.target(), Scope: route.OnNode, Waiter: k})
	}
}
