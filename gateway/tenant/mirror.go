package tenant

import (
	"slices"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/mirror"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// mirroring is a site's mirror, with its connections.
type mirroring struct {
	*mirror.Mirror
	side
	links      []*backend.Link
	partitions snapshot.PartitionTable
}

// followMirror gives the site a mirror for as long as its follower is mirrored.
func (s *site) followMirror(placement snapshot.Placement, follower *side) {
	if follower == nil || !placement.Follower.Mirrored {
		s.mirror.Swap(nil).close()
		return
	}
	t, old := s.tenant, s.mirror.Load()
	if old != nil && slices.Equal(old.databases, follower.databases) && slices.Equal(old.partitions, placement.Follower.Partitions) {
		return
	}
	m := &mirroring{side: *follower, partitions: placement.Follower.Partitions}
	// On a cluster of both sides, the leader's keys are the follower's strays.
	m.keys.SetStrays(placement.Partitions.Clusters())
	m.links = t.links(m.side, backend.Profile{Version: resp.V2}, func(db snapshot.Database) snapshot.User { return db.Housekeeping })
	m.Mirror = mirror.New(mirror.Side{Keys: s.keys, Line: s.housekeepingLine}, mirror.Side{Keys: m.keys, Line: func() *route.Line { return s.mirrorLine(m) }}, &t.mirrored)
	s.mirror.Swap(m).close()
}

// mirrorLine returns a line to a follower. Writes that the fence refuses go on to the
// same databases, which hold the tenant's own keys unless the switch gave up.
func (s *site) mirrorLine(m *mirroring) *route.Line {
	t := s.tenant
	line := t.line(m.keys, m.links, resp.V2)
	line.Succession = s.succession(func() *route.Line {
		latest := t.site.Load()
		if next := latest.mirror.Load(); next != nil && slices.Equal(next.partitions, m.partitions) {
			return latest.mirrorLine(next)
		}
		return latest.housekeepingLine()
	})
	return line
}

// close disconnects from the follower. m may be nil.
func (m *mirroring) close() {
	if m != nil {
		closeLinks(m.links)
		m.Close()
	}
}

// Mirror returns the mirror of the path's placement, or nil.
func (p *Path) Mirror() *mirror.Mirror { return p.site.mirrorOrNil() }

// Switching returns nil, or while a mirrored tenant changes sides a channel that closes
// when the path has been replaced.
func (p *Path) Switching() <-chan struct{} {
	if !p.site.switching.Load() {
		return nil
	}
	return p.site.current.Done()
}

func (s *site) mirrorOrNil() *mirror.Mirror {
	if m := s.mirror.Load(); m != nil {
		return m.Mirror
	}
	return nil
}

// dropFromMirror deletes evicted keys on the follower too.
func (t *Tenant) dropFromMirror(keys [][]byte) {
	if writer := t.site.Load().mirrorOrNil().NewWriter(); writer != nil {
		writer.Delete(keys)
		writer.Flush()
	}
}
