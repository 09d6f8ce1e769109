package route

import (
	"strings"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/usage"
)

// Trouble records why one of a client's commands failed or was delayed, for the metrics. Each of the command's calls
// refers to it, because a reply is only bytes and does not carry its cause. Its methods do nothing on a nil Trouble.
type Trouble struct {
	// Cause is the latest failure, or nil.
	Cause *refusal.Error
	// Partial says that the command has failed in part, so that its reply need not be an error.
	Partial bool
	// Delay is the longest that one of its calls was held up, for DelayReason.
	DelayReason usage.Reason
	Delay       time.Duration
}

// Note records a failure. An error in the command itself never replaces another cause.
func (t *Trouble) Note(cause *refusal.Error) {
	if t != nil && (t.Cause == nil || cause.Reason != usage.CommandError) {
		t.Cause = cause
	}
}

// NotePart records an error that is only one part of the command's reply.
func (t *Trouble) NotePart(reply []byte) {
	if t == nil {
		return
	}
	t.Partial = true
	if t.Cause == nil {
		t.Cause = refusal.Parse(reply)
	}
}

func (t *Trouble) delayed(reason usage.Reason, d time.Duration) {
	if t != nil && d > t.Delay {
		t.DelayReason, t.Delay = reason, d
	}
}

// fail answers a call with one of the gateway's own errors.
func (r *Router) fail(c *Call, cause *refusal.Error) {
	c.trouble.Note(cause)
	r.finish(c, cause.Reply())
}

// scriptReason returns the cause of an error that a tenant's script returned or raised. Such an
// error is only text from the node, and an application's own may start with any word, as a rate limiter's
// does with THROTTLED. So it is put down to a node or a limit only where it has the node's or the runtime's words.
func scriptReason(e *refusal.Error) usage.Reason {
	switch {
	case strings.HasPrefix(e.Error(), ScriptStopped):
		return usage.RunawayScript
	case e.Code == refusal.OutOfMemory && strings.Contains(e.Message, "memory quota"):
		return usage.MemoryQuota
	case e.Code == refusal.OutOfMemory && strings.Contains(e.Message, "maxmemory"),
		e.Code == refusal.Throttled && strings.Contains(e.Message, "max_command_ms"),
		e.Code == refusal.CrossSlot, e.Code == refusal.NoPerm:
		return e.Reason
	}
	return usage.CommandError
}
