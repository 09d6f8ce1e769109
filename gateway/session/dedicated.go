package session

import (
	"slices"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

// runBlocking runs a call that may wait for data, on a connection of its own. It
// returns when the call is answered or the client has gone.
func (r *Request) runBlocking() {
	s, call, keys := r.session, &r.call, len(r.Keys)
	blocked := &s.Tenant.Blocked
	s.Task.On(r.stopTiming)
	if refused := blocked.Add(keys); refused != nil {
		r.Reply(s.Refuse(refused))
		return
	}
	defer blocked.Remove(keys)
	s.Drain() // Earlier commands are on another connection.
	invalidation := s.cancelRead(call.Wire)
	dedicated := s.Router.Dedicate()
	call.Via = dedicated
	s.AwaitBlocked(call)
	if invalidation != nil {
		s.Caching.sink.Push(invalidation)
	}
	dedicated.Return()
}

// AwaitBlocked sends a call that has a Wait and a Via, and returns when it is answered or the client
// has gone. From then on the present command's arguments are not valid.
func (s *Session) AwaitBlocked(call *route.Call) {
	dedicated := call.Via
	s.Router.Send(call)
	s.UpdateInfo(true)

	// Reading ahead reuses the command's buffer.
	clear(s.Request.Keys)
	s.Request.Request = resp.Request{}
	s.Task.On(s.Request.stopTiming)
	watch := s.Conn.WatchBlocked()
	s.Router.DrainWhile(func() {
		if watch.Poll() {
			dedicated.Abandon()
		}
	})
	watch.Stop()
	s.nextBatch(s.Now())
	s.UpdateInfo(false)
}

// pinStreams returns an XREAD with each $ replaced by the ID that it stands for now.
// Sent again after a redirect or a switch, $ would skip what was added meanwhile.
func (s *Session) pinStreams(req resp.Request) resp.Request {
	args := slices.Clone(req.Args)
	_, streams := command.StreamOptions(args)
	keys, ids := streams[:len(streams)/2], streams[len(streams)/2:]
	if len(keys) != len(ids) || !slices.ContainsFunc(ids, func(id []byte) bool { return string(id) == "$" }) {
		return req
	}
	for i, last := range s.Router.LastEntries(keys) {
		if last != nil && string(ids[i]) == "$" {
			ids[i] = last
		}
	}
	return resp.Request{Args: args, Wire: resp.AppendCommand(nil, args...)}
}

// hugeRequest is the size above which a request gets a connection for itself.
const hugeRequest = 8 << 20

// sendAlone runs a call on a connection that it then closes. A node keeps the
// buffer of a huge request for a while, and counts it towards the limit at which
// it closes that connection, on which the tenant's other clients would be.
func (s *Session) sendAlone(call *route.Call) {
	s.Drain()
	call.Via = s.Router.Dedicate()
	defer call.Via.Abandon()
	s.Router.Send(call)
	s.Drain()
}
