package route

import (
	"bytes"
	"slices"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

// Observer learns the state in which a call found some of its keys. In RESP3, the call's node
// tracks those keys from then on.
type Observer interface {
	// Probe returns the script that describes the keys.
	Probe() []byte
	// Observed is called once, before the call is answered, with the script's replies from just
	// before and just after the call. They are nil where the node does not track the keys.
	Observed(before, after []byte)
}

// Observe returns the Observer of a call that reads and writes the keys given, or nil if it needs none.
type Observe func(reads, writes [][]byte) Observer

// Tracking is what a router needs for calls that have an Observer.
type Tracking struct {
	// Admitted, if not nil, returns the timer for a tracked call to a node, if the call has none of its own. If that is
	// nil too, Timer is used, which may also be nil.
	Admitted func(backend.Node) backend.Timer
	Timer    backend.Timer
	// NoTouch keeps tracked calls from changing idle times. It stays on for all later calls on their connections.
	NoTouch bool
}

// trackedCall stands between a call and both its node and its Waiter. It sends the call in a
// transaction with the Observer's script, so that nothing can change the keys between the two.
type trackedCall struct {
	call     *Call
	waiter   Waiter
	observer Observer
	noTouch  bool
	// untracked says that the call's connection is in RESP2, in which a node tracks nothing.
	untracked bool
	// denied says that the node has refused the script to the call's user.
	denied bool
	// before and after are from the latest attempt.
	before, after []byte
}

// Track gives a call an Observer, unless that is nil. The call's Waiter and Timer must be
// set already, if it is to have them.
func (r *Router) Track(c *Call, observer Observer) {
	if observer == nil {
		return
	}
	t := &trackedCall{call: c, waiter: c.Waiter, observer: observer, noTouch: r.Tracking.NoTouch}
	c.Housekeeping = c.Housekeeping || !r.policy.Scripts && r.Housekeeping != nil
	t.untracked = r.Version == resp.V2
	c.Waiter = t
	if c.Timer == nil && r.Tracking.Admitted != nil {
		c.Timer = r.Tracking.Admitted(r.keys.Node(c.To))
	}
	if c.Timer == nil {
		c.Timer = r.Tracking.Timer
	}
}

// answerTo sets the Waiter of a call that may be tracked.
func (c *Call) answerTo(waiter Waiter) {
	if t, tracked := c.Waiter.(*trackedCall); tracked {
		t.waiter = waiter
	} else {
		c.Waiter = waiter
	}
}

const (
	multiCommand   = "*1\r\n$5\r\nMULTI\r\n"
	execCommand    = "*1\r\n$4\r\nEXEC\r\n"
	noTouchCommand = "*3\r\n$6\r\nCLIENT\r\n$8\r\nNO-TOUCH\r\n$2\r\nON\r\n"
)

// isTransaction reports whether the call is MULTI, some commands and EXEC. Otherwise it is one command.
func (t *trackedCall) isTransaction() bool { return t.call.Skip > 0 }

// wrap changes the job of the call's next attempt.
func (t *trackedCall) wrap(job *backend.Job) {
	t.before, t.after = nil, nil
	if t.denied || t.call.asking() { // ASKING and CLIENT CACHING each apply to the next command alone.
		return
	}
	body, commands := job.Wire, 1
	if t.isTransaction() {
		body, commands = body[len(multiCommand):len(body)-len(execCommand)], job.Skip-1
	}
	probe := t.observer.Probe()
	var first, before []byte
	if t.noTouch {
		first, commands = []byte(noTouchCommand), commands+1
	}
	if !t.untracked {
		first, commands = append(first, cachingYes...), commands+1
	}
	if t.call.Writes {
		before, commands = probe, commands+1
	}
	job.Wire = slices.Concat(first, []byte(multiCommand), before, body, probe, []byte(execCommand))
	job.Skip = commands + 2 // MULTI and the last probe
	job.Tracked, job.Receiver = !t.untracked, t
}

// Received gives the call the reply that it would have got by itself.
func (t *trackedCall) Received(reply, refusal []byte) {
	if len(reply) < slowMerge {
		t.unwrap(reply, refusal, resp.Elements(reply))
		return
	}
	refusal = slices.Clone(refusal)
	t.call.router.Task.Loop().Go(func(task *loop.Task) {
		var replies [][]byte
		task.Off(func() { replies = resp.Elements(reply) })
		t.unwrap(reply, refusal, replies)
	})
}

// unwrap takes the reply to EXEC, and its elements.
func (t *trackedCall) unwrap(reply, refusal []byte, replies [][]byte) {
	if replies == nil {
		// A node hears that the tenant's scripts are off before the gateway does. A fenced user is denied EXEC too.
		if fenced(refusal) && bytes.Contains(refusal, []byte("'eval_ro'")) && !fenced(reply) {
			defer t.call.recoverPanic()
			t.denied = true
			t.call.retryOrFail(scriptsChanging(), false)
			return
		}
		if refusal != nil && !t.isTransaction() && string(resp.ErrorCode(reply)) == "EXECABORT" {
			reply = refusal
		}
		t.call.Received(reply, refusal)
		return
	}
	before, after := replies[len(replies)-1], replies[len(replies)-1]
	replies = replies[:len(replies)-1]
	if t.call.Writes {
		before, replies = replies[0], replies[1:]
	}
	if refusal == nil {
		t.before, t.after = slices.Clone(before), slices.Clone(after)
	}
	if t.isTransaction() {
		t.call.Received(resp.Array(replies), nil)
	} else {
		t.call.Received(replies[0], nil)
	}
}

func (t *trackedCall) Failed(why backend.Failure) { t.call.Failed(why) }

func (t *trackedCall) Answer(reply []byte) {
	t.observer.Observed(t.before, t.after)
	if t.waiter != nil {
		t.waiter.Answer(reply)
	}
}
