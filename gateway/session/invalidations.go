package session

import (
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/gateway/tracking"
)

// listingDelay is a little more than it takes other gateways to list a new connection, or to drop a closed one.
// listingPoll is the time between two reads of that list.
const listingDelay, listingPoll = 1200 * time.Millisecond, 100 * time.Millisecond

// invalidations sends a tracking client's invalidations to the client, or to the connection that it redirects to. It is
// a tracking.Listener, and is safe for concurrent use.
type invalidations struct {
	conn   *connection.Conn
	tenant *tenant.Tenant
	// pushes says that the client is in RESP3. One in RESP2 cannot be sent pushes itself.
	pushes atomic.Bool
	// redirect is nil unless the invalidations go to another connection.
	redirect atomic.Pointer[redirection]
	// releaseEvents is nil unless the client is in BCAST mode. Only the session's task uses it.
	releaseEvents func()
}

// redirection is the way to the connection that a client has named in REDIRECT.
type redirection struct {
	id int64
	// local is the target if it is on this gateway, or nil. relay reaches the target on any gateway, while it is
	// subscribed.
	local tenant.Client
	relay *tracking.Relay
	// broken says that the target has disconnected.
	broken atomic.Bool
}

// Push takes an invalidation.
func (i *invalidations) Push(push []byte) {
	if to := i.redirect.Load(); to != nil {
		i.conn.Divert(push, func(push []byte) { i.send(to, push) })
	} else if i.pushes.Load() {
		i.conn.Push(push)
	}
}

func (i *invalidations) send(to *redirection, push []byte) {
	switch {
	case to.broken.Load() || to.local != nil && !i.tenant.Clients.Has(to.local):
		i.markBroken(to)
	case to.local != nil && to.local.Info().Protocol == int(resp.V3):
		to.local.Push(push)
	default:
		to.relay.Push(push)
	}
}

func (i *invalidations) markBroken(to *redirection) {
	to.broken.Store(true)
	if i.pushes.Load() {
		i.conn.Push(resp.AppendInt(resp.AppendBulk(resp.V3.AppendPush(nil, 2), "tracking-redir-broken"), to.id))
	}
}

// Disabled closes the connection, which is the only way to tell a client that it must stop caching.
func (i *invalidations) Disabled() { i.conn.End(connection.NoTracking) }

// findClient returns the tenant's connection with an ID on any gateway. It waits up to patience for one that is not
// listed yet.
func findClient(t *tenant.Tenant, id int64, patience time.Duration) (_ tenant.ClientInfo, found bool, failed []byte) {
	for end := time.Now().Add(patience); ; time.Sleep(listingPoll) {
		infos, failed := t.Clients.List()
		if at := slices.IndexFunc(infos, func(info tenant.ClientInfo) bool { return info.ID == id }); at >= 0 {
			return infos[at], true, nil
		}
		if failed != nil || time.Now().After(end) {
			return tenant.ClientInfo{}, false, failed
		}
	}
}

// CheckRedirect returns nil if invalidations can reach the connection with an ID, or else an error reply.
func (s *Session) CheckRedirect(id int64) (failed []byte) {
	if s.Tenant.Clients.Find(id) != nil {
		return nil
	}
	var subscribed, found bool
	var info tenant.ClientInfo
	s.Block(Free, func() {
		if subscribed, failed = s.Tenant.Hub.TakesRedirects(id); !subscribed && failed == nil {
			info, found, failed = findClient(s.Tenant, id, listingDelay)
		}
	})
	switch {
	case subscribed || failed != nil:
		return failed
	case !found:
		return resp.Errorf("ERR The client ID you want redirect to does not exist")
	case info.Protocol == int(resp.V3):
		return resp.Errorf("ERR the connection to redirect to is on another gateway, so it must first SUBSCRIBE to __redis__:invalidate")
	}
	return nil
}

// Track turns tracking on, or changes its options. They must have been checked.
func (s *Session) Track(mode TrackingMode, noLoop bool, redirect int64, prefixes []string) {
	c := &s.Caching
	if c.sink == nil {
		c.sink = &invalidations{conn: s.Conn, tenant: s.Tenant}
		s.followProtocol()
	}
	if redirect != c.Redirect || s.RedirectBroken() {
		s.redirect(redirect)
	}
	c.Mode, c.NoLoop, c.Redirect, c.Prefixes = mode, noLoop, redirect, prefixes
	if mode != TrackingBroadcast {
		return
	}
	if c.sink.releaseEvents == nil {
		s.Block(Free, func() {
			c.sink.releaseEvents = s.Tenant.Events.Retain()
			s.Tenant.Events.Await(time.Now().Add(s.Policy.Timeout()))
		})
	}
	s.Tenant.Broadcast.Set(c.sink, prefixes)
}

func (s *Session) redirect(id int64) {
	sink, t := s.Caching.sink, s.Tenant
	var next *redirection
	if id != 0 {
		next = &redirection{id: id, local: t.Clients.Find(id)}
		next.relay = tracking.NewRelay(func(keys []byte) bool {
			sent, heard := t.Hub.Redirect(id, keys)
			if sent && !heard && next.local == nil && !next.broken.Load() {
				time.Sleep(listingDelay)
				if _, found, failed := findClient(t, id, 0); !found && failed == nil {
					sink.markBroken(next)
				}
			}
			return sent
		})
	}
	if last := sink.redirect.Swap(next); last != nil {
		s.Block(Free, last.relay.Close)
	}
}

// RedirectBroken reports whether the connection that was to get the invalidations has gone.
func (s *Session) RedirectBroken() bool {
	if s.Caching.sink == nil {
		return false
	}
	to := s.Caching.sink.redirect.Load()
	return to != nil && to.broken.Load()
}

func (s *Session) followProtocol() {
	if s.Caching.sink != nil {
		s.Caching.sink.pushes.Store(s.Version == resp.V3)
	}
}

// StopTracking turns tracking off.
func (s *Session) StopTracking() {
	sink := s.Caching.sink
	if sink == nil {
		return
	}
	s.Caching.Mode = TrackingOff
	s.ForgetReads()
	s.redirect(0)
	if sink.releaseEvents != nil {
		s.Tenant.Broadcast.Set(sink, nil)
		s.Block(Free, sink.releaseEvents)
	}
	s.Caching = Caching{usesOtherConns: s.Caching.usesOtherConns}
}
