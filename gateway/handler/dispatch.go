// Package handler serves a client's commands. Handle takes each through the checks and the
// tenant's policies, and then forwards it or gives it to its own handler.
package handler

import (
	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// A command with more than heavyArgs arguments or heavyBytes takes long enough to look
// at that it would hold up the loop's other clients, so it is served off the loop.
const heavyArgs, heavyBytes = 1024, 256 << 10

// client is a session as the handler of its connection.
type client struct{ *session.Session }

// New returns the handler of a session's connection.
func New(s *session.Session) connection.Handler { return client{s} }

// Handle starts one command.
func (c client) Handle(req *resp.Request) {
	s := c.Session
	spec, known := command.Commands().Find(req.Args)
	r := s.Begin(spec, known, req)
	defer r.End()
	switch {
	case s.Conn.Ended(): // Its credential may have been revoked while the command waited to be taken up.
		r.Reply(nil)
	case isHeavy(s, r):
		s.Block(session.Free, func() { serve(s, r, known) })
	default:
		serve(s, r, known)
	}
	if s.Caching.Asked && s.Multi == nil && (!known || !spec.KeepsCaching) {
		s.Caching.Asked = false
	}
}

func isHeavy(s *session.Session, r *session.Request) bool {
	runsHeavyTransaction := s.Multi != nil && s.Multi.Bytes > heavyBytes && r.Spec != nil && r.Spec.RunsTransaction
	return len(r.Args) > heavyArgs || len(r.Wire) > heavyBytes || runsHeavyTransaction
}

func serve(s *session.Session, r *session.Request, known bool) {
	spec := r.Spec
	if refused := check(s, spec, known, r.Args); refused != nil {
		if s.Tenant != nil {
			admission.ChargeRefused(s, r)
		}
		r.Reply(refuse(s, spec, refused))
		return
	}
	if s.Tenant == nil {
		handle(s, r)
		return
	}

	r.Keys = spec.AppendDataKeys(r.Keys, r.Args)
	r.KeepKey()
	if refused := admission.Admit(s, r); refused != nil {
		r.Reply(refuse(s, spec, refused))
		return
	}
	if s.Multi != nil && !handlerOf(spec).immediate {
		r.Reply(queue(s, r))
		return
	}

	if len(r.Keys) > 1 {
		noteCommandAcrossTags(s, spec, r.Keys)
	}
	s.Mirror(s.Database, spec, r.Args, true)
	r.Admitted()
	switch {
	case r.FromCache():
	case spec.Handling == command.Handled:
		handle(s, r)
	default:
		r.Forward()
	}
	if r.Unsure != nil {
		admission.Reconcile(s)
	}
}
