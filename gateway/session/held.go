package session

import (
	"time"

	"example.com/leasehold/internal/usage"
)

// leastHold is the shortest wait that counts. Asking a policy off the loop can take nearly as long by itself.
const leastHold = time.Millisecond

// hold is how long a command has been held up, and why. It is zero for one that has not been.
type hold struct {
	reason usage.Reason
	time   time.Duration
}

// add adds a wait. If the one before had another reason, it is replaced and returned.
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

// stopTiming ends the latency of a command that is about to block for as long as it has asked to. One that was
// not held up has none. It must be called on the loop.
func (r *Request) stopTiming() {
	if s := r.session; r.held.time > 0 && !r.arrived.IsZero() && !r.answered {
		s.tally.countLatency(s.Now().Sub(r.arrived))
	}
	r.arrived, r.started = time.Time{}, time.Time{}
}
