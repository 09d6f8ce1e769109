package session

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// SetProtocol changes the version of RESP.
func (s *Session) SetProtocol(version resp.Version) {
	if version == s.Version {
		return
	}
	s.Version = version
	s.choosePools()
	s.followProtocol()
	if s.Subscriber != nil {
		s.Subscriber.SetVersion(version)
	}
}

// choosePools makes a router on the connections that suit the placement, credential and protocol. Watches and tracked
// keys on the old connections are invalidated.
func (s *Session) choosePools() {
	s.Drain()
	wrote := s.Router != nil && len(s.Router.Written()) > 0
	s.leavePools()
	s.pools = s.Tenant.ClientPools(s.Credential.ReadOnly, s.Version)
	router := s.pools.NewRouter()
	router.Task, router.Input, router.Merging, router.Panicked = s.Task, s.Conn.Socket, s.holders.merging, s.Conn.Crash
	router.Tracking.Admitted = func(node backend.Node) backend.Timer { return s.Request.SplitTickets.Timer(node) }
	router.Follow(s.Policy)
	router.Database = s.Database
	if wrote {
		router.InheritWrites()
	}
	s.Router = router
}

// ReadsReplicas reports whether a replica may serve the client's reads.
func (s *Session) ReadsReplicas() bool {
	return s.Policy.ReadFrom != snapshot.ReadPrimary && !s.Credential.ForTransfer()
}

func (s *Session) leavePools() {
	if s.pools == nil {
		return
	}
	s.Drain()
	s.mirroring.Drain() // After a switch, these writes are on their way to the keys themselves.
	s.Watch.Spoil()
	s.ForgetReads()
	s.pools, s.Router, s.mirroring = nil, nil, nil
}

// Housekeeping returns a router as the tenant's housekeeping user, for the session's own task.
func (s *Session) Housekeeping() *route.Router {
	router := s.Tenant.Housekeeping()
	router.Task = s.Task
	return router
}

// changeLoop moves the client to the loop that its tenant wants it on. It stays while it watches keys, or has a write
// that timed out and may yet run, since both are tied to a connection of this loop.
func (s *Session) changeLoop() {
	movable := func() bool { return s.Watch == nil && s.Router.Movable() && s.mirroring.Movable() }
	if !movable() {
		return
	}
	s.Drain()
	s.mirroring.Drain()
	if movable() {
		s.Router.ForgetConns()
		s.mirroring = nil
		s.Wait(Free, s.Conn.Move)
	}
}
