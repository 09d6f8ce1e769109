package tenant

import (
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

	tenant   *Tenant
	links    []*backend.Link
	replicas route.Replicas
	version  resp.Version
	private  bool
}

// Path returns the path for a client, who must Release it. With noLoop it is the
// client's alone: only then can the engine tell the client's writes from others'.
func (t *Tenant) Path(readOnly bool, version resp.Version, noLoop bool) *Path {
	if noLoop {
		return t.newPath(access{readOnly, version}, true)
	}
	return t.shared[access{readOnly, version}]
}

func (t *Tenant) newPath(a access, private bool) *Path {
	path := &Path{tenant: t, version: a.version, private: private}
	profile := backend.Profile{Version: a.version, Private: private, Name: t.Config().ID.ClientName(), Runaway: t.ranAway}
	if a.version == resp.V3 {
		// With OPTIN this costs nothing until a client asks for a key to be tracked.
		setup := []string{"CLIENT", "TRACKING", "ON", "OPTIN"}
		if private {
			setup = append(setup, "NOLOOP")
		}
		path.Tracking = t.newTrackingTable()
		profile.Setup, profile.Listener = [][]string{setup}, path.Tracking
	}
	path.links = t.links(profile, func(db snapshot.Database) snapshot.User {
		if a.readOnly {
			return db.ReadOnly
		}
		return db.ReadWrite
	})
	if profile.Setup, profile.Listener = nil, nil; t.Keys.Sharded() {
		profile.Setup = [][]string{{"READONLY"}}
	}
	path.replicas = route.Replicas{Zone: t.zone, Links: t.links(profile, func(db snapshot.Database) snapshot.User { return db.ReadOnly })}
	return path
}

// newTrackingTable returns a table that shares one bound with the tenant's others,
// however many clients have a path of their own.
func (t *Tenant) newTrackingTable() *tracking.Table {
	for _, path := range t.shared {
		if path.Tracking != nil {
			return path.Tracking.Sibling()
		}
	}
	return tracking.NewTable(t.limits.TrackingBytes, t.Account.Holder(nil))
}

// NewLine returns a line for one client.
func (p *Path) NewLine() *route.Line {
	line := p.tenant.line(p.links, p.version)
	line.Retries, line.Partial = &p.tenant.retries, p.tenant.Metrics.Partial
	line.Replicas, line.Faults = &p.replicas, &p.tenant.faults
	return line
}

// Release ends a client's use of the path.
func (p *Path) Release() {
	if p.private {
		p.close()
	}
}

func (p *Path) close() {
	closeLinks(p.links)
	closeLinks(p.replicas.Links)
}
