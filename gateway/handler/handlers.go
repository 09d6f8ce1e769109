package handler

import (
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
)

// handler serves a command that is not simply forwarded. Outside a transaction, the command is served by the first of
// start, publishes, answer and rewrite that is set.
type handler struct {
	// answer carries out the command and returns its reply.
	answer answerFunc
	// rewrite returns the one command that a node runs instead, or an error reply.
	rewrite rewriteFunc
	// start must see that r gets a reply, now or later.
	start func(s *session.Session, r *session.Request, args [][]byte)
	// publishes is the kind of channel that the command publishes on, or empty.
	publishes pubsub.Kind
	// plan, if not nil, adds the command to a transaction, or returns the error
	// that keeps all of it from running.
	plan func(s *session.Session, p *plan, c session.Queued) (failed []byte)

	// quick says that answer never blocks or takes long, so it runs on the loop.
	quick bool
	// immediate commands are not queued by MULTI.
	immediate bool
	// scripted says that rewrite returns one of Leasehold's own scripts. While the tenant's scripts are off, only the
	// housekeeping user can run it.
	scripted bool
	// whileSubscribed commands are open to a RESP2 subscriber.
	whileSubscribed bool
	// opensPushes says that pushes must follow the command's reply.
	opensPushes bool
}

type (
	answerFunc func(s *session.Session, args [][]byte) []byte
	// rewriteFunc takes a session.Queued even for a command that is not in a transaction.
	rewriteFunc func(s *session.Session, c session.Queued) (cmd rewritten, failed []byte)
)

// rewritten is a command for a node.
type rewritten struct {
	wire []byte
	// fallback is as in route.Call. Inside a transaction it is nil.
	fallback func() []byte
	// keys must be in one place. They alias the client's command.
	keys          [][]byte
	reads, writes bool
	// rewire is as in route.Call, and stands in for wire where that is nil.
	rewire route.Rewire
	// script is the SHA-1 of the tenant's script that the command runs, or "". For a script, grew is as in route.Call,
	// and selects says that the run may use other databases.
	script  string
	grew    route.Grew
	selects bool
}

// run calls answer, on a goroutine unless the handler is quick.
func (h *handler) run(s *session.Session, args [][]byte) []byte {
	if h.quick {
		return h.answer(s, args)
	}
	var reply []byte
	s.Block(session.Free, func() { reply = h.answer(s, args) })
	return reply
}

func handle(s *session.Session, r *session.Request) {
	spec, req := r.Spec, r.Request
	switch h := handlerOf(spec); {
	case h.start != nil:
		h.start(s, r, req.Args)
	case h.publishes != "":
		publish(s, r, h.publishes, req.Args)
	case h.answer != nil:
		if h.opensPushes {
			s.Conn.HoldPushes()
		}
		reply := h.run(s, req.Args)
		if spec.Subscribes && !resp.IsError(reply) { // CLIENT REPLY does not silence its confirmations.
			r.Silent = false
		}
		r.Reply(reply)
	default:
		if cmd, failed := h.rewrite(s, session.Queued{Spec: spec, Database: s.Database, Request: req}); failed != nil {
			r.Reply(failed)
		} else {
			sendRewritten(s, r, cmd, h.scripted)
		}
	}
}

func sendRewritten(s *session.Session, r *session.Request, cmd rewritten, scripted bool) {
	to, together := s.Locate(cmd.keys)
	if !together {
		r.Reply(s.Refuse(route.CrossSlot()))
		return
	}
	call := route.Call{Wire: cmd.wire, To: to, Writes: cmd.writes, Fallback: cmd.fallback, Rewire: cmd.rewire}
	if cmd.wire == nil {
		call.Wire = cmd.rewire(s.Router.Map(), to.Cluster)
	}
	call.Fragile = cmd.fallback != nil || s.Router.Map().Sharded() && len(cmd.keys) > 1
	if cmd.script != "" {
		call.Scripts, call.Grew = []string{cmd.script}, cmd.grew
	}
	if scripted && !s.Policy.Scripts {
		s.Drain()
		call.Housekeeping = true
		if r.Ticket != nil {
			call.Timer = r.Ticket
		}
		r.Reply(s.Router.Do(call)[0])
		return
	}
	r.Send(call, session.Use{Keys: cmd.keys, Cached: cmd.reads && s.Caching.Wanted(), Writes: cmd.writes, Untrackable: cmd.selects})
}
