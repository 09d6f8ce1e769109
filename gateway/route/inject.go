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
	switch c.delay = harm.Latency; {
	case harm.Refusal == nil:
		return false
	case harm.Refusal.Kind == snapshot.FaultOutage:
		l.finish(c, unavailable("the fault rule "+harm.Refusal.ID+" makes the node that holds these keys seem down"), nil)
	default:
		l.finish(c, resp.Errorf("ERR the fault rule %s injected this error; the command did not run", harm.Refusal.ID), nil)
	}
	return true
}

// finishLate answers a call after its delay, or at its deadline as if no reply had come.
func (l *Line) finishLate(c *Call, reply []byte) {
	delay := c.delay
	if c.delay, reply = 0, bytes.Clone(reply); c.Wait == 0 && delay > time.Until(c.deadline) {
		delay, reply = time.Until(c.deadline), FailureReply(backend.NoReply)
	}
	time.AfterFunc(delay, func() { l.finish(c, reply, nil) })
}
