package tenant

import (
	"context"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/snapshot"
)

// Path is a way for clients' commands to reach the tenant's keys.
type Path struct {
	// Tracking hears the invalidations on the path. It is nil in RESP2.
	Tracking *tracking.Table

	access
	site     *site
	links    []*backend.Link
	replicas route.Replicas
	private  bool
	// succession hands over to the shared path of the latest site.
	succession *route.Succession
	untrack    func() bool // nil in RESP2
}

// Path returns the path for a client, who must Release it. With noLoop it is the
// client's alone: only then can the engine tell the client's writes from others'.
func (t *Tenant) Path(readOnly bool, version resp.Version, noLoop bool) *Path {
	if noLoop {
		return t.site.Load().newPath(access{readOnly, version}, true)
	}
	return t.site.Load().shared[access{readOnly, version}]
}

func (s *site) newPath(a access, private bool) *Path {
	t := s.tenant
	path := &Path{access: a, site: s, private: private}
	path.succession = s.succession(func() *route.Line { return t.Path(a.readOnly, a.version, false).NewLine() })
	profile := backend.Profile{Version: a.version, Private: private, Name: t.Config().ID.ClientName(), Runaway: t.ranAway}
	if a.version == resp.V3 {
		// With OPTIN this costs nothing until a client asks for a key to be tracked.
		setup := []string{"CLIENT", "TRACKING", "ON", "OPTIN"}
		if path.Tracking = t.tracking[a.readOnly]; private {
			setup, path.Tracking = append(setup, "NOLOOP"), path.Tracking.Sibling()
		}
		profile.Setup, profile.Listener = [][]string{setup}, path.Tracking
		// No node of this site hears of writes on the next.
		path.untrack = context.AfterFunc(s.current, path.Tracking.Lost)
	}
	path.links = t.links(s.side, profile, func(db snapshot.Database) snapshot.User {
		if a.readOnly {
			return db.ReadOnly
		}
		return db.ReadWrite
	})
	if profile.Setup, profile.Listener = nil, nil; s.keys.Sharded() {
		profile.Setup = [][]string{{"READONLY"}}
	}
	path.replicas = route.Replicas{Zone: t.zone, Links: t.links(s.side, profile, func(db snapshot.Database) snapshot.User { return db.ReadOnly })}
	return path
}

// Replaced reports whether the tenant's keys may be elsewhere now, so that the
// client needs a new path.
func (p *Path) Replaced() bool { return p.site.tenant.site.Load() != p.site }

// NewLine returns a line for one client.
func (p *Path) NewLine() *route.Line {
	t := p.site.tenant
	line := t.line(p.site.keys, p.links, p.version)
	line.Retries, line.Partial, line.Succession = &t.retries, t.Metrics.Partial, p.succession
	line.Replicas, line.Faults = &p.replicas, &t.faults
	return line
}

// Release ends a client's use of the path.
func (p *Path) Release() {
	if p.private {
		p.close()
	}
}

func (p *Path) close() {
	if p.untrack != nil {
		p.untrack()
	}
	closeLinks(p.links)
	closeLinks(p.replicas.Links)
}
