package handler

import (
	"strings"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/introspect"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// check returns the error for a command that will not run, in the order that
// Valkey checks, or nil.
func check(s *session.Session, spec *command.Spec, known bool, args [][]byte) *refusal.Error {
	switch {
	case spec == nil:
		return unknownCommand(s, args)
	case !known:
		return refusal.Malformed("unknown subcommand '%s'. Try %s HELP.", resp.Clip(args[1]), strings.ToUpper(spec.Name))
	case !spec.Accepts(len(args)):
		return refusal.Malformed(resp.WrongArityFormat, spec.Name)
	case s.Tenant == nil && !spec.NoSignIn:
		return refusal.New(refusal.NoAuth, "Authentication required.")
	case s.Multi != nil && spec.NoTransaction:
		return refusal.Malformed("Command '%s' not allowed inside a transaction", spec.Name)
	case spec.Handling == command.Refused:
		return notOffered(s, spec)
	case s.Credential.ReadOnly && spec.NeedsWriteAccess():
		return refusal.New(refusal.NoPerm, "this credential is read-only and cannot run the '%s' command", spec.Name)
	case spec.Handling != command.Handled && !subscribedInRESP2(s):
		return nil
	case s.Tenant != nil && !s.Policy.Scripts && (spec.Scripting() || s.Multi != nil && handlerOf(spec).scripted):
		return scriptsOff(spec)
	case subscribedInRESP2(s) && !handlerOf(spec).whileSubscribed:
		return refusal.New(refusal.Generic, "Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", spec.Name)
	}
	return nil
}

func unknownCommand(s *session.Session, args [][]byte) *refusal.Error {
	// A web page can make a browser send these, with commands in the body.
	if command.Is(args[0], "post") || command.Is(args[0], "host:") {
		s.Conn.Leave(connection.ProtocolError)
	}
	var shown []byte
	for _, arg := range args[1:] {
		if len(shown) >= resp.ClipBytes {
			break
		}
		arg = resp.Clip(arg)
		shown = append(append(append(shown, '\''), arg[:min(len(arg), resp.ClipBytes-len(shown))]...), "' "...)
	}
	return refusal.Malformed("unknown command '%s', with args beginning with: %s", resp.Clip(args[0]), shown)
}

func notOffered(s *session.Session, spec *command.Spec) *refusal.Error {
	switch {
	case spec.NeedsClusterMode && !s.Policy.ClusterAPI:
		return introspect.NotACluster()
	case spec.Note == "":
		return refusal.New(refusal.NoPerm, "the '%s' command is not offered to tenants", spec.Name)
	}
	return refusal.New(refusal.NoPerm, "the '%s' command is not offered to tenants: %s", spec.Name, spec.Note)
}

func scriptsOff(spec *command.Spec) *refusal.Error {
	if spec.Scripting() {
		return refusal.New(refusal.NoPerm, "scripts are off for this tenant; the policy 'scripts' turns them on")
	}
	return refusal.New(refusal.NoPerm, "inside a transaction '%s' runs as a script, and scripts are off for this tenant; send it outside one", spec.Name)
}
