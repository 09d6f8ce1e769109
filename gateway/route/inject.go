package route

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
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
		r.fail(c, refusal.NotNow(usage.FaultRule, "the fault rule "+harm.Refusal.ID+" makes the node that holds these keys seem down"))
	} else {
		r.fail(c, refusal.By(usage.FaultRule, refusal.Generic, "the fault rule %s injected this error; the command did not run", harm.Refusal.ID))
	}
	return true
}

// finishLate answers a call after the delay of a fault rule. If the deadline comes first, the call gets TIMEOUT.
func (r *Router) finishLate(c *Call, reply []byte) {
	delay, left := c.delay, time.Until(c.deadline)+c.blocked()
	c.delay = 0
	// The reply counts against the client's bounds, or a rule could fill the gateway's memory.
	var held heldReplies
	if !held.add(r, len(reply)) {
		c.trouble.Note(TooLarge())
		reply = TooLarge().Reply()
	}
	reply = bytes.Clone(reply)
	began := time.Now()
	r.Faults.Hold(min(delay, left), func(early bool) {
		r.Task.Post(func() {
			held.release(r)
			c.trouble.delayed(usage.FaultRule, time.Since(began))
			if delay <= left || early {
				r.finish(c, reply)
				return
			}
			timeout := failure(backend.NoReply)
			timeout.Reason = usage.FaultRule
			r.fail(c, timeout)
		})
	})
}
