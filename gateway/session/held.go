package session

import (
	"time"

	"example.com/leasehold/internal/usage"
)

// leastHold is the shortest wait that counts. Asking a policy off the loop can take nearly as long by itself.
const leastHold = time.Millisecond

// hold is how long a command has been held up by a limit, and by which. It is zero for a command that has not waited.
type hold struct {
	reason usage.Reason
	time   time.Duration
}

// add adds a wait. If the previous wait had another reason, add starts afresh and returns the previous one.
func (h *hold) add(reason usage.Reason, d time.Duration) (replaced hold) {
	if h.reason != reason {
		replaced, *h = *h, hold{reason: reason}
	}
	h.time += d
	return replaced
}

// HeldUp says that a quota, a guard or a switch has just kept the client waiting. That counts for the present
// command, and for all that the client has sent behind it.
func (s *Session) HeldUp(reason usage.Reason, d time.Duration) {
	if d < leastHold {
		return
	}
	s.Task.On(func() {
		s.Batch.held.add(reason, d)
		s.Batch.heldUntil = s.Now()
		if r := s.Request; r != nil {
			s.tally.countHold(r.held.add(reason, d))
			r.arrived = s.Batch.arrived
		}
	})
}

// stopTiming stops measuring the latency of a command that is about to block for as long as the client asked. It counts
// the time so far only if the command was held up. It must be called on the loop.
func (r *Request) stopTiming() {
	if s := r.session; r.held.time > 0 && !r.arrived.IsZero() && !r.answered {
		s.tally.countLatency(s.Now().Sub(r.arrived))
	}
	r.arrived, r.started = time.Time{}, time.Time{}
}
