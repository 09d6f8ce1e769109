package session

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/route"
)

// keptBytes is the largest buffer that a request keeps for its next use.
const keptBytes = backend.LargeWire

// request is one command's place in the order of replies.
type request struct {
	// Set before the command starts.
	outbox  *outbox
	metrics *metrics.Tenant // nil before sign-in
	size    int             // of the command
	silent  bool            // the client wants no reply
	call    route.Call
	wire    []byte // room for the call's own copy of the command

	// lostTrack is set before the answer, by the goroutine that gives it.
	lostTrack bool

	// outbox.mu guards the rest.
	done   bool
	reply  []byte
	pushes []byte // to follow the reply
}

// Answer gives the reply, after which the request must not be used.
func (r *request) Answer(reply []byte, batch *backend.Batch) {
	if o := r.outbox; o.complete(r, reply, true) {
		batch.Add(o)
	}
}

// answer is Answer for the session's own goroutine, which flushes before it reads.
func (r *request) answer(reply []byte) { r.outbox.complete(r, reply, false) }

// LoseTrack has the client's whole cache invalidated after the reply.
func (r *request) LoseTrack() { r.lostTrack = true }

func (r *request) reset() {
	*r = request{wire: reusable(r.wire), reply: reusable(r.reply)}
}

func reusable(buf []byte) []byte {
	if cap(buf) > keptBytes {
		return nil
	}
	return buf[:0]
}
