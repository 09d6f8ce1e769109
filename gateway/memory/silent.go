package memory

import (
	"sync/atomic"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// probe is a PING to a node that has been silent. Measurements skip the node until it answers, because each would
// otherwise wait for the timeout, and keep the writes to all other nodes waiting too.
type probe struct {
	failure         []byte
	answered, ended atomic.Bool
}

// Answer takes the reply to the PING.
func (p *probe) Answer(reply []byte) {
	p.answered.Store(!route.Unanswered(reply))
	p.ended.Store(true)
}

// watchSilent keeps a probe in flight for each node that did not answer a measurement.
func (m *meter) watchSilent(usages []*dbUsage) {
	before := m.silent
	m.silent = make(map[Node]*probe)
	for _, u := range usages {
		if !u.failed() || !route.Unanswered(u.failure) || m.silent[u.Node] != nil {
			continue
		}
		// A probe is kept if it is still in flight, or if it was answered only after this measurement skipped the
		// node.
		if p := before[u.Node]; p != nil && (!p.ended.Load() || p.answered.Load() && u.skipped) {
			m.silent[u.Node] = p
			continue
		}
		p, router := &probe{failure: u.failure}, m.withMeterTimeout(m.router())
		if router.Map() != m.keys { // A migration has switched, so the tenant no longer uses these nodes.
			clear(m.silent)
			return
		}
		m.silent[u.Node] = p
		router.Send(&route.Call{Wire: resp.AppendCommand(nil, "PING"), To: u.target(), Scope: route.OnNode, Waiter: p})
	}
}
