package session

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/hitrate"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/slowlog"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// Request is one command, from its read to its reply.
type Request struct {
	// Spec is nil for an unknown command.
	Spec *command.Spec
	// Starting is nil after End.
	*Starting
	// Silent says that the client wants no reply, and Uncharged that the reply's bytes do not count against the quota.
	Silent, Uncharged bool
	// admitted says that the tenant's limits have let the command through, and answered that it has its reply.
	admitted, answered bool
	// failed says that it has been counted as an error.
	failed bool
	// Credit and writing are what the command holds until it is answered.
	Credit  memory.Receipt
	writing []*hotkey.Entry

	session  *Session
	block    *requestBlock
	tenant   *tenant.Tenant // nil before sign-in
	sender   *usage.Sender
	position connection.Position
	size     int // of the command
	// The command's latency runs from arrived, and its own time from started. Each is zero where that is not counted.
	arrived, started time.Time
	held             hold
	// Trouble is where the session and the router note why the command fails.
	Trouble route.Trouble
	// era marks the cursor in the reply to a scan of one key with the placement that it came from. It is 0 for other
	// commands.
	era keyspace.Era
	// key is a copy of one of the command's keyCount keys, unless that is 0.
	key      []byte
	keyCount int
	database int
	// hash is set for a command on one key. For a command on several, sampled has the keys that the hit-rate curve
	// follows, or is nil.
	hash    hitrate.Hash
	sampled *[]sampledKey
	// pooled is nil unless the copy of the command is in a pooled buffer.
	pooled []byte

	call route.Call
}

// Starting is what a Request has only while it is being started. A session starts one at a time.
type Starting struct {
	resp.Request
	Keys [][]byte
	// Ticket is the command's admission to its node, or nil if it needs none. A transaction, or a split command whose
	// parts take digests, has SplitTickets instead, one for each node. End releases both.
	Ticket       *nodetime.Ticket
	SplitTickets nodetime.Tickets
	// Estimated are the writes that must be measured after the command.
	Estimated []EstimatedWrite
	// slow is nil until the command has been admitted to a node as one that can be slow.
	slow *slowlog.Command
}

// EstimatedWrite is a write whose cost was a guess, with its database.
type EstimatedWrite struct {
	memory.Price
	Database int
}

// MaybeSlow starts timing the command for the tenant's slow log, unless that has begun, and returns the log's record of
// it.
func (r *Request) MaybeSlow() *slowlog.Command {
	if r.slow == nil {
		r.slow = r.tenant.SlowLog.Watch(r.Spec, r.Args, r.Keys, r.sender)
	}
	return r.slow
}

// Begin returns the request for a command, and reserves its position among the replies. It may wait first. It must be
// called on the loop, and the caller must End the request. known is false if spec is nil, or is the parent of an
// unknown subcommand.
func (s *Session) Begin(spec *command.Spec, known bool, req *resp.Request) *Request {
	if known {
		s.last, s.Publishing = spec, s.Publishing && spec.Publishes
	}
	if s.Tenant != nil {
		s.prepare(known)
	}
	place := s.Conn.Reserve(len(req.Wire))
	s.unpublished.commands++
	s.unpublished.bytes += len(req.Wire)

	r := s.newRequest()
	r.Spec, r.Starting, r.Silent = spec, &s.starting, s.Replies != RepliesOn
	r.Args, r.Wire, r.Keys = req.Args, req.Wire, s.keyRoom[:0]
	r.session, r.tenant, r.sender, r.position, r.size = s, s.Tenant, s.sender, place, len(req.Wire)
	if s.Batch.held.time > 0 {
		r.held, r.arrived = s.Batch.held, s.Batch.arrived
	}
	if s.Replies == RepliesSkipNext {
		s.Replies = RepliesOn
	}
	if known && s.Router != nil {
		s.Router.Command, s.Router.Trouble, s.Router.Bulky = spec.Name, &r.Trouble, s.Conn.Bulky(route.BulkBytes)
		if spec.Writes { // Some writes do not go through this router as a call with Writes set.
			s.Router.NoteWrite()
		}
	}
	s.Request = r
	return r
}

// prepare brings the session up to date with its tenant before a command. If known is true, s.last is that command.
func (s *Session) prepare(known bool) {
	if known {
		s.awaitWarmUp(s.last)
		s.awaitSwitch(s.last)
	}
	s.Policy = &s.Tenant.Config().Policy
	if s.pools.Replaced() {
		s.choosePools()
	}
	if s.Database != 0 && !s.Router.Map().HasDatabase(s.Database) { // Only a recovery of the registry takes one away.
		s.Conn.End(connection.NoDatabase)
	}
	if s.Task.Misplaced() {
		s.changeLoop()
	}
	s.Router.Follow(s.Policy)
	s.Router.Late = s.Batch.Waited
	if !known || !s.last.Subscribes {
		s.LowerSubscribeBarrier()
		if !s.Batch.begun {
			s.awaitSubscribeBarrier()
		}
	}
	s.Batch.begun = true
}

// Admitted says that the command will run, and starts timing it.
func (r *Request) Admitted() {
	r.admitted, r.arrived, r.started = true, r.session.Batch.arrived, r.session.Now()
}

// Forward sends the command unchanged to the node that holds its keys. If they are in several places, it splits the
// command or refuses it.
func (r *Request) Forward() {
	s, spec := r.session, r.Spec
	keyMap := s.Router.Map()
	to, together := s.Locate(r.Keys)
	if !together {
		if refused := route.CheckSplit(spec, r.Args); refused != nil {
			r.Reply(s.Refuse(refused))
			return
		}
	}
	call := &r.call
	call.To, call.Writes, call.Fragile = to, spec.Writes, keyMap.Sharded() && len(r.Keys) > 1
	if spec.Handling == command.Blocking {
		call.Wait = spec.Wait(r.Args)
		if call.Wait > 0 && spec.TakesLastID {
			r.Request = s.pinStreams(r.Request)
		}
	}
	if spec.ScansKey() {
		r.era = keyspace.EraOf(keyMap)
		if cursor := r.era.Unmark(r.Args[2]); cursor != nil {
			r.Wire = resp.AppendCommand(nil, slices.Concat(r.Args[:2], [][]byte{cursor}, r.Args[3:])...)
		}
	}
	var u Use
	if call.Wait == 0 && s.Caching.Mode != TrackingOff { // A blocked call would hold back the client's invalidations without end.
		u = Use{Keys: r.Keys, Cached: spec.Reads && s.Caching.Wanted(), Writes: spec.Writes, Untrackable: spec.ReadsUsage}
	}
	// A cursor is good on one node only, and TOUCH is for the primary's idle times.
	call.ReplicaOK = spec.Reads && !u.Cached && call.Wait == 0 && len(r.Keys) > 0 && s.Watch == nil && !spec.MarksUsed && !spec.ScansKey() && s.ReadsReplicas()
	if !together {
		s.Router.SendSplit(spec, r.Args, s.Observe(u), call.ReplicaOK, r)
		return
	}
	call.Wire = r.keepWire()
	r.send(u)
}

// Locate returns where a command on keys goes, and whether they are all there.
func (s *Session) Locate(keys [][]byte) (to route.Target, together bool) {
	keyMap := s.Router.Map()
	if len(keys) <= 1 {
		return keyMap.Near(keys), true
	}
	place, together := keyMap.Locate(keys)
	return keyMap.Target(place), together
}

// Send starts a call that stands in for the command.
func (r *Request) Send(call route.Call, u Use) {
	r.call = call
	r.send(u)
}

func (r *Request) send(u Use) {
	s, call := r.session, &r.call
	call.Waiter = r
	if r.Ticket != nil {
		call.Timer = r.Ticket
	}
	if s.Caching.Mode != TrackingOff {
		u.Untrackable = u.Untrackable || len(call.Wire) > hugeRequest
		s.Router.Track(call, s.observer(u))
	}
	switch {
	case call.Wait > 0:
		r.runBlocking()
	case len(call.Wire) > hugeRequest:
		s.sendAlone(call)
	default:
		s.Router.Send(call)
	}
}

// End lets go of what the command holds only while it is being started. It must be called on the loop.
func (r *Request) End() {
	s := r.session
	if s.Caching.usesOtherConns {
		s.Caching.usesOtherConns = false
		s.Drain()
	}
	if r.Ticket != nil {
		r.Ticket.Release()
	}
	if r.SplitTickets != nil {
		r.SplitTickets.Release()
	}
	if r.slow != nil {
		r.slow.Ended(0)
	}
	if s.Router != nil {
		s.Router.Trouble = nil
	}
	s.Task.Charge(max(1, len(r.Keys)))
	clear(s.keyRoom[:min(len(r.Keys), len(s.keyRoom))]) // They would keep a large request alive.
	s.Request, s.starting, r.Starting = nil, Starting{}, nil
	if r.answered {
		s.freeRequest(r)
	}
}

// Answer gives the reply of a node, as a route.Waiter.
func (r *Request) Answer(reply []byte) {
	if r.era != 0 {
		reply = r.era.Mark(reply)
	}
	r.complete(reply, true)
}

// Reply gives a reply of the gateway's own. It must not be changed later if it is longer than resp.LargeBytes.
func (r *Request) Reply(reply []byte) {
	if task := r.session.Task; task.IsOn() {
		r.complete(reply, false)
	} else {
		task.On(func() { r.complete(reply, false) })
	}
}

// Grow adds to the size of the command, where nodes are sent more than the client sent.
func (r *Request) Grow(bytes int) {
	r.size += bytes
	r.session.Conn.Grow(r.position, bytes)
}

// complete counts the reply and gives it to the connection. It first releases the command's memory credit and cache
// entries, so that the client's next command finds them up to date.
func (r *Request) complete(reply []byte, fromNode bool) {
	s := r.session
	if !r.Credit.Empty() {
		r.tenant.Memory.Done(r.Credit)
	}
	for _, entry := range r.writing {
		entry.EndWrite()
	}
	// An error may only say that the connection ended while the command was blocked, or waiting in
	// the gateway. A node's failure still counts after the client has gone.
	if r.tenant != nil && (resp.IsError(reply) || r.Trouble.Partial) && (!s.Conn.Ended() || fromNode && r.call.Wait == 0) {
		r.countFailure(reply)
	}
	s.tally.count(r, reply, s.Task.Loop().Now(), fromNode)
	s.Conn.Reply(r.position, reply, r.Silent)
	r.answered = true
	if r.Starting == nil {
		s.freeRequest(r)
	}
}

// countFailure counts a command that has failed, wholly or in part, under its cause.
func (r *Request) countFailure(reply []byte) {
	cause := r.Trouble.Cause
	if resp.IsError(reply) {
		r.tenant.Metrics.CountError(reply)
		told := refusal.Parse(reply) // It may wrap the cause, as EXECABORT does.
		if cause != nil {
			told.Reason = cause.Reason
		}
		cause = told
	}
	r.failed = true
	r.tenant.Failed(r.Spec, cause, r.sender)
}

// RecordFlush records a FLUSHDB or FLUSHALL for the usage report. If failed is true, the flush may have run in part.
func (r *Request) RecordFlush(spec *command.Spec, database int, failed bool) {
	r.tenant.Flushes.Note(usage.Flush{At: time.Now(), Command: spec.Name, Database: database, Failed: failed, Count: 1, Sender: r.sender.Reportable()})
}

// Reject answers input that cannot be framed.
func (s *Session) Reject(err error) {
	s.Replies = RepliesOn
	r := s.Begin(nil, false, new(resp.Request))
	s.unpublished.commands--
	r.Reply(resp.Errorf("ERR %v", err))
	r.End()
}
