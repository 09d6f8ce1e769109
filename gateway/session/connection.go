package session

import (
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

func acknowledge(*session, [][]byte) []byte { return resp.OK() }

func echo(_ *session, args [][]byte) []byte { return resp.AppendBulk(nil, args[1]) }

func selectDatabase(_ *session, args [][]byte) []byte {
	if failed := keyspace.CheckDatabase(args[1]); failed != nil {
		return failed
	}
	return resp.OK()
}

func role(*session, [][]byte) []byte {
	out := resp.AppendBulk(resp.AppendArray(nil, 3), "master")
	return resp.AppendArray(resp.AppendInt(out, 0), 0)
}

func (s *session) whoAmI([][]byte) []byte { return resp.AppendBulk(nil, s.grant.Tenant.Config().Name) }

func (s *session) ping(args [][]byte) []byte {
	var message []byte
	if len(args) == 2 {
		message = args[1]
	}
	switch {
	case len(args) > 2:
		return resp.WrongArity("ping")
	case s.subscribedInRESP2():
		return resp.AppendCommand(nil, []byte("pong"), message)
	case len(args) == 2:
		return resp.AppendBulk(nil, message)
	}
	return resp.Status("PONG")
}

func (s *session) quit([][]byte) []byte {
	s.leaving = closedByClient
	return resp.OK()
}

// replyMode is the setting of CLIENT REPLY.
type replyMode uint8

const (
	repliesOn replyMode = iota
	repliesOff
	repliesSkipNext
)

func (s *session) clientReply(r *request, args [][]byte) {
	switch {
	case command.Is(args[2], "on"):
		s.replies, r.silent = repliesOn, false
	case command.Is(args[2], "off"):
		s.replies, r.silent = repliesOff, true
	case command.Is(args[2], "skip"):
		if r.silent = true; s.replies != repliesOff {
			s.replies = repliesSkipNext
		}
	default:
		r.answer(resp.SyntaxError())
		return
	}
	r.answer(resp.OK())
}
