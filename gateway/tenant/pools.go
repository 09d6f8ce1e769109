package tenant

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// ClientPools are the connections by which clients of one protocol and kind of credential reach the tenant's keys.
type ClientPools struct {
	access
	placement *placement
	pools     []*backend.ConnPool
	replicas  route.Replicas
	// succession hands over to the same pools of the latest placement.
	succession *route.Succession
}

// ClientPools returns the pools of the latest placement for a client with a kind of credential and a protocol.
func (t *Tenant) ClientPools(readOnly bool, version resp.Version) *ClientPools {
	return t.placement.Load().shared[access{readOnly, version}]
}

// trackingProfile returns the profile of connections in RESP3, on which nodes can be asked to track keys. Tracking is
// in OPTIN mode, so it costs nothing until a read asks for it.
func (t *Tenant) trackingProfile() backend.Profile {
	return backend.Profile{Version: resp.V3, Setup: [][]string{{"CLIENT", "TRACKING", "ON", "OPTIN"}}, Listener: t.Tracking, Caching: t.Tracking.InUse}
}

func (s *placement) newClientPools(a access) *ClientPools {
	t := s.tenant
	pools := &ClientPools{access: a, placement: s}
	pools.succession = s.succession(func() *route.Router { return t.ClientPools(a.readOnly, a.version).NewRouter() })
	profile := backend.Profile{Version: a.version}
	if a.version == resp.V3 {
		profile = t.trackingProfile()
	}
	profile.Name, profile.Runaway = t.Config().ID.ClientName(), t.banRunaway
	pools.pools = t.pools(s.side, profile, func(db snapshot.Database) snapshot.User {
		if a.readOnly {
			return db.ReadOnly
		}
		return db.ReadWrite
	})
	profile.Setup, profile.Listener = nil, nil
	if s.keys.Sharded() {
		profile.Setup = [][]string{{"READONLY"}}
	}
	pools.replicas = route.Replicas{Zone: t.zone, Pools: t.pools(s.side, profile, func(db snapshot.Database) snapshot.User { return db.ReadOnly })}
	return pools
}

// Replaced reports whether the tenant's keys may be elsewhere now, so that the
// client needs new pools.
func (p *ClientPools) Replaced() bool { return p.placement.tenant.placement.Load() != p.placement }

// NewRouter returns a router for one client.
func (p *ClientPools) NewRouter() *route.Router {
	t := p.placement.tenant
	router := t.router(p.placement.keys, p.pools, p.version)
	router.Retries, router.Partial, router.Succession = &t.retries, t.Metrics.Partial, p.succession
	router.Replicas, router.Faults = &p.replicas, &t.faults
	router.Housekeeping = p.placement.scripted
	if p.version == resp.V2 {
		router.Housekeeping = p.placement.housekeeping
	}
	if !p.placement.keys.External() {
		router.Tracking.Timer = t.NodeTime.PaidWork()
	}
	return router
}

func (p *ClientPools) close() {
	closePools(p.pools)
	closePools(p.replicas.Pools)
}
