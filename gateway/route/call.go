package route

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// Waiter gets the reply to a call, exactly once.
type Waiter interface {
	// Answer is called on the loop. The reply is valid only during the call, unless it
	// is longer than resp.LargeBytes. A failure comes as an error reply.
	Answer(reply []byte)
}

// Call is a command, or commands that run together, bound for one node. From
// Send until its Waiter is answered, it and its bytes belong to the Router.
type Call struct {
	Wire []byte
	// Skip is the number of replies that come before the one that matters.
	Skip int
	To   Target
	// Scope says whether the call means the same on another placement. Aim, if not
	// nil, returns its target there, in place of its keys.
	Scope Scope
	Aim   func(*Map) Target
	// Writes says that the call may change keys.
	Writes bool
	// ReplicaOK says that the call is a read that a replica may serve, if the policy allows it.
	ReplicaOK bool
	// Fragile says that a node may refuse this call and yet run a later one on
	// the same key. That holds for a call on several keys of a slot that is on
	// the move, and for one with a Fallback.
	Fragile bool
	// Fallback returns the command to send where the node does not have the script.
	Fallback func() []byte
	// Scripts names the tenant's scripts that the call runs. Grew, if not nil,
	// says that it is one script alone.
	Scripts []string
	Grew    Grew
	// Rewire is set if Wire depends on the placement, as it does for a script or a database's number. It encodes the
	// command again after a switch, in a form that needs no Fallback.
	Rewire Rewire
	// Housekeeping says that the call takes the housekeeping user's connections. It then keeps no order with others.
	Housekeeping bool
	// Timer, if not nil, hears how long nodes take over the call. It is held until the answer.
	Timer backend.Timer
	// Wait is how long the node may block before it answers.
	Wait time.Duration
	// Via, if not nil, supplies the connection in place of a shared one.
	Via    *DedicatedConn
	Waiter Waiter

	// The router sets the rest.
	router   *Router
	policy   *snapshot.Policy
	trouble  *Trouble
	serial   uint64 // its position among the router's calls
	deadline time.Time
	// node is the address to which the latest attempt went.
	node string
	// onReplica says that the first attempt may go to a replica. Later ones do not.
	onReplica bool
	retries   uint8
	delay     time.Duration // injected
	// blocking is nil unless the call has a Wait.
	blocking *blocking
	// rejection is nil until a node has rejected the call.
	rejection *rejection
}

// Rewire returns a command as it must be sent to one of a placement's clusters.
type Rewire func(m *Map, cluster int) []byte

// blocking is how much of its Wait a call has used.
type blocking struct {
	// since is when the latest attempt began, and earlier is what those before it used.
	since   time.Time
	earlier time.Duration
}

// rejection says why a node did not run a call, and how to send it again.
type rejection struct {
	// count is the number of times that the call has been rejected.
	count int
	// node is where to go instead, if the topology lists it. asking says that ASKING must come first.
	node   string
	asking bool
	// later says that the call must pause first, because it would be rejected again at once.
	later bool
	// failure is the error that a retry is for, or nil.
	failure *refusal.Error
	// fenced says that a migration's switch has taken the permissions of this placement's user.
	fenced bool
	// restores says that the denied command is RESTORE, which tenantd also withholds outside a migration.
	restores bool
}

// Received implements backend.Receiver. It passes a node's reply to the Waiter, or has the call sent again if the reply
// shows that it did not run.
func (c *Call) Received(reply, refused []byte) {
	defer c.recoverPanic()
	if c.Grew != nil {
		reply = c.Grew.unwrap(reply, c.router.Version)
	}
	if reply[0] != '-' {
		c.router.finish(c, reply)
		return
	}
	if refused != nil && string(resp.ErrorCode(reply)) == "EXECABORT" {
		reply = refused // what aborted the transaction decides what to do
	} else {
		refused = nil
	}
	cluster := c.router.keys.Clusters[c.To.Cluster]
	switch code := string(resp.ErrorCode(reply)); {
	case code == "MOVED" || code == "ASK":
		node := cluster.Redirect(c.node, redirectTarget(reply), c.To.Slot, code == "ASK")
		c.sendAgain(rejection{node: node, asking: code == "ASK" && node != ""})
	case c.router.Succession != nil && fenced(reply):
		c.sendAgain(rejection{fenced: true, restores: bytes.Contains(reply, []byte("'restore'"))})
	case code == "TRYAGAIN":
		c.sendAgain(rejection{later: true})
	case code == "NOSCRIPT" && c.Fallback != nil:
		c.Wire, c.Fallback = c.Fallback(), nil
		var same rejection
		if c.rejection != nil {
			same = rejection{node: c.rejection.node, asking: c.rejection.asking}
		}
		c.sendAgain(same)
	case notServing(code) != "":
		cluster.RefreshWithout(c.node)
		c.retryOrFail(unavailable(notServing(code)), false)
	case refused != nil:
		c.router.finish(c, Aborted(c.router.clean(refused, c.trouble)))
	default:
		c.router.finish(c, c.router.clean(reply, c.trouble))
	}
}

// Failed implements backend.Receiver. It retries a call that got no reply if that is safe, and otherwise answers it
// with an error.
func (c *Call) Failed(why backend.Failure) {
	defer c.recoverPanic()
	if why == backend.NoReply && c.Writes {
		c.router.overdue = true
	}
	if c.Via != nil && c.Via.watching && why == backend.Unreachable {
		c.router.finish(c, c.router.Version.AppendNullArray(nil))
		return
	}
	if why == backend.Unreachable && c.router.Replaced() && time.Now().Before(c.heldUntil()) {
		c.sendAgain(rejection{fenced: true}) // the old placement's users have been deleted since
	} else if why == backend.Unreachable || why == backend.Lost {
		c.retryOrFail(failure(why), why == backend.Lost)
	} else {
		c.router.fail(c, failure(why))
	}
}

// sendAgain parks a call that did not run, for the recovery task to send again.
func (c *Call) sendAgain(d rejection) {
	if c.Via != nil && c.Via.watching {
		// A watch does not move with its keys, so EXEC must report a conflict.
		c.router.finish(c, c.router.Version.AppendNullArray(nil))
		return
	}
	if blocked := c.blocked(); blocked > 0 {
		c.deadline, c.blocking.earlier = c.deadline.Add(blocked), c.blocking.earlier+blocked
	}
	c.router.park(c, d)
}

// blocked returns how much of its Wait the latest attempt has used.
func (c *Call) blocked() time.Duration {
	if c.blocking == nil || c.blocking.since.IsZero() {
		return 0
	}
	return min(time.Since(c.blocking.since), c.Wait)
}

// asking reports whether the call's next attempt follows an ASK.
func (c *Call) asking() bool { return c.rejection != nil && c.rejection.asking }

// redirectTarget returns the address in "-MOVED 3999 10.0.0.1:6381", or "" if it has no host.
func redirectTarget(reply []byte) string {
	text := resp.Text(reply)
	return engine.JoinEndpoint(string(text[bytes.LastIndexByte(text, ' ')+1:]))
}

// cachingYes asks a node to track the keys that the next command reads.
const cachingYes = "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n"
