package route

import (
	"slices"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

// fanOut is calls that are answered as one, and whose order among themselves does not matter.
type fanOut struct {
	router  *Router
	calls   []Call
	waiters []partWaiter
	replies [][]byte
	// copies is the buffer in which the latest replies lie.
	copies []byte
	left   int
	held   heldReplies
	// outcome gets the merge of the replies. Both are nil where the sender waits for the replies themselves.
	merge   func(replies [][]byte) []byte
	outcome Waiter
}

// partWaiter is the Waiter of one of a fanOut's calls.
type partWaiter struct {
	of    *fanOut
	index int
}

func (w *partWaiter) Answer(reply []byte) {
	f := w.of
	if f.held.add(f.router, len(reply)) {
		f.replies[w.index] = f.keep(reply)
	}
	f.left--
	if f.left == 0 {
		f.answer()
	}
}

// slowMerge is the size of replies from which merging them, or taking them apart, would hold up the loop.
const slowMerge = 1 << 20

func (f *fanOut) answer() {
	r := f.router
	switch {
	case f.outcome == nil:
		f.held.release(r)
	case f.held.overflowed:
		f.held.release(r)
		f.calls[0].trouble.Note(TooLarge())
		f.outcome.Answer(TooLarge().Reply())
	case f.held.bytes < slowMerge:
		f.held.release(r)
		f.outcome.Answer(f.merge(f.replies))
	default:
		// The merge counts as one more call, so that whoever drains the router waits for it.
		merging := &Call{Waiter: f.outcome, router: r}
		r.pending++
		r.Task.Loop().Go(func(task *loop.Task) {
			defer merging.recoverPanic()
			var reply []byte
			task.Off(func() { reply = f.merge(f.replies) })
			f.held.release(r)
			r.finish(merging, reply)
		})
	}
}

// keep returns a reply that stays valid.
func (f *fanOut) keep(reply []byte) []byte {
	if len(reply) > resp.LargeBytes {
		return reply
	}
	if len(reply) > cap(f.copies)-len(f.copies) {
		f.copies = make([]byte, 0, min(max(2*cap(f.copies), len(reply)*min(f.left, 4)), resp.LargeBytes))
	}
	from := len(f.copies)
	f.copies = append(f.copies, reply...)
	return slices.Clip(f.copies[from:])
}

// heldReplies is one command's part of the replies that a router holds for merging.
type heldReplies struct {
	bytes int
	// overflowed says that replies were dropped to stay within the limit.
	overflowed bool
}

// add accounts for bytes of replies, and reports whether they may be kept.
func (h *heldReplies) add(r *Router, bytes int) bool {
	if r.merging+bytes > r.MaxReply {
		h.overflowed = true
		return false
	}
	h.bytes, r.merging = h.bytes+bytes, r.merging+bytes
	r.Merging.Set(r.merging)
	return true
}

func (h *heldReplies) release(r *Router) {
	h.bytes, r.merging = 0, r.merging-h.bytes
	r.Merging.Set(r.merging)
}

// start sends a fanOut's calls, of which there is at least one.
func (r *Router) start(f *fanOut) {
	if !r.Task.IsOn() {
		r.Task.On(func() { r.start(f) })
		return
	}
	calls := f.calls
	f.router, f.left, f.held = r, len(calls), heldReplies{}
	f.waiters, f.replies = resized(f.waiters, len(calls)), resized(f.replies, len(calls))
	bulk := false
	for i := range calls {
		r.awaitOrder(&calls[i])
		bulk = bulk || len(calls[i].Wire) > BulkBytes
	}
	r.bulk = r.bulk || r.pending == 0 && bulk
	r.latest = r.serial + 1
	for i := range calls {
		f.waiters[i] = partWaiter{f, i}
		calls[i].answerTo(&f.waiters[i])
		r.enter(&calls[i])
	}
	for i := range calls {
		r.dispatch(&calls[i])
	}
}

// resized returns n zero values, in the memory of s if they fit.
func resized[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// Do runs calls whose order among themselves does not matter, after all earlier
// ones, and returns their replies, which belong to the caller.
func (r *Router) Do(calls ...Call) [][]byte {
	f := &fanOut{calls: calls}
	r.Task.On(func() {
		r.Drain()
		if len(calls) > 0 {
			r.start(f)
			r.Drain()
		}
	})
	replies := f.replies
	for i, reply := range replies {
		if reply == nil {
			r.Trouble.Note(TooLarge())
			replies[i] = TooLarge().Reply()
		}
	}
	return replies
}

// Pace waits until a node may be given the next step of a long job. It returns the
// step's Timer, held once and perhaps nil, or else an error reply.
type Pace func(keys *Map, to Target) (_ backend.Timer, refusal []byte)

// Step is Do for calls to one node that are a step of a long job. If it is not admitted,
// the one reply is the error.
func (r *Router) Step(calls ...Call) [][]byte {
	if r.Pace == nil || len(calls) == 0 {
		return r.Do(calls...)
	}
	r.Drain()
	timer, refusal := r.Pace(r.keys, calls[0].To)
	if refusal != nil {
		return [][]byte{refusal}
	}
	if timer != nil {
		defer timer.Release()
	}
	for i := range calls {
		calls[i].Timer = timer
	}
	return r.Do(calls...)
}
