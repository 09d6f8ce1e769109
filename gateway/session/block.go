package session

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

// block runs a request's call that may wait for data, on a connection of its own. It
// returns when the call is answered or the client has gone.
func (s *session) block(r *request) {
	call, blocked := &r.call, &s.grant.Tenant.Blocked
	if refusal := blocked.Add(len(s.keys)); refusal != nil {
		r.answer(refusal)
		return
	}
	defer blocked.Remove(len(s.keys))
	s.settle() // earlier commands are on another connection
	s.cancelRest()
	invalidation := s.cancelRead(call.Wire)
	lease := new(route.Lease)
	call.Via = lease
	s.line.Send(call)
	s.line.Flush()
	s.describe(true)

	defer context.AfterFunc(s.ctx, func() {
		s.outbox.close() // or a client that has half-closed could read the call's failure
		lease.Abandon()
	})()
	var answered atomic.Bool
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer contain(s.crash)
		if why := s.watchClient(&answered); why != "" {
			s.end(why)
		}
	}()
	s.line.Drain()
	answered.Store(true)
	if invalidation != nil {
		s.outbox.Push(invalidation, nil)
	}
	// A failure here means that the socket is closed, which also ends the read.
	_ = s.socket.SetReadDeadline(time.Unix(0, 1))
	<-watched
	_ = s.socket.SetReadDeadline(time.Time{})
	lease.Return()
	s.endBatch()
	s.describe(false)
}

// watchClient returns why a blocked client's connection must close, or "" once it
// is answered. Both that and a drain interrupt it by the read deadline.
func (s *session) watchClient(answered *atomic.Bool) closeReason {
	for cutOff := (time.Time{}); ; {
		if s.draining.Load() {
			if cutOff.IsZero() {
				cutOff = time.Now().Add(s.server.blockedFor)
			}
			_ = s.socket.SetReadDeadline(cutOff)
		}
		if answered.Load() {
			return ""
		}
		if !cutOff.IsZero() && !time.Now().Before(cutOff) {
			return shutdown
		}
		if why := s.readAhead(); why != "" {
			return why
		}
	}
}

// readAhead buffers input, which is the only way to notice that the client has
// gone. It returns "" when the read deadline stops it.
func (s *session) readAhead() closeReason {
	for s.reader.Buffered() <= s.server.Limits.Request.RequestBytes {
		if err := s.fill(); errors.Is(err, os.ErrDeadlineExceeded) {
			return ""
		} else if err != nil {
			return closedByClient
		}
	}
	return tooMuchInput
}

// pinStreams returns an XREAD with each $ replaced by the ID that it stands for now.
// Sent again after a redirect or a switch, $ would skip what was added meanwhile.
func (s *session) pinStreams(req resp.Request) resp.Request {
	args := slices.Clone(req.Args)
	_, streams := command.StreamOptions(args)
	keys, ids := streams[:len(streams)/2], streams[len(streams)/2:]
	if len(keys) != len(ids) || !slices.ContainsFunc(ids, func(id []byte) bool { return string(id) == "$" }) {
		return req
	}
	s.flush()
	for i, last := range s.line.LastEntries(keys) {
		if last != nil && string(ids[i]) == "$" {
			ids[i] = last
		}
	}
	return resp.Request{Args: args, Wire: resp.AppendCommand(nil, args...)}
}
