package handler

import (
	"bytes"
	"time"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

func noScript() []byte { return resp.Errorf("NOSCRIPT No matching script.") }

// evaluation checks the arguments of EVAL, EVALSHA or a read-only form. It returns the command that will run the
// script, whose wire the caller must fill in.
func evaluation(spec *command.Spec, args [][]byte) (rewritten, []byte) {
	count, ok := resp.ParseInt(args[2])
	switch {
	case spec.ByHash && script.ParseName(args[1]) == "":
		return rewritten{}, noScript()
	case !ok:
		return rewritten{}, resp.NotAnInteger()
	case count > int64(len(args)-3):
		return rewritten{}, resp.Errorf("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return rewritten{}, resp.Errorf("ERR Number of keys can't be negative")
	}
	return rewritten{keys: spec.RoutingKeys(args), reads: true, writes: !spec.Reads}, nil
}

// evaluate runs an evaluation outside a transaction.
func evaluate(s *session.Session, r *session.Request, args [][]byte) {
	spec := r.Spec
	cmd, failed := evaluation(spec, args)
	var found *script.Script
	if failed == nil {
		found, _, failed = findScript(s, s.Tenant.Scripts, args[1], spec.ByHash, cmd.keys)
	}
	if failed != nil {
		r.Reply(failed)
		return
	}
	// It may have been banned while it waited for its node.
	if refused := admission.RefuseBanned(s, found.SHA); refused != nil {
		r.Reply(s.Refuse(refused))
		return
	}
	cmd.selects = openForScript(s, found, args)
	room, refused := admission.PayForScript(s, r, found, cmd.keys)
	if refused != nil {
		r.Reply(s.Refuse(refused))
		return
	}
	cmd.script, cmd.grew = found.SHA, admission.Grew(s, found, r.Credit.Cost)
	// A node may not have the script, so commands behind a call by hash must
	// wait for its answer.
	group := s.Tenant.Scripts.Group(time.Now(), s.Policy.MaxCommand())
	run := found.Invoke(spec.Reads, args[2:], runLimits(s, group, room))
	var routedBy [][]byte
	if len(cmd.keys) > 0 {
		routedBy = [][]byte{bytes.Clone(cmd.keys[0])}
	}
	cmd.rewire = func(m *route.Map, cluster int) []byte { return run.Whole(run.Reach(m, cluster, routedBy)) }
	if reach := run.Reach(s.Router.Map(), s.Router.Map().Near(routedBy).Cluster, routedBy); found.Small() && s.Conn.Buffered() > 0 {
		cmd.wire = run.Whole(reach)
	} else {
		cmd.wire, cmd.fallback = run.ByHash(reach), func() []byte { return run.Whole(reach) }
	}
	sendRewritten(s, r, cmd, false)
}

// openForScript gets the databases that a run may use, and reports whether it may use any.
func openForScript(s *session.Session, found *script.Script, args [][]byte) (selects bool) {
	indexes := found.Databases(args[3:], s.Tenant.Config().Quota.DatabaseCount())
	s.OpenForScript(indexes)
	return len(indexes) > 0
}

func runLimits(s *session.Session, group script.Group, room script.Room) script.RunLimits {
	return script.RunLimits{Time: s.Policy.MaxCommand(), Memory: s.Policy.ScriptMemory(), Group: group, Room: room, Databases: s.Tenant.Config().Quota.DatabaseCount()}
}

// scriptSource is the tenant's script.Store, or in a transaction a script.Draft of it.
type scriptSource interface {
	Cached(sha string) *script.Script
	Find(sha string, late time.Duration) *script.Script
	Admit(source []byte, keys [][]byte, late time.Duration) (*script.Script, []byte)
}

// findScript returns the script whose hash or source is arg. isNew says that it had to be compiled.
func findScript(s *session.Session, from scriptSource, arg []byte, byHash bool, keys [][]byte) (found *script.Script, isNew bool, failed []byte) {
	sha := script.Name(arg, byHash)
	found = from.Cached(sha)
	if found != nil {
		return found, false, nil
	}
	if !byHash {
		s.Block(session.ToCommand, func() { found, failed = from.Admit(arg, keys, s.Router.Late) })
		return found, failed == nil, failed
	}
	s.Block(session.ToCommand, func() { found = from.Find(sha, s.Router.Late) })
	if found == nil {
		return nil, false, noScript()
	}
	return found, false, nil
}

func scriptLoad(s *session.Session, args [][]byte) []byte {
	return s.Tenant.Scripts.Load(args[2])
}

func scriptExists(s *session.Session, args [][]byte) []byte {
	shas := make([]string, len(args[2:]))
	for i, arg := range args[2:] {
		shas[i] = script.ParseName(arg)
	}
	return s.Tenant.Scripts.Exists(shas)
}

func scriptShow(s *session.Session, args [][]byte) []byte {
	found, _, failed := findScript(s, s.Tenant.Scripts, args[2], true, nil)
	if failed != nil {
		return failed
	}
	return resp.AppendBulk(nil, found.Source)
}

func scriptFlush(s *session.Session, args [][]byte) []byte {
	if !command.FlushOptions(args[2:]) {
		return resp.Errorf("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	return s.Tenant.Scripts.Flush()
}
