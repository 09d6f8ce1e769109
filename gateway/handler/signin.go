package handler

import (
	"example.com/leasehold/gateway/introspect"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

func auth(s *session.Session, args [][]byte) []byte {
	user := []byte("default")
	switch len(args) {
	case 2:
	case 3:
		user = args[1]
	default:
		return resp.SyntaxError()
	}
	if failed := s.SignIn(user, args[len(args)-1], ""); failed != nil {
		return failed
	}
	return resp.OK()
}

func hello(s *session.Session, args [][]byte) []byte {
	version := s.Version
	if len(args) > 1 {
		n, ok := resp.ParseInt(args[1])
		if !ok {
			return resp.Errorf("ERR Protocol version is not an integer or out of range")
		}
		if n != int64(resp.V2) && n != int64(resp.V3) {
			return resp.Errorf("NOPROTO unsupported protocol version")
		}
		version = resp.Version(n)
	}
	var credentials [][]byte
	var name []byte
	var named bool
	for rest := args[min(2, len(args)):]; len(rest) > 0; {
		switch {
		case command.Is(rest[0], "auth") && len(rest) >= 3:
			credentials, rest = rest[1:3], rest[3:]
		case command.Is(rest[0], "setname") && len(rest) >= 2:
			if failed := introspect.CheckLabel("Client names", rest[1]); failed != nil {
				return failed
			}
			name, named, rest = rest[1], true, rest[2:]
		default:
			return resp.Errorf("ERR Syntax error in HELLO option '%s'", resp.Clip(rest[0]))
		}
	}
	switch {
	case version != s.Version && s.Executing:
		return resp.Errorf("ERR a transaction cannot change the protocol; send HELLO outside it")
	case credentials != nil:
		if failed := s.SignIn(credentials[0], credentials[1], string(name)); failed != nil {
			return failed
		}
	case s.Tenant == nil:
		return resp.Errorf("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	if named {
		s.Rename(name)
	}
	s.SetProtocol(version)
	return greeting(s)
}

func greeting(s *session.Session) []byte {
	out := s.Version.AppendMap(nil, 7)
	out = resp.AppendBulks(out, "server", introspect.ServerName, "version", introspect.ServerVersion, "proto")
	out = resp.AppendInt(out, s.Version)
	out = resp.AppendInt(resp.AppendBulk(out, "id"), s.ID())
	out = resp.AppendBulks(out, "mode", introspect.ServerMode(s), "role", "master", "modules")
	return resp.AppendArray(out, 0)
}

// reset returns the connection to how it began, which is not signed in.
func reset(s *session.Session, r *session.Request, _ [][]byte) {
	r.Silent = r.Silent && s.Replies != session.RepliesOff // A SKIP before it still holds.
	s.SignOut()
	r.Reply(resp.Status("RESET"))
}
