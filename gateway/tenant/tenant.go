package tenant

import (
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/events"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/hitrate"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/mirror"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/slowlog"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/snapshot"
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
	Channels                                        pubsub.Limits
	// BlockedKeys bounds the keys that blocked clients wait on.
	BlockedKeys int
	// TrackingBytes bounds the table of keys that clients may have cached.
	TrackingBytes int
	Scripts       script.Limits
}

// Tenant is one tenant, wherever its keys are. It is safe for concurrent use.
type Tenant struct {
	Metrics   *metrics.Tenant
	Hub       *pubsub.Hub
	Scripts   *script.Store
	Clients   *Clients
	Tracking  *tracking.Table
	Broadcast tracking.Broadcast
	Events    *events.Listener
	Stats     *Stats
	HitRate   *hitrate.Sampler
	SlowLog   *slowlog.Log
	Flushes   Flushes
	refusals  refusals
	CrossTag  CrossTag

	// What keeps it from harming other tenants.
	Shares   *quota.Shares
	NodeTime *nodetime.Account
	Memory   *memory.Quota
	Group    *loop.Group
	Account  *budget.Account
	Blocked  BlockedKeys
	WarmUp   WarmUp
	Hot      *hotkey.Tracker
	Cache    *hotkey.Cache

	log       *slog.Logger
	hotKeys   hotKeyState
	reporting usageState
	changes   *changes

	config    atomic.Pointer[snapshot.Tenant]
	limits    Limits
	dedicated backend.ConnLimit
	zone      string
	overdue   func()
	faults    fault.Injector
	retries   route.RetryBudget

	mirrored mirror.Tally

	placement atomic.Pointer[placement]
	// Only Directory.Apply uses these. former are the replaced placements that calls may still be on. subscribing has a
	// pool to each cluster of both sides of a migration, and so has eventPools while the tenant wants keyspace events.
	former                  []*placement
	subscribing, eventPools map[*backend.Cluster]*backend.ConnPool
}

// access is what clients must have in common to share connections.
type access struct {
	readOnly bool
	version  resp.Version
}

func newTenant(config *snapshot.Tenant, d *Directory) (*Tenant, error) {
	layout, err := readLayout(config, d.clusters)
	if err != nil {
		return nil, err
	}
	t := &Tenant{Metrics: metrics.NewTenant(), Group: d.Loops.NewGroup(), limits: d.Limits, zone: d.Zone, overdue: d.noteOverdue}
	t.config.Store(config)
	t.log, t.reporting.checked, t.Account = d.Log, time.Now(), d.budget.Open()
	t.dedicated.Total = &d.dedicated
	t.Blocked.limit = d.Limits.BlockedKeys
	t.WarmUp.commands, t.WarmUp.signIns = d.warmUps, d.firstSignIns
	t.WarmUp.failing = func() bool {
		return slices.ContainsFunc(t.placement.Load().clusters(), func(c *backend.Cluster) bool { return c.DownPrimaries() > 0 })
	}
	t.Tracking = tracking.NewTable(t.limits.TrackingBytes, t.Account.Holder(nil), func(checks []tracking.Check) { t.placement.Load().check(checks) })

	tenantLedger := ledger.New(config.ID, func() *route.Router { s := t.placement.Load(); return t.router(s.home, s.ledger, resp.V2) }, d.Log.With("tenant", config.Name))
	t.Hub = pubsub.NewHub(config.ID, t.AsGateway, d.Limits.Channels)
	t.Events = events.New(events.Options{
		Hub: t.Hub, Broadcast: &t.Broadcast, Router: t.Housekeeping, Channel: config.ID.EventsChannel(), Spend: func(ops int) { t.Shares.Spend(ops) },
	})
	t.Hub.Events, t.Stats, t.SlowLog, t.changes = t.Events, t.newStats(d.Gateway, tenantLedger), slowlog.New(tenantLedger), newChanges(d.Change)
	t.applyLayout(config, layout)
	migrating := func() bool { return t.Config().Placement.Follower != nil }
	t.Scripts = script.NewStore(config.ID, d.Limits.Scripts, tenantLedger, t.Hub, t.Housekeeping, migrating)
	t.Clients = newClients(d.Gateway, tenantLedger, &t.Metrics.Connections, config)

	t.Shares = quota.New(config.Quota, func(claim ledger.ShareRequest) (ledger.Share, bool) {
		return tenantLedger.RequestShare(d.Gateway, claim)
	})
	t.NodeTime = t.newNodeTime(tenantLedger)
	t.HitRate = t.newHitRate(d, tenantLedger)
	t.Memory = memory.New(memory.Options{
		Gateway: d.Gateway, Config: t.Config, Keys: t.keys, Mirror: t.mirrorKeys, Ledger: tenantLedger, Log: d.Log,
		Housekeeping: t.Housekeeping, AsGateway: t.AsGateway, Lending: d.lending, Curve: t.HitRate.Curve,
		Evicted: func(keys int64) { t.Metrics.Evictions.Add(keys) }, Dropped: t.dropFromMirror, Routine: d.routineRounds,
	})
	readRouter := func() *route.Router { return t.ClientPools(true, resp.V3).NewRouter() }
	t.Hot, t.Cache, t.hotKeys.cached = hotkey.NewTracker(t.foundKeys), hotkey.NewCache(readRouter, t.Tracking), t.Account.Holder(nil)
	t.applyHotKeyPolicy()
	return t, nil
}

// update applies a new entry. If its placement is unusable, it changes nothing.
func (t *Tenant) update(config *snapshot.Tenant, clusters map[string]*backend.Cluster) error {
	old := t.Config()
	replaced := func(c *backend.Cluster) bool { return clusters[c.Config().Name] != c }
	if !reflect.DeepEqual(old.Placement, config.Placement) || old.Policy.NotifyKeyspaceEvents != config.Policy.NotifyKeyspaceEvents ||
		slices.ContainsFunc(t.placement.Load().clusters(), replaced) {
		layout, err := readLayout(config, clusters)
		if err != nil {
			return err
		}
		t.config.Store(config)
		t.applyLayout(config, layout)
	}
	t.config.Store(config)
	if follower := config.Placement.Follower; follower != nil {
		// A switch begins with a new snapshot, and no command would have shown a failover there.
		for _, db := range follower.Databases {
			if cluster := clusters[db.Cluster]; cluster != nil {
				cluster.Refresh("")
			}
		}
	}
	t.Clients.follow(config)
	t.Shares.SetQuota(config.Quota)
	t.Memory.Follow(old)
	t.applyHotKeyPolicy()
	return nil
}

// Config returns the tenant's entry in the latest snapshot.
func (t *Tenant) Config() *snapshot.Tenant { return t.config.Load() }

// HasFaults reports whether a fault rule applies to the tenant.
func (t *Tenant) HasFaults() bool { return t.faults.Active() }

func (t *Tenant) keys() *route.Map { return t.placement.Load().keys }

// Housekeeping returns a new router for Leasehold's own scripts in the tenant's
// database.
func (t *Tenant) Housekeeping() *route.Router { return t.placement.Load().housekeepingRouter() }

// AsGateway returns a new router to the tenant's nodes as the gateway user.
func (t *Tenant) AsGateway() *route.Router {
	s := t.placement.Load()
	return t.router(s.keys, s.asGateway, resp.V2)
}

// pool returns a pool to a cluster, within the tenant's limits.
func (t *Tenant) pool(cluster *backend.Cluster, profile backend.Profile) *backend.ConnPool {
	profile.MaxReply, profile.Dedicated = t.limits.ReplyBytes, &t.dedicated
	return backend.NewConnPool(cluster, t.Group, profile)
}

// pools returns a pool to each of a side's databases, as one of its users.
func (t *Tenant) pools(s side, profile backend.Profile, user func(snapshot.Database) snapshot.User) []*backend.ConnPool {
	pools := make([]*backend.ConnPool, len(s.databases))
	for i, db := range s.databases {
		profile.User, profile.Database = user(db), db.Number
		pools[i] = t.pool(s.keys.Clusters[i], profile)
	}
	return pools
}

func (t *Tenant) router(keys *route.Map, pools []*backend.ConnPool, version resp.Version) *route.Router {
	config := t.Config()
	router := route.NewRouter(keys, pools, route.Settings{
		Task: t.Group.NewTask(), Name: config.Name, Version: version, MaxReply: t.limits.ReplyBytes, Redirected: func() { t.Metrics.Resent.Add(1) },
	})
	router.Follow(&config.Policy)
	return router
}

func closePools(pools []*backend.ConnPool) {
	for _, pool := range pools {
		pool.Close()
	}
}

// close disconnects the tenant's clients, and then the tenant from its nodes.
func (t *Tenant) close() {
	t.Clients.close()
	t.faults.Follow(nil, t.Config()) // or the cache and the clients would wait for delayed replies
	t.Stats.close()
	t.Hot.Close()
	t.Shares.Close()
	for _, s := range append(t.former, t.placement.Load()) {
		s.close()
	}
	t.Scripts.Close()
	closePools(slices.AppendSeq(slices.Collect(maps.Values(t.subscribing)), maps.Values(t.eventPools)))
	// With the pools closed, nothing keeps these waiting.
	t.Events.Close()
	t.SlowLog.Close()
	t.HitRate.Close()
	t.Memory.Close()
	t.NodeTime.Close()
	t.Cache.Close()
	t.Tracking.Close()
	t.hotKeys.cached.Close()
	t.Account.Close()
}
