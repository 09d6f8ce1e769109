package tenant

import (
	"slices"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/mirror"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// mirroring is a placement's mirror, with its connections.
type mirroring struct {
	*mirror.Mirror
	side
	pools      []*backend.ConnPool
	partitions snapshot.PartitionTable
}

// followMirror gives the placement a mirror for as long as its follower is mirrored.
func (s *placement) followMirror(placement snapshot.Placement, follower *side) {
	if follower == nil || !placement.Follower.Mirrored {
		s.mirror.Swap(nil).close()
		return
	}
	t, old := s.tenant, s.mirror.Load()
	if old != nil && slices.EqualFunc(old.databases, follower.databases, snapshot.Database.SameUsers) && slices.Equal(old.partitions, placement.Follower.Partitions) {
		old.keys.SetDatabases(follower.databases)
		return
	}
	m := &mirroring{side: *follower, partitions: placement.Follower.Partitions}
	// On a cluster of both sides, the leader's keys are the follower's strays.
	m.keys.SetStrays(placement.Partitions.Clusters())
	m.pools = t.pools(m.side, backend.Profile{Version: resp.V2}, func(db snapshot.Database) snapshot.User { return db.Housekeeping })
	m.Mirror = mirror.New(mirror.Side{Keys: s.keys, Router: s.housekeepingRouter}, mirror.Side{Keys: m.keys, Router: func() *route.Router { return s.mirrorRouter(m) }}, &t.mirrored)
	s.mirror.Swap(m).close()
}

// mirrorRouter returns a router to a follower. Writes that the fence refuses go on to the
// same databases, which hold the tenant's own keys unless the switch gave up.
func (s *placement) mirrorRouter(m *mirroring) *route.Router {
	t := s.tenant
	router := t.router(m.keys, m.pools, resp.V2)
	router.Succession = s.succession(func() *route.Router {
		latest := t.placement.Load()
		if next := latest.mirror.Load(); next != nil && slices.Equal(next.partitions, m.partitions) {
			return latest.mirrorRouter(next)
		}
		return latest.housekeepingRouter()
	})
	return router
}

// close disconnects from the follower. m may be nil.
func (m *mirroring) close() {
	if m != nil {
		closePools(m.pools)
		m.Close()
	}
}

// Mirror returns the mirror of the pools' placement, or nil.
func (p *ClientPools) Mirror() *mirror.Mirror { return p.placement.mirrorOrNil() }

// Switching returns nil, or while a mirrored tenant changes sides a channel that closes
// when the pools have been replaced.
func (p *ClientPools) Switching() <-chan struct{} {
	if !p.placement.switching.Load() {
		return nil
	}
	return p.placement.current.Done()
}

func (s *placement) mirrorOrNil() *mirror.Mirror {
	if m := s.mirror.Load(); m != nil {
		return m.Mirror
	}
	return nil
}

// dropFromMirror deletes evicted keys on the follower too.
func (t *Tenant) dropFromMirror(database int, keys [][]byte) {
	if writer := t.placement.Load().mirrorOrNil().NewWriter(t.Group.NewTask()); writer != nil {
		writer.Delete(database, keys)
	}
}

// mirrorKeys returns where the tenant's writes are mirrored to, or nil.
func (t *Tenant) mirrorKeys() *route.Map {
	if m := t.placement.Load().mirror.Load(); m != nil {
		return m.keys
	}
	return nil
}
