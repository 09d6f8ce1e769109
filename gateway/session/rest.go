package session

import "time"

const (
	// A connection that is silent for restAfter gives up buffers of over restingBytes.
	restAfter    = time.Second
	restingBytes = 2 << 10
)

// rest is how a session notices silence. Moving the read deadline for every read would cost
// too much, so it is set once and looked at when it passes.
type rest struct {
	// due says that the deadline is set, and heard that there has been input since.
	due, heard bool
}

// planRest comes before a wait for input, and before the look at draining, whose own deadline it
// may overwrite. A TLS handshake cannot be interrupted, so it waits for sign-in.
func (s *session) planRest() {
	if s.rest.heard && !s.rest.due && s.grant.Tenant != nil {
		s.rest = rest{due: true}
		_ = s.socket.SetReadDeadline(time.Now().Add(restAfter)) // the read fails too
	}
}

// cancelRest takes the deadline away.
func (s *session) cancelRest() {
	if s.rest.due {
		s.rest.due = false
		_ = s.socket.SetReadDeadline(time.Time{})
	}
}

// takeRest follows a read that met its deadline.
func (s *session) takeRest() {
	if s.cancelRest(); !s.rest.heard {
		s.reader.Shrink(restingBytes)
		s.rest.heard = !s.outbox.shrink(restingBytes)
	}
}

// shrink drops spare buffers of over size, and reports whether nothing was under way.
func (o *outbox) shrink(size int) (quiet bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.ready) == 0 && cap(o.ready) > size {
		o.ready = nil
	}
	if cap(o.spare) > size {
		o.spare = nil
	}
	return o.queue.Len()+o.held == 0
}
