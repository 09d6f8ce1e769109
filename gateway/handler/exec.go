package handler

import (
	"slices"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// plan is how a queued transaction will run. It has one stage, unless the policy split_transactions lets a command on
// the whole keyspace divide it into several.
type plan struct {
	stages []*stage
	// tracked says that the client may cache what the transaction reads.
	tracked bool
	// use is what the transaction does to keys, and is filled in only if the client has tracking on. readAfterWrite
	// says that a cached read has followed a write.
	use            session.Use
	readAfterWrite bool
	// hasKeyspaceJob says that a command on the whole keyspace of a sharded tenant has divided the transaction.
	hasKeyspaceJob bool
	// scripts is nil until a command needs it.
	scripts *script.Draft
	room    script.Room
	// bytes counts what nodes will be sent, which scripts can make far more than
	// the client sent.
	bytes int
	// flushes are the FLUSHDB and FLUSHALL commands that a node runs with the rest.
	flushes []session.Queued
}

func (p *plan) lastStage() *stage { return p.stages[len(p.stages)-1] }

// stage is commands that nodes run together, followed by those that the gateway answers itself if the nodes' part ran.
// steps counts the commands of both kinds.
type stage struct {
	tx    *route.Transaction
	steps int
	// after holds what the gateway answers itself.
	after []deferred
	// carried holds scripts that the stage has sent whole, so that a node knows them.
	carried map[carriedScript]bool
	// leading is empty, or begins with a key of the first block, which is where commands without keys run.
	leading [][]byte
}

// deferred is work that the gateway does once its stage has run.
type deferred struct {
	position int // among the stage's replies
	// answer returns the reply, or nil to keep the node's.
	answer func() []byte
}

// answerLater has the gateway answer the command that is being added, once the stage has run.
func (st *stage) answerLater(answer func() []byte) {
	st.tx.AddReply(resp.OK()) // This reply is a placeholder.
	st.after = append(st.after, deferred{st.steps, answer})
}

// fail makes an error the reply of the command that is being added, if Valkey too would give that error from EXEC. It
// returns any other error, which must keep the whole transaction from running.
func (st *stage) fail(failure []byte) (failed []byte) {
	if code := string(resp.ErrorCode(failure)); code != "ERR" && code != "NOSCRIPT" {
		return failure
	}
	st.tx.AddReply(failure)
	return nil
}

func exec(s *session.Session, r *session.Request, _ [][]byte) {
	multi := s.Multi
	if multi == nil {
		r.Reply(resp.Errorf("ERR EXEC without MULTI"))
		return
	}
	s.Multi, s.Executing = nil, true
	defer func() { s.Executing = false }()

	p := new(plan)
	if failed := makePlan(s, r, multi, p); failed != nil {
		s.EndWatch()
		if multi.Selects && (multi.Refused != nil || !multi.Spoiled) && resp.IsError(failed) {
			s.CloseInWrongDatabase()
		}
		r.Reply(failed)
		return
	}
	noteTransactionAcrossTags(s, multi)
	for _, c := range multi.Commands {
		s.Mirror(c.Database, c.Spec, c.Args, s.Watch == nil)
	}
	// Digests are taken in the connection's own database, so they cannot follow a SELECT. A watch's connection is
	// signed in as the tenant's user, which cannot run the digest script while scripts are off.
	p.use.Untrackable = p.use.Untrackable || multi.Selects || s.Watch != nil && (!s.Policy.Scripts || s.Watch.Database != s.Database)
	observe := s.Observe(p.use)
	for _, st := range p.stages {
		st.tx.Observe = observe
	}
	if only := p.stages[0]; s.Watch == nil && len(only.after)+len(p.flushes) == 0 && only.tx.Blocks() > 0 {
		r.Grow(p.bytes) // The session goes on to its next command, so these bytes no longer count as its input.
		only.tx.Send(r)
		return
	}
	reply := runStages(s, p)
	if !resp.IsNull(reply) { // A null says that a watched key had changed, and nothing ran.
		for _, c := range p.flushes {
			r.RecordFlush(c.Spec, c.Database, resp.IsError(reply))
		}
	}
	if multi.Selects && resp.IsError(reply) {
		s.CloseInWrongDatabase()
	}
	r.Reply(reply)
}

// makePlan fills in how to run a transaction, or returns the reply that says why it will not.
func makePlan(s *session.Session, r *session.Request, multi *session.Transaction, p *plan) (failed []byte) {
	switch {
	case multi.Refused != nil: // Many libraries show only this error. The refusal itself has been counted.
		return route.Aborted(multi.Refused.Reply())
	case multi.Spoiled:
		return resp.Errorf("EXECABORT Transaction discarded because of previous errors.")
	case s.Watch != nil && s.Watch.Spoiled:
		return s.Version.AppendNullArray(nil)
	}
	var refused *refusal.Error
	switch p.room, refused = admission.AdmitTransaction(s, r, multi); {
	case refused.IsUnavailable(): // The client gets the same error as when the transaction itself finds its node down.
		return s.Refuse(refused)
	case refused != nil:
		return route.Aborted(s.Refuse(refused))
	}
	// CLIENT CACHING inside the transaction counts for all of it.
	p.tracked = s.Caching.Wanted() || s.Caching.Mode != session.TrackingOff &&
		slices.ContainsFunc(multi.Commands, func(c session.Queued) bool { return c.Spec.SetsCaching })
	first := addStage(s, p, s.Database)
	if s.Watch != nil {
		first.tx.Guard(s.Watch.Place, s.Watch.Database, s.Watch.Keys)
		first.leading = [][]byte{s.Watch.First}
	}
	for _, c := range multi.Commands {
		if failed := addToPlan(s, p, c); failed != nil {
			return failed
		}
	}
	// A watch can guard only the first stage.
	if (p.hasKeyspaceJob || first.tx.Blocks() > 1) && !s.Policy.SplitTransactions || len(p.stages) > 1 && s.Watch != nil {
		return s.Refuse(route.CrossSlotTransaction())
	}
	return nil
}

func addStage(s *session.Session, p *plan, database int) *stage {
	st := &stage{tx: s.Router.Begin(database)}
	if admitted := s.Request.SplitTickets; len(admitted) > 0 {
		st.tx.Timer = admitted.Timer
	}
	p.stages = append(p.stages, st)
	return st
}

// addToPlan adds a command, or returns the error that keeps all from running.
func addToPlan(s *session.Session, p *plan, c session.Queued) (failed []byte) {
	st, h, sharded := p.lastStage(), handlerOf(c.Spec), s.Router.Map().Sharded()
	defer func() { st.steps++ }()
	st.tx.Database = c.Database
	if failed := checkPublish(s, h.publishes, c.Args); failed != nil {
		return route.Aborted(failed)
	}
	if c.Spec.WholeKeyspace && !sharded {
		st.tx.Scope = route.OnKeyspace
	}

	switch {
	case h.plan != nil:
		return h.plan(s, p, c)
	case c.Spec.WholeKeyspace && sharded:
		st.answerLater(func() []byte { return h.run(s, c.Args) })
		p.hasKeyspaceJob = true
		addStage(s, p, c.Database)
	case h.publishes != "" && sharded: // It must go to the subscribers' node, which may be another.
		st.answerLater(func() []byte { return s.Router.Do(publishCall(s, h.publishes, c.Args))[0] })
	case h.publishes != "":
		st.tx.AddKeyless(publishCall(s, h.publishes, c.Args).Wire, true)
		p.use.Writes = true
	case h.rewrite != nil:
		cmd, failed := h.rewrite(s, c)
		if failed != nil {
			return st.fail(failed)
		}
		if c.Spec.Flushes {
			p.flushes = append(p.flushes, c)
		}
		return addToStage(s, p, st, c, cmd)
	case h.answer != nil && !c.Spec.WholeKeyspace:
		st.answerLater(func() []byte { return h.run(s, c.Args) })
	default:
		cmd := rewritten{wire: c.Wire, keys: c.Spec.AppendKeys(nil, c.Args), reads: c.Spec.Reads, writes: c.Spec.Writes}
		return addToStage(s, p, st, c, cmd)
	}
	return nil
}

func addToStage(s *session.Session, p *plan, st *stage, c session.Queued, cmd rewritten) (failed []byte) {
	limit := s.Limits.Request.RequestBytes
	if cmd.rewire != nil && cmd.script == "" { // planEvaluation has already counted a script's bytes.
		p.bytes += len(cmd.rewire(s.Router.Map(), 0))
	}
	p.bytes += len(cmd.wire)
	if p.bytes > limit {
		return route.Aborted(s.Refuse(refusal.By(usage.GatewayLimit, refusal.Generic, "with its scripts the transaction is larger than the limit of %d bytes; split it", limit)))
	}
	place, together := route.Place{}, true
	if len(cmd.keys) > 0 {
		place, together = s.Router.Map().Locate(cmd.keys)
	}
	switch {
	case len(cmd.keys) == 0:
		st.tx.AddKeyless(cmd.wire, cmd.writes)
	case together:
		st.tx.Add(cmd.wire, place, cmd.writes)
	case c.Spec.Handling != command.Split:
		return s.Refuse(route.CrossSlot())
	default:
		if malformed := route.CheckSplit(c.Spec, c.Args); malformed != nil {
			st.tx.AddReply(malformed.Reply())
			return nil
		}
		st.tx.AddSplit(c.Spec, c.Args)
	}
	if cmd.rewire != nil {
		st.tx.SetWire(cmd.rewire)
	}
	if cmd.script != "" {
		st.tx.SetScript(cmd.script, cmd.grew)
	}
	if st.leading == nil {
		if i := slices.IndexFunc(cmd.keys, st.tx.Leads); i >= 0 {
			st.leading = cmd.keys[i:]
		}
	}
	if s.Caching.Mode != session.TrackingOff {
		p.noteUse(c.Spec, cmd)
	}
	return nil
}

// noteUse records what the last command that was added does to keys.
func (p *plan) noteUse(spec *command.Spec, cmd rewritten) {
	u, cached := &p.use, cmd.reads && p.tracked
	p.lastStage().tx.Uses(cmd.keys, cached, cmd.writes)
	// Digests are taken before and after the whole transaction, so they miss a value that is written, read and written
	// back.
	u.Untrackable = u.Untrackable || spec.ReadsUsage || cmd.selects || p.readAfterWrite && cmd.writes
	p.readAfterWrite = p.readAfterWrite || cached && u.Writes && cmd.script == ""
	u.Keys, u.Cached, u.Writes = append(u.Keys, cmd.keys...), u.Cached || cached, u.Writes || cmd.writes
}

// runStages runs a plan step by step, and returns EXEC's reply.
func runStages(s *session.Session, p *plan) []byte {
	var replies [][]byte
	held := 0
	for i, st := range p.stages {
		reply := runOnNodes(s, st.tx)
		elements := resp.Elements(reply)
		if len(elements) != st.steps || elements == nil {
			if i == 0 {
				return reply
			}
			elements = slices.Repeat([][]byte{reply}, st.steps)
		}
		for _, d := range st.after {
			s.Conn.HoldPushes()
			if answer := d.answer(); answer != nil {
				held += len(answer)
				if held <= s.Limits.ReplyBytes {
					elements[d.position] = answer
				}
			}
		}
		if failure := route.FirstError(elements); failure != nil {
			s.Request.Trouble.NotePart(failure)
		}
		held += len(reply)
		if held <= s.Limits.ReplyBytes {
			replies = append(replies, elements...)
		}
	}
	if held > s.Limits.ReplyBytes {
		return s.Refuse(route.TooLarge())
	}
	return resp.Array(replies)
}

func runOnNodes(s *session.Session, tx *route.Transaction) []byte {
	w := s.Watch
	if w == nil {
		return tx.Run(nil)
	}
	reply := tx.Run(w.Conn)
	// An EXEC that a node answers ends the watch, whatever the answer. A
	// connection that still owes one is not lent again.
	s.DropWatch()
	w.Conn.Return()
	return reply
}
