package route

import (
	"bytes"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/usage"
)

// CrossSlot is the error for a command whose keys are in different places.
func CrossSlot() *refusal.Error {
	return refusal.New(refusal.CrossSlot, "Keys in request don't share a hash tag; give them one, as in {user1}:a and {user1}:b, or use a tenant in mode single")
}

// CrossSlotTransaction is the error for a transaction that spans places.
func CrossSlotTransaction() *refusal.Error {
	return refusal.New(refusal.CrossSlot,
		"Keys in transaction don't share a hash tag; give them one, as in {user1}:a and {user1}:b, turn on the policy split_transactions, or use a tenant in mode single")
}

// Aborted is EXEC's error for a transaction that cause, an error, kept from running.
func Aborted(cause []byte) []byte {
	return resp.Errorf("EXECABORT Transaction discarded because of: %s", bytes.TrimPrefix(resp.Text(cause), []byte("ERR ")))
}

// TooLarge is the error for a reply that is over the limit.
func TooLarge() *refusal.Error {
	return refusal.By(usage.GatewayLimit, refusal.Generic, "the command ran, but its reply is larger than the gateway holds for one client; ask for less at a time")
}

// Unmapped is the error for keys that no node is known to serve.
func Unmapped() []byte { return unmapped().Reply() }

func unmapped() *refusal.Error { return unavailable("no node is known to serve these keys") }

// Moving is the error for keys that no node would serve by the deadline, because
// they are changing hands.
func Moving() []byte { return moving().Reply() }

func moving() *refusal.Error { return unavailable("these keys are being moved between nodes") }

// Relocating is the error for a call that a migration has fenced off, and that
// could not be sent to the new placement.
func Relocating() []byte { return relocating().Reply() }

func relocating() *refusal.Error {
	return refusal.NotNow(usage.Migration, "the tenant is being moved to other clusters")
}

// Unmetered is the error for a write whose credit did not come in time, although
// the tenant is not known to be short of memory.
func Unmetered() *refusal.Error {
	return refusal.NotNow(usage.Timeout, "the tenant's memory could not be checked in time, because its nodes or this gateway are slow")
}

// Backlogged is the error for a command that waited, unsent, for a node to answer the
// tenant's earlier ones.
func Backlogged() *refusal.Error {
	return refusal.NotNow(usage.Timeout, "the node that holds these keys has yet to answer the tenant's earlier commands")
}

// JustRecovered is the error for work that may be what has just stalled its node.
func JustRecovered() *refusal.Error {
	return unavailable("the node that holds these keys has only just come back, and takes no new script or large command for a moment")
}

// Unsized is the error for a command whose keys' sizes had to be known first.
func Unsized() *refusal.Error {
	return unavailable("the node that holds these keys did not say how large they are")
}

// Unreachable is the error for keys whose node is down.
func Unreachable() *refusal.Error {
	return unavailable("the node that holds these keys cannot be reached")
}

// Exhausted is the error for a command that needs a connection of its own, when the tenant may have no more.
func Exhausted() *refusal.Error {
	return refusal.NotNow(usage.GatewayLimit, "the tenant has too many blocked, watching or subscribed clients on this gateway")
}

func scriptsChanging() *refusal.Error {
	return refusal.NotNow(usage.NotAllowed, "the tenant's policy scripts is being changed")
}

func unavailable(cause string) *refusal.Error { return refusal.NotNow(usage.NodeDown, cause) }

// IsUnavailable reports whether a reply says that its command could not be run.
func IsUnavailable(reply []byte) bool { return string(resp.ErrorCode(reply)) == "UNAVAILABLE" }

// Unanswered reports whether a reply stands in for one that no node gave.
func Unanswered(reply []byte) bool {
	return IsUnavailable(reply) || string(resp.ErrorCode(reply)) == "TIMEOUT"
}

// FailureReply is the error for a job that got no reply.
func FailureReply(why backend.Failure) []byte { return failure(why).Reply() }

func failure(why backend.Failure) *refusal.Error {
	const unknown = "a write may have run, so retry only what is safe to repeat"
	switch why {
	case backend.Exhausted:
		return Exhausted()
	case backend.Stalling:
		return refusal.By(usage.RunawayScript, refusal.NoPerm, "this script has just stalled a node that others share, and did not run again; make it end sooner")
	case backend.NoReply:
		return refusal.New(refusal.Timeout, "no reply came within the tenant's timeout_ms; %s", unknown)
	case backend.Lost:
		return refusal.By(usage.NodeDown, refusal.Timeout, "the connection to the node broke before its reply came; %s", unknown)
	case backend.TooLarge:
		return TooLarge()
	default:
		return Unreachable()
	}
}

// notServing explains an error code with which a node refuses commands for a
// while. It returns "" for any other code.
func notServing(code string) string {
	switch code {
	case "CLUSTERDOWN":
		return "the cluster that holds these keys is down"
	case "LOADING":
		return "the node that holds these keys is starting"
	case "MASTERDOWN", "READONLY", "NOREPLICAS":
		return "the node that holds these keys is failing over"
	case "BUSY":
		return "the node that holds these keys is busy with a script"
	}
	return ""
}

// clean prepares a node's error for the tenant: it removes ScriptMark, and replaces the backend user's name with the
// tenant's. It notes the cause in trouble.
func (r *Router) clean(reply []byte, trouble *Trouble) []byte {
	// The line that the node names is most often one of the checks that were added to the script.
	if bytes.HasPrefix(reply, []byte(backend.ScriptKilled)) {
		killed := refusal.By(usage.RunawayScript, refusal.Generic,
			"%s It kept its node busy for longer than busy-reply-threshold, and had written nothing", backend.ScriptKilled[len("-ERR "):])
		trouble.Note(killed)
		return killed.Reply()
	}
	text, scripted := bytes.CutPrefix(reply[1:], []byte(ScriptMark))
	if scripted {
		reply = append([]byte{'-'}, text...)
	}
	for _, pool := range r.pools {
		if user := []byte(pool.User()); bytes.Contains(reply, user) {
			reply = bytes.ReplaceAll(reply, user, []byte(r.Name))
		}
	}
	cause := refusal.Parse(reply)
	if scripted {
		cause.Reason = scriptReason(cause)
	}
	trouble.Note(cause)
	return reply
}
