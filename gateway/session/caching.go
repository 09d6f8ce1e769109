package session

import (
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/command"
)

// TrackingMode is which reads a client may cache.
type TrackingMode uint8

// The modes of tracking.
const (
	TrackingOff TrackingMode = iota
	TrackingAll
	TrackingOptIn
	TrackingOptOut
	// TrackingBroadcast is BCAST, in which the client hears of every change under its prefixes.
	TrackingBroadcast
)

// Caching is the state of CLIENT TRACKING.
type Caching struct {
	Mode   TrackingMode
	NoLoop bool
	// Redirect is the ID of the connection that gets the invalidations, or 0. Prefixes are for TrackingBroadcast.
	Redirect int64
	Prefixes []string
	// Asked says that CLIENT CACHING makes an exception of the next command, other than a CLIENT one.
	Asked bool
	// usesOtherConns says that the present command goes over other connections than the client's usual ones, so the
	// next command must wait for its reply.
	usesOtherConns bool
	// reads is nil until a read has been noted on the session's present pools.
	reads *tracking.Client
	// sink is nil while Mode is TrackingOff.
	sink *invalidations
}

// Wanted reports whether the present command's reads are to be tracked.
func (c *Caching) Wanted() bool {
	return c.Mode == TrackingAll || c.Mode == TrackingBroadcast || c.Mode == TrackingOptIn && c.Asked || c.Mode == TrackingOptOut && !c.Asked
}

// Use is what a command or a transaction does to keys.
type Use struct {
	Keys [][]byte
	// Cached says that the client may cache what it reads.
	Cached, Writes bool
	// Untrackable says that no node can be asked to track the keys.
	Untrackable bool
}

// Observe returns what observes a request's calls, or nil if they need nothing. Where no node
// is to track keys that the client may cache, it is told after the reply to drop them.
//
// A tracking client's writes are observed too, so that it hears of them with their replies, or with NOLOOP not at all.
func (s *Session) Observe(u Use) route.Observe {
	if s.Caching.Mode == TrackingOff || !u.Cached && !u.Writes || len(u.Keys) == 0 {
		return nil
	}
	s.Conn.HoldPushes()
	if s.Caching.Mode == TrackingBroadcast {
		return nil
	}
	// While scripts are off, tracked calls go as the housekeeping user, which is trusted only with reads.
	if u.Untrackable || !tracking.Fits(u.Keys) || !s.Policy.Scripts && u.Writes {
		if u.Cached {
			s.Caching.sink.Push(tracking.Invalidate(keyspace.Distinct(u.Keys)...))
		}
		return nil
	}
	if !s.Policy.Scripts {
		s.Drain()
		s.Caching.usesOtherConns = true
	}
	if s.Caching.reads == nil {
		s.Caching.reads = s.Tenant.Tracking.Join(s.Caching.sink)
	}
	client, request := s.Caching.reads, tracking.Request{Database: s.Database, Keys: len(u.Keys), NoLoop: s.Caching.NoLoop, Untracked: s.Version == resp.V2}
	return func(reads, writes [][]byte) route.Observer { return client.Note(reads, writes, request) }
}

// observer is Observe for a request that is one call.
func (s *Session) observer(u Use) route.Observer {
	observe := s.Observe(u)
	switch {
	case observe == nil:
		return nil
	case u.Cached:
		return observe(u.Keys, nil)
	}
	return observe(nil, u.Keys)
}

// TakesDigests reports whether the node is likely to take digests of a command's keys.
func (s *Session) TakesDigests(spec *command.Spec, keys [][]byte) bool {
	if s.Caching.Mode == TrackingOff || s.Caching.Mode == TrackingBroadcast || len(keys) == 0 || !tracking.Fits(keys) {
		return false
	}
	if s.Caching.Wanted() && (spec.Reads || spec.Evaluates) {
		return true
	}
	return (spec.Writes || s.MayWrite(spec)) && s.Tenant.Tracking.HasAny(s.Database, keys)
}

// cancelRead returns the push that must follow the reply to the present command,
// which no node will track, or nil if the client would not cache that reply.
func (s *Session) cancelRead(wire []byte) []byte {
	if !s.last.Reads || !s.Caching.Wanted() || s.Caching.Mode == TrackingBroadcast {
		return nil
	}
	keys := s.last.AppendKeys(nil, resp.Texts(wire))
	if len(keys) == 0 {
		return nil
	}
	return tracking.Invalidate(keys...)
}

// ForgetReads stops invalidations for what the client has read. If it is still
// tracking, it is told to drop all of that.
func (s *Session) ForgetReads() {
	if s.Caching.reads == nil {
		return
	}
	s.Caching.reads.Close()
	s.Caching.reads = nil
	if s.Caching.Mode != TrackingOff {
		s.Caching.sink.Push([]byte(tracking.InvalidateAll))
	}
}
