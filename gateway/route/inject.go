package route

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

func (l *Line) subject(cluster int, node string) fault.Subject {
	c := l.keys.Clusters[cluster]
	return fault.Subject{Command: l.Command, Cluster: c.Config().Name, Node: c.Label(node)}
}

// inject applies the tenant's fault rules to a call, and reports whether that
// has answered it.
func (l *Line) inject(c *Call, node string) (answered bool) {
	harm := l.Faults.Draw(l.now, l.subject(c.To.Cluster, node))
	if harm.Refusal == nil {
		c.delay = harm.Latency
		return false
	}
	if c.Via != nil && c.Via.watching {
		c.Via.Abandon() // no EXEC will end the watch, and the next borrower would inherit it
	}
	if harm.Refusal.Kind == snapshot.FaultOutage {
		l.finish(c, unavailable("the fault rule "+harm.Refusal.ID+" makes the node that holds these keys seem down"), nil)
	} else {
		l.finish(c, resp.Errorf("ERR the fault rule %s injected this error; the command did not run", harm.Refusal.ID), nil)
	}
	return true
}

// finishLate answers a call after its delay, or at its deadline as if no reply had come.
func (l *Line) finishLate(c *Call, reply []byte) {
	delay, left := c.delay, time.Until(c.deadline)
	if c.delay = 0; c.Wait > 0 && !c.sentAt.IsZero() {
		left += min(time.Since(c.sentAt), c.Wait)
	}
	// The reply counts against the client's bounds, or a rule could fill the gateway's memory.
	var held holding
	if !held.hold(l, len(reply)) {
		reply = TooLarge()
	}
	reply = bytes.Clone(reply)
	l.Faults.Hold(min(delay, left), func(early bool) {
		held.release(l)
		if delay > left && !early {
			reply = FailureReply(backend.NoReply)
		}
		l.finish(c, reply, nil)
	})
}
