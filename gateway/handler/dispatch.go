package handler

import (
	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// Just parsing a command of more than heavyArgs arguments or heavyBytes would hold up the loop's other clients, so such
// a command is served on a goroutine.
const heavyArgs, heavyBytes = 1024, 256 << 10

// client adapts a session to connection.Handler.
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
	// CLIENT CACHING applies only to the next command, or to the next transaction.
	if s.Caching.Asked && s.Multi == nil && (!known || !spec.KeepsCaching) {
		s.Caching.Asked = false
	}
}

func isHeavy(s *session.Session, r *session.Request) bool {
	runsHeavyTransaction := s.Multi != nil && s.Multi.Bytes > heavyBytes && r.Spec != nil && r.Spec.RunsTransaction
	return len(r.Args) > heavyArgs || len(r.Wire) > heavyBytes || runsHeavyTransaction
}

// serve checks a command, applies the tenant's limits, and then queues, answers or forwards it.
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
	if r.Estimated != nil {
		admission.Reconcile(s)
	}
}
