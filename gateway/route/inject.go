package route

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

func (r *Router) subject(cluster int, node string) fault.Subject {
	c := r.keys.Clusters[cluster]
	return fault.Subject{Command: r.Command, Cluster: c.Config().Name, Node: c.Label(node)}
}

// inject applies the tenant's fault rules to a call, and reports whether that
// has answered it.
func (r *Router) inject(c *Call, node string) (answered bool) {
	harm := r.Faults.Draw(r.Task.Loop().Now(), r.subject(c.To.Cluster, node))
	if harm.Refusal == nil {
		c.delay = harm.Latency
		return false
	}
	if c.Via != nil && c.Via.watching {
		c.Via.abandon() // no EXEC will end the watch, and the next borrower would inherit it
	}
	if harm.Refusal.Kind == snapshot.FaultOutage {
		r.finish(c, unavailable("the fault rule "+harm.Refusal.ID+" makes the node that holds these keys seem down"))
	} else {
		r.finish(c, resp.Errorf("ERR the fault rule %s injected this error; the command did not run", harm.Refusal.ID))
	}
	return true
}

// finishLate answers a call after its delay, or at its deadline as if no reply had come.
func (r *Router) finishLate(c *Call, reply []byte) {
	delay, left := c.delay, time.Until(c.deadline)+c.blocked()
	c.delay = 0
	// The reply counts against the client's bounds, or a rule could fill the gateway's memory.
	var held heldReplies
	if !held.add(r, len(reply)) {
		reply = TooLarge()
	}
	reply = bytes.Clone(reply)
	r.Faults.Hold(min(delay, left), func(early bool) {
		r.Task.Post(func() {
			held.release(r)
			if delay > left && !early {
				reply = FailureReply(backend.NoReply)
			}
			r.finish(c, reply)
		})
	})
}
