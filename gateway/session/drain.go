package session

import (
	"context"
	"math/rand/v2"
	"time"
)

// Drain has every session, those to come too, close between two commands at a
// random time within spread, so that clients do not all reconnect at once. One that is
// blocked then has blockedFor more, so that a busy worker loses no element.
func (srv *Server) Drain(spread, blockedFor time.Duration) {
	srv.drainBy, srv.blockedFor = time.Now().Add(spread), blockedFor
	srv.startDrain()
}

// Sessions returns the number of open connections.
func (srv *Server) Sessions() int64 { return srv.sessions.Load() }

// awaitDrain has the session told when it is its turn to close.
func (s *session) awaitDrain() (stop func() bool) {
	return context.AfterFunc(s.server.draining, func() {
		select {
		case <-s.ctx.Done():
		case <-time.After(rand.N(max(time.Until(s.server.drainBy), 1))):
			s.draining.Store(true)
			_ = s.socket.SetReadDeadline(time.Unix(0, 1)) // fails only once the socket is closed
		}
	})
}

// drained reports whether the session should close instead of reading on. One
// that is inside a transaction, or has sent part of a lone command, may finish it.
func (s *session) drained() bool {
	if !s.draining.Load() {
		return false
	}
	// A TLS handshake that was interrupted cannot go on, so sign-in is not waited for.
	if s.grant.Tenant == nil || s.multi == nil && s.watch == nil && (s.batch.commands > 0 || !s.inputWaits()) {
		return true
	}
	_ = s.socket.SetReadDeadline(time.Time{})
	return false
}
