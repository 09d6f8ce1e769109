package handler

import (
	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// maxCarried is the most scripts that a transaction relies on a node to keep cached. A node keeps the latest 500 that
// came by EVAL.
const maxCarried = 256

// carriedScript is a script in one of a transaction's blocks.
type carriedScript struct {
	sha     string
	place   route.Place
	keyless bool
}

func draft(s *session.Session, p *plan) *script.Draft {
	if p.scripts == nil {
		p.scripts = s.Tenant.Scripts.Draft()
	}
	return p.scripts
}

// planEvaluation adds EVAL, EVALSHA or a read-only form to a transaction. A transaction cannot be sent again after
// NOSCRIPT, so each block sends a script's source the first time, and its hash after that.
func planEvaluation(s *session.Session, p *plan, c session.Queued) (failed []byte) {
	st := p.lastStage()
	cmd, failed := evaluation(c.Spec, c.Args)
	if failed != nil {
		return st.fail(failed)
	}
	found, isNew, failed := findScript(s, draft(s, p), c.Args[1], c.Spec.ByHash, cmd.keys)
	if failed != nil {
		return st.fail(failed)
	}
	if isNew {
		st.after = append(st.after, deferred{st.steps, func() []byte {
			s.Block(session.Free, func() { s.Tenant.Scripts.Keep(found) })
			return nil
		}})
	}
	if refused := admission.RefuseBanned(s, found.SHA); refused != nil {
		return route.Aborted(s.Refuse(refused))
	}
	cmd.script, cmd.grew = found.SHA, admission.Grew(s, found, s.Tenant.Memory.Prepayment(found.Growth()))
	cmd.selects = openForScript(s, found, c.Args)
	id := carriedScript{sha: found.SHA, keyless: len(cmd.keys) == 0}
	if !id.keyless {
		id.place = s.Router.Map().Place(cmd.keys[0])
	}
	run := found.Invoke(c.Spec.Reads, c.Args[2:], runLimits(s, draft(s, p).Group, p.room))
	whole, keys := !st.carried[id], cmd.keys
	if whole {
		if len(st.carried)%maxCarried == 0 {
			st.carried = make(map[carriedScript]bool)
		}
		st.carried[id] = true
	}
	p.bytes += run.Size(whole)
	cmd.rewire = func(m *route.Map, cluster int) []byte {
		reach := run.Reach(m, cluster, keys)
		if id.keyless { // The key that places it may come later in the transaction.
			reach = run.Reach(m, cluster, st.leading)
		}
		if whole {
			return run.Whole(reach)
		}
		return run.ByHash(reach)
	}
	return addToStage(s, p, st, c, cmd)
}

func planScriptLoad(s *session.Session, p *plan, c session.Queued) (failed []byte) {
	if _, _, failed := findScript(s, draft(s, p), c.Args[2], false, nil); failed != nil {
		return p.lastStage().fail(failed)
	}
	p.lastStage().answerLater(func() []byte { return handlerOf(c.Spec).run(s, c.Args) })
	return nil
}

func planScriptFlush(s *session.Session, p *plan, c session.Queued) (failed []byte) {
	if command.FlushOptions(c.Args[2:]) {
		draft(s, p).Flush()
	}
	p.lastStage().answerLater(func() []byte { return handlerOf(c.Spec).run(s, c.Args) })
	return nil
}
