package handler

import (
	"bytes"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// queuedOverhead is about what holding a queued argument costs beyond its bytes.
const queuedOverhead = 24

func beginMulti(s *session.Session, _ [][]byte) []byte {
	s.Multi = &session.Transaction{Database: s.Database}
	return resp.OK()
}

func queue(s *session.Session, r *session.Request) []byte {
	spec, req, database, limit := r.Spec, r.Request, s.Multi.Database, s.Limits.Request.RequestBytes
	s.Multi.Bytes += len(req.Wire) + queuedOverhead*len(req.Args)
	refused := checkQueued(s, r)
	if s.Multi.Bytes > limit {
		refused = refusal.By(usage.GatewayLimit, refusal.Generic, "the transaction is larger than the limit of %d bytes; split it", limit)
	}
	if refused != nil {
		return refuse(s, spec, refused)
	}
	if !s.Multi.Spoiled {
		wire := bytes.Clone(req.Wire)
		s.Multi.Commands = append(s.Multi.Commands, session.Queued{Spec: spec, Database: database, Request: resp.Request{Args: resp.Texts(wire), Wire: wire}})
	}
	return resp.Status("QUEUED")
}

// checkQueued refuses a command as it is queued, if it is already known that the transaction cannot run. A Valkey
// Cluster refuses at this point too, and some clients hang on an error that comes only from EXEC.
func checkQueued(s *session.Session, r *session.Request) *refusal.Error {
	spec, multi, keyMap := r.Spec, s.Multi, s.Router.Map()
	keys, whole := r.Keys, !s.Policy.SplitTransactions
	var refused *refusal.Error
	switch {
	case spec.SelectsDatabase:
		return queueSelect(s, r.Args[1])
	case spec.WholeKeyspace && keyMap.Sharded() && (whole || s.Watch != nil):
		return route.CrossSlotTransaction()
	case spec.Evaluates:
		keys = spec.RoutingKeys(r.Args)
	case spec.HasKeyPatterns:
		refused = checkPatterns(s, r.Args)
	}
	if refused != nil || len(keys) == 0 {
		return refused
	}
	if s.Watch != nil && !s.Watch.Spoiled && !multi.Placed {
		multi.Place, multi.Placed = s.Watch.Place, true
	}
	place, together := keyMap.Locate(keys)
	to := keyMap.Target(place)
	switch {
	case !together && spec.Handling != command.Split:
		return route.CrossSlot()
	case !together && route.CheckSplit(spec, r.Args) != nil: // It is malformed, which Valkey says in the reply to EXEC.
		return nil
	case whole && (!together || multi.Placed && keyMap.Sharded() && place != multi.Place):
		return route.CrossSlotTransaction()
	case whole && keyMap.Clusters[to.Cluster].Refuses(keyMap.Node(to).Addr):
		return route.Unreachable()
	}
	multi.Place, multi.Placed = place, keyMap.Sharded()
	return admission.RefuseWhenFull(s, r)
}

// refuse returns the reply for a command that is refused before it can run or be
// queued, which dooms an open transaction. spec may be nil.
func refuse(s *session.Session, spec *command.Spec, refused *refusal.Error) []byte {
	if spec != nil && spec.RunsTransaction {
		if s.Multi != nil && s.Multi.Selects && !refused.Malformed {
			s.CloseInWrongDatabase()
		}
		s.Multi = nil
		s.EndWatch()
		return route.Aborted(s.Refuse(refused))
	}
	if s.Multi != nil {
		s.Multi.Commands, s.Multi.Spoiled = nil, true
		if s.Multi.Refused == nil && !refused.Malformed {
			s.Multi.Refused = refused
		}
	}
	return s.Refuse(refused)
}

func discard(s *session.Session, _ [][]byte) []byte {
	if s.Multi == nil {
		return resp.Errorf("ERR DISCARD without MULTI")
	}
	noteTransactionAcrossTags(s, s.Multi) // A sharded tenant would have refused its commands as they were queued.
	s.Multi = nil
	s.EndWatch()
	return resp.OK()
}

func watchKeys(s *session.Session, args [][]byte) []byte {
	keyMap := s.Router.Map()
	place, together := keyMap.Locate(args[1:])
	if together && s.Watch != nil && s.Watch.Spoiled {
		return resp.OK() // EXEC will report a conflict whatever is watched
	}
	if !together || s.Watch != nil && s.Watch.Place != place {
		return s.Refuse(route.CrossSlot())
	}
	w := s.Watch
	if w != nil { // serve has already compared this command's keys with each other.
		noteWatchAcrossTags(s, w.First, args[1:])
	} else {
		w = &session.Watch{Conn: s.Router.Dedicate(), Place: place, Database: s.Database}
	}
	keys := w.Missing(s.Database, args[1:])
	if len(keys) == 0 {
		return resp.OK()
	}
	wire := resp.AppendCommand(nil, append([][]byte{args[0]}, keys...)...)
	size, limit := w.Bytes+len(wire)+queuedOverhead*len(keys), s.Limits.Request.RequestBytes
	if size > limit {
		w.Spoil()
		return s.Refuse(refusal.By(usage.GatewayLimit, refusal.Generic, "the watched keys are larger than the limit of %d bytes; watch fewer", limit))
	}
	blocked := &s.Tenant.Blocked
	if refused := blocked.Add(len(keys)); refused != nil {
		w.Spoil()
		return s.Refuse(refused)
	}
	reply := sendWatch(s, w, wire)
	if resp.IsError(reply) {
		blocked.Remove(len(keys))
		w.Spoil()
		return reply
	}
	if resp.IsNull(reply) { // the keys watched so far have moved, or their connection broke
		w.Spoil()
	}
	w.Conn.Watch()
	w.Add(s.Database, resp.Texts(wire)[1:])
	w.Bytes, s.Watch = size, w
	return resp.OK()
}

// sendWatch sends a WATCH, and returns OK or the first other reply. If the watch began in another database, its
// connection selects the client's present one and then goes back. Each step waits until the one before has succeeded.
func sendWatch(s *session.Session, w *session.Watch, watch []byte) (reply []byte) {
	keyMap := s.Router.Map()
	to, steps := keyMap.Target(w.Place), [][]byte{watch}
	if w.Database != s.Database {
		visit := func(index int) []byte { return resp.AppendCommand(nil, "SELECT", keyMap.NumberText(to.Cluster, index)) }
		steps = [][]byte{visit(s.Database), watch, visit(w.Database)}
	}
	for _, wire := range steps {
		reply = s.Router.Do(route.Call{Wire: wire, To: to, Via: w.Conn})[0]
		if !bytes.Equal(reply, resp.OK()) {
			break
		}
	}
	return reply
}

func unwatch(s *session.Session, _ [][]byte) []byte {
	s.EndWatch()
	return resp.OK()
}
