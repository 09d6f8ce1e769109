package tenant

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/snapshot"
)

// replacedGrace is how long a replaced placement stays connected beyond the deadlines of the calls that are on it.
const replacedGrace = 5 * time.Second

// placement is a tenant's connections for one epoch of its placement. Clients leave it
// for the next between two commands.
type placement struct {
	// Fixed.
	side
	tenant *Tenant
	// shared holds the pools that clients take together.
	shared map[access]*ClientPools
	// The pools that the gateway uses for itself. ledger leads to home.
	housekeeping, asGateway, ledger []*backend.ConnPool
	home                            *route.Map
	// scripted is housekeeping for clients in RESP3, and checking carries the checks of tracked keys.
	scripted, checking []*backend.ConnPool
	// current ends when the tenant has a later placement.
	current context.Context
	replace context.CancelFunc

	mirror atomic.Pointer[mirroring]
	// switching says that the placement is about to be replaced, and has a mirror.
	switching, closed atomic.Bool
	// closing is set once the placement has been replaced.
	closing *time.Timer
}

func (t *Tenant) newPlacement(l layout) *placement {
	s := &placement{side: l.side, tenant: t, home: l.home, shared: make(map[access]*ClientPools)}
	s.current, s.replace = context.WithCancel(context.Background())
	for _, version := range []resp.Version{resp.V2, resp.V3} {
		for _, readOnly := range []bool{false, true} {
			s.shared[access{readOnly, version}] = s.newClientPools(access{readOnly, version})
		}
	}
	context.AfterFunc(s.current, t.Tracking.Lost) // No node of this placement hears of writes on the next.
	housekeeper := func(db snapshot.Database) snapshot.User { return db.Housekeeping }
	s.housekeeping = t.pools(s.side, backend.Profile{Version: resp.V2}, housekeeper)
	s.scripted, s.checking = t.pools(s.side, t.trackingProfile(), housekeeper), t.pools(s.side, t.trackingProfile(), housekeeper)
	asGateway := func(c *backend.Cluster) *backend.ConnPool {
		profile := backend.Profile{Version: resp.V2, User: c.Config().Gateway}
		if c.Config().Kind != snapshot.KindExternal {
			profile.Database = snapshot.LedgerDatabase
		}
		return t.pool(c, profile)
	}
	for _, cluster := range s.keys.Clusters {
		s.asGateway = append(s.asGateway, asGateway(cluster))
	}
	if i := slices.Index(s.keys.Clusters, s.home.Clusters[0]); i >= 0 {
		s.ledger = s.asGateway[i : i+1]
	} else {
		s.ledger = []*backend.ConnPool{asGateway(s.home.Clusters[0])}
	}
	return s
}

// applyLayout makes the tenant use a layout. This is where a migration's switch takes effect in the gateway: a new
// epoch gets a new placement, and replacing the old one releases the calls that its fence has held. A cluster that was
// registered anew also makes a new placement. Any other change updates the present one.
func (t *Tenant) applyLayout(config *snapshot.Tenant, l layout) {
	old := t.placement.Load()
	s := old
	if old == nil || old.keys.Epoch != l.keys.Epoch || !slices.EqualFunc(old.databases, l.databases, snapshot.Database.SameUsers) ||
		!slices.Equal(old.keys.Clusters, l.keys.Clusters) || old.home.Clusters[0] != l.home.Clusters[0] {
		s = t.newPlacement(l)
	}
	var clusters []string
	for _, db := range s.databases {
		clusters = append(clusters, db.Cluster)
	}
	t.Group.SetResources(clusters)
	s.keys.SetDatabases(l.databases)
	s.keys.SetStrays(config.Placement.Strays)
	s.switching.Store(l.follower != nil && config.Placement.Follower.Switching)
	s.followMirror(config.Placement, l.follower)
	t.placement.Store(s)
	if old != nil && old != s {
		old.replace()
		t.Stats.Changed() // The ledger may have moved to another cluster.
		old.closing = time.AfterFunc(2*config.Policy.Timeout()+replacedGrace, old.disconnect)
		t.former = append(slices.DeleteFunc(t.former, func(s *placement) bool { return s.closed.Load() }), old)
	}
	t.followChannels(l)
	t.followEvents(config, l)
}

// followChannels makes subscribers listen on every cluster of a layout.
func (t *Tenant) followChannels(l layout) {
	clusters, before := l.keys.Clusters, t.subscribing
	if l.follower != nil {
		clusters = slices.Concat(clusters, l.follower.keys.Clusters)
	}
	t.subscribing = make(map[*backend.Cluster]*backend.ConnPool)
	var listening pubsub.Clusters
	for _, cluster := range clusters {
		if t.subscribing[cluster] != nil {
			continue
		}
		pool := before[cluster]
		delete(before, cluster)
		if pool == nil {
			pool = t.pool(cluster, backend.Profile{Version: resp.V3, User: cluster.Config().Gateway})
		}
		t.subscribing[cluster], listening.Pools = pool, append(listening.Pools, pool)
	}
	listening.Home = t.subscribing[l.keys.Clusters[l.keys.Home]]
	// Each subscriber needs a connection to every cluster, on both sides.
	fewest := len(l.keys.Clusters)
	if l.follower != nil {
		fewest = min(fewest, len(l.follower.keys.Clusters))
	}
	t.dedicated.SetLimit(int64(t.limits.DedicatedConnections * len(listening.Pools) / fewest))
	t.Hub.SetClusters(&listening)
	for _, pool := range before {
		pool.Close()
	}
}

// clusters returns those that the placement depends on.
func (s *placement) clusters() []*backend.Cluster {
	return slices.Concat(s.keys.Clusters, s.home.Clusters)
}

// succession returns what hands a router's calls over to the routers of next.
func (s *placement) succession(next func() *route.Router) *route.Succession {
	return &route.Succession{Replaced: s.current.Done(), Router: next, Overdue: s.tenant.overdue}
}

func (s *placement) housekeepingRouter() *route.Router {
	router := s.tenant.router(s.keys, s.housekeeping, resp.V2)
	router.Succession = s.succession(s.tenant.Housekeeping)
	if !s.keys.External() {
		router.Timer = s.tenant.NodeTime.OwnWork()
	}
	return router
}

// check starts checks of tracked keys. They are not timed, since a neighbour may have caused them.
func (s *placement) check(checks []tracking.Check) {
	router := s.tenant.router(s.keys, s.checking, resp.V3)
	router.Tracking.NoTouch = true
	tracking.Send(router, checks)
}

// close is disconnect for a tenant that is no longer served.
func (s *placement) close() {
	if s.closing != nil {
		s.closing.Stop()
	}
	s.disconnect()
}

func (s *placement) disconnect() {
	for _, pools := range s.shared {
		pools.close()
	}
	closePools(slices.Concat(s.housekeeping, s.asGateway, s.ledger, s.scripted, s.checking))
	s.mirror.Swap(nil).close()
	s.closed.Store(true)
}
