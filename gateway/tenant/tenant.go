// Package tenant holds what a gateway knows of each tenant while it serves it,
// and keeps that in step with the snapshot.
package tenant

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/fair"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Limits bound what each tenant can make a gateway hold.
type Limits struct {
	// ReplyBytes bounds one reply.
	ReplyBytes int
	// HeldBytes bounds the memory that clients make the gateway hold, and
	// DedicatedConnections the backend connections that serve one client. The
	// totals are for all tenants together.
	HeldBytes, TotalHeldBytes                       int64
	DedicatedConnections, TotalDedicatedConnections int
	// SubscriptionBytes bounds the names that clients are subscribed to.
	SubscriptionBytes int
	// TrackingBytes bounds the table of keys that clients may have cached.
	TrackingBytes int
	Scripts       script.Limits
}

// Tenant is one tenant on one placement. It is safe for concurrent use.
type Tenant struct {
	Keys    *route.Map
	Metrics *metrics.Tenant
	Hub     *pubsub.Hub
	Scripts *script.Store
	Clients *Clients

	// What keeps it from harming other tenants.
	Shares  *quota.Shares
	Memory  *memory.Quota
	Turn    fair.Turn
	Account *budget.Account
	Hot     *hotkey.Tracker
	Cache   *hotkey.Cache

	log     *slog.Logger
	busiest busiest
	news    news
	served  served // the arbiter's own

	config    atomic.Pointer[snapshot.Tenant]
	limits    Limits
	dedicated backend.Allowance
	zone      string
	faults    fault.Injector
	retries   route.RetryBudget

	// shared holds the paths that clients take together.
	shared map[access]*Path
	// own holds the links that the gateway uses for itself.
	own struct{ housekeeping, ledger, subscribing []*backend.Link }
}

// access is what clients must have in common to share connections.
type access struct {
	readOnly bool
	version  resp.Version
}

func newTenant(config *snapshot.Tenant, d *Directory) (*Tenant, error) {
	keys, err := keyMap(config, d.clusters)
	if err != nil {
		return nil, err
	}
	t := &Tenant{Keys: keys, Metrics: d.Metrics.Tenant(config.Name), limits: d.Limits, zone: d.Zone, shared: make(map[access]*Path)}
	t.config.Store(config)
	t.log, t.news.looked, t.Account = d.Log, time.Now(), d.budget.Open()
	overLimit := func() { t.Metrics.Refused(usage.GatewayLimit) }
	t.dedicated.Limit, t.dedicated.Pool, t.dedicated.Refused = int64(d.Limits.DedicatedConnections), &d.dedicated, overLimit
	for _, version := range []resp.Version{resp.V2, resp.V3} {
		for _, readOnly := range []bool{false, true} {
			t.shared[access{readOnly, version}] = t.newPath(access{readOnly, version}, false)
		}
	}
	t.own.housekeeping = t.links(backend.Profile{Version: resp.V2}, func(db snapshot.Database) snapshot.User { return db.Housekeeping })
	t.own.ledger = t.links(backend.Profile{Version: resp.V2}, nil)
	t.own.subscribing = t.links(backend.Profile{Version: resp.V3}, nil)

	asGateway := func() *route.Line { return t.line(t.own.ledger, resp.V2) }
	book := ledger.New(config.ID, asGateway)
	t.Hub = pubsub.NewHub(config.ID, t.own.subscribing, keys.Home, asGateway, pubsub.Limit{MaxNameBytes: d.Limits.SubscriptionBytes, Refused: overLimit})
	t.Scripts = script.NewStore(config.ID, d.Limits.Scripts, book, t.Hub, t.Housekeeping)
	t.Clients = newClients(d.Gateway, book, t.Metrics.Connections, config.Credentials)

	t.Shares = quota.New(config.Quota, func(claim ledger.Claim) (ledger.Lease, bool) { return book.Lease(d.Gateway, claim) })
	t.Memory = memory.New(memory.Options{
		Gateway: d.Gateway, Config: t.Config, Keys: keys, Ledger: book, Housekeeping: t.Housekeeping, Log: d.Log,
		Evicted: func(keys int64) { t.Metrics.Evictions.Add(keys) },
	})
	reads := t.shared[access{readOnly: true, version: resp.V3}]
	t.Hot, t.Cache, t.busiest.cached = hotkey.NewTracker(t.foundKeys), hotkey.NewCache(reads.NewLine, reads.Tracking), t.Account.Holder(nil)
	t.treatKeys()
	return t, nil
}

// update applies a new entry with the same placement.
func (t *Tenant) update(config *snapshot.Tenant) {
	old := t.config.Swap(config)
	t.Clients.admitOnly(config.Credentials)
	t.Shares.SetQuota(config.Quota)
	if config.Quota.MemoryBytes != old.Quota.MemoryBytes || config.Policy.Eviction != old.Policy.Eviction {
		t.Memory.Changed()
	}
	t.treatKeys()
}

func keyMap(config *snapshot.Tenant, clusters map[string]*backend.Cluster) (*route.Map, error) {
	placement := config.Placement
	keys := &route.Map{Home: placement.Index(placement.Home)}
	if keys.Home < 0 {
		return nil, fmt.Errorf("it has no database on its home cluster %q", placement.Home)
	}
	for _, db := range placement.Databases {
		if clusters[db.Cluster] == nil {
			return nil, fmt.Errorf("its cluster %q is not in the snapshot", db.Cluster)
		}
		keys.Clusters = append(keys.Clusters, clusters[db.Cluster])
	}
	var err error
	if config.Mode == snapshot.ModeSharded {
		keys.Owners, err = placement.Owners()
	}
	return keys, err
}

// Config returns the tenant's entry in the latest snapshot.
func (t *Tenant) Config() *snapshot.Tenant { return t.config.Load() }

// Housekeeping returns a new line for Leasehold's own scripts in the tenant's
// database.
func (t *Tenant) Housekeeping() *route.Line { return t.line(t.own.housekeeping, resp.V2) }

// links returns a link to each cluster, as the given user in the tenant's
// database or, if user is nil, as the gateway user in database 0.
func (t *Tenant) links(profile backend.Profile, user func(snapshot.Database) snapshot.User) []*backend.Link {
	profile.MaxReply, profile.Dedicated = t.limits.ReplyBytes, &t.dedicated
	links := make([]*backend.Link, len(t.Keys.Clusters))
	for i, db := range t.Config().Placement.Databases {
		cluster := t.Keys.Clusters[i]
		if profile.User = cluster.Config().Gateway; user != nil {
			profile.User, profile.Database = user(db), db.Number
		}
		links[i] = backend.NewLink(cluster, profile)
	}
	return links
}

func (t *Tenant) line(links []*backend.Link, version resp.Version) *route.Line {
	config := t.Config()
	line := route.NewLine(t.Keys, links, route.Settings{
		Name: config.Name, Version: version, MaxReply: t.limits.ReplyBytes, Redirected: t.Metrics.Resent.Inc,
	})
	line.Follow(&config.Policy)
	return line
}

func closeLinks(links []*backend.Link) {
	for _, link := range links {
		link.Close()
	}
}

// close disconnects the tenant's clients, and then the tenant from its nodes.
func (t *Tenant) close() {
	t.Clients.close()
	t.faults.Follow(nil, t.Config()) // or the cache and the clients would wait for delayed replies
	t.Hot.Close()
	t.Shares.Close()
	for _, path := range t.shared {
		path.close()
	}
	closeLinks(t.own.housekeeping)
	closeLinks(t.own.ledger)
	t.Scripts.Close()
	closeLinks(t.own.subscribing)
	// With the links closed, nothing keeps these waiting.
	t.Memory.Close()
	t.Cache.Close()
	t.busiest.cached.Close()
	t.Account.Close()
}
