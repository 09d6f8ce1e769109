package handler

import (
	"bytes"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// queuedOverhead is about what holding a queued argument costs beyond its bytes.
const queuedOverhead = 24

func beginMulti(s *session.Session, _ [][]byte) []byte {
	s.Multi = new(session.Transaction)
	return resp.OK()
}

func queue(s *session.Session, spec *command.Spec, req resp.Request) []byte {
	limit := s.Limits.Request.RequestBytes
	s.Multi.Bytes += len(req.Wire) + queuedOverhead*len(req.Args)
	if s.Multi.Bytes > limit {
		return refuse(s, spec, refusal.New(refusal.Generic, "the transaction is larger than the limit of %d bytes; split it", limit))
	}
	if !s.Multi.Spoiled {
		wire := bytes.Clone(req.Wire)
		s.Multi.Commands = append(s.Multi.Commands, session.Queued{Spec: spec, Request: resp.Request{Args: resp.Texts(wire), Wire: wire}})
	}
	return resp.Status("QUEUED")
}

// refuse returns the reply for a command that is refused before it can run or be
// queued, which dooms an open transaction. spec may be nil.
func refuse(s *session.Session, spec *command.Spec, refused *refusal.Error) []byte {
	if spec != nil && spec.Name == "exec" {
		s.Multi = nil
		s.EndWatch()
		return route.Aborted(s.Refuse(refused))
	}
	if s.Multi != nil {
		s.Multi.Commands, s.Multi.Spoiled = nil, true
	}
	return s.Refuse(refused)
}

func discard(s *session.Session, _ [][]byte) []byte {
	if s.Multi == nil {
		return resp.Errorf("ERR DISCARD without MULTI")
	}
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
		return route.CrossSlot()
	}
	w := s.Watch
	if w != nil { // Keys of this command alone have been looked at like any command's.
		noteWatchAcrossTags(s, w.Keys[0], args[1:])
	} else {
		w = &session.Watch{Conn: s.Router.Dedicate(), Place: place}
	}
	wire := resp.AppendCommand(nil, args...)
	size, limit := w.Bytes+len(wire)+queuedOverhead*len(args), s.Limits.Request.RequestBytes
	if size > limit {
		w.Spoil()
		return resp.Errorf("ERR the watched keys are larger than the limit of %d bytes; watch fewer", limit)
	}
	blocked := &s.Tenant.Blocked
	if refused := blocked.Add(len(args) - 1); refused != nil {
		w.Spoil()
		return s.Refuse(refused)
	}
	reply := s.Router.Do(route.Call{Wire: wire, To: keyMap.Target(place), Via: w.Conn})[0]
	if resp.IsError(reply) {
		blocked.Remove(len(args) - 1)
		w.Spoil()
		return reply
	}
	if resp.IsNull(reply) { // the keys watched so far have moved, or their connection broke
		w.Spoil()
	}
	w.Conn.Watch()
	w.Keys, w.Bytes = append(w.Keys, resp.Texts(wire)[1:]...), size
	s.Watch = w
	return resp.OK()
}

func unwatch(s *session.Session, _ [][]byte) []byte {
	s.EndWatch()
	return resp.OK()
}
