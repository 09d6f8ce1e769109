package handler

import (
	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

func acknowledge(*session.Session, [][]byte) []byte { return resp.OK() }

func echo(_ *session.Session, args [][]byte) []byte { return resp.AppendBulk(nil, args[1]) }

func role(*session.Session, [][]byte) []byte {
	out := resp.AppendBulk(resp.AppendArray(nil, 3), "master")
	return resp.AppendArray(resp.AppendInt(out, 0), 0)
}

func whoAmI(s *session.Session, _ [][]byte) []byte {
	return resp.AppendBulk(nil, s.Tenant.Config().Name)
}

func ping(s *session.Session, args [][]byte) []byte {
	var message []byte
	if len(args) == 2 {
		message = args[1]
	}
	switch {
	case len(args) > 2:
		return resp.WrongArity("ping")
	case subscribedInRESP2(s):
		return resp.AppendCommand(nil, []byte("pong"), message)
	case len(args) == 2:
		return resp.AppendBulk(nil, message)
	}
	return resp.Status("PONG")
}

func quit(s *session.Session, _ [][]byte) []byte {
	s.Conn.Leave(connection.ClosedByClient)
	return resp.OK()
}

func clientReply(s *session.Session, r *session.Request, args [][]byte) {
	switch {
	case command.Is(args[2], "on"):
		s.Replies, r.Silent = session.RepliesOn, false
	case command.Is(args[2], "off"):
		s.Replies, r.Silent = session.RepliesOff, true
	case command.Is(args[2], "skip"):
		r.Silent = true
		if s.Replies != session.RepliesOff {
			s.Replies = session.RepliesSkipNext
		}
	default:
		r.Reply(resp.SyntaxError())
		return
	}
	r.Reply(resp.OK())
}
