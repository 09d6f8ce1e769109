package tenant

import (
	"crypto/tls"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/hitrate"
	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/snapshot"
)

// Options are what a Directory gives to every tenant.
type Options struct {
	// Gateway tells this process from other gateways.
	Gateway string
	// Zone is where it runs, or empty.
	Zone   string
	Limits Limits
	Loops  *loop.Set
	// ClusterTLS returns the settings for clusters that ask for TLS.
	ClusterTLS func() *tls.Config
	Change     ChangeFunc
	Metrics    *metrics.Gateway
	Log        *slog.Logger
}

// Directory is the tenants that a gateway serves. Apply and Close are for one
// goroutine; the rest is safe for concurrent use.
type Directory struct {
	Options
	budget                *budget.Process
	dedicated             backend.TotalConnLimit
	clusters              map[string]*backend.Cluster
	overdue               chan struct{}
	warmUps, firstSignIns semaphore
	routineRounds         *memory.RoutineLimit
	lending               *lending.Nodes
	sampling              hitrate.Pace
	serving               atomic.Pointer[directoryState]
	removed               removedTenants
	// round counts calls of Usage. It starts at random, so that gateways pause at different times.
	round int
}

// directoryState is the directory under one snapshot. It never changes.
type directoryState struct {
	clusters map[string]*backend.Cluster
	tenants  map[snapshot.TenantID]*Tenant
	bySecret map[string]Grant
	address  string
	// borrowers has, by cluster, the tenants that may borrow there.
	borrowers map[string][]snapshot.TenantID
	// unserved are the tenants whose entries are unusable.
	unserved []snapshot.TenantID
}

// Grant is what a sign-in gives.
type Grant struct {
	Tenant     *Tenant
	Credential snapshot.Credential
}

// NewDirectory returns a directory that has no snapshot yet.
func NewDirectory(options Options) *Directory {
	d := &Directory{Options: options, round: rand.N(1 << 10), overdue: make(chan struct{}), budget: budget.NewProcess(options.Limits.TotalHeldBytes, options.Limits.HeldBytes)}
	d.warmUps, d.firstSignIns = make(semaphore, mostWarming), make(semaphore, mostWarming)
	d.routineRounds = memory.NewRoutineLimit()
	d.lending = lending.New(lending.Options{Gateway: options.Gateway, Loops: options.Loops, Recall: d.recall, Borrowers: d.borrowers, Log: options.Log})
	d.dedicated.Limit = int64(options.Limits.TotalDedicatedConnections)
	return d
}

func (d *Directory) tenants() map[snapshot.TenantID]*Tenant {
	if serving := d.serving.Load(); serving != nil {
		return serving.tenants
	}
	return nil
}

func (d *Directory) recall(id snapshot.TenantID) func() {
	if t := d.tenants()[id]; t != nil {
		return t.Memory.Recall
	}
	return nil
}

func (d *Directory) borrowers(cluster string) []snapshot.TenantID {
	return d.serving.Load().borrowers[cluster]
}

// Overdue returns a channel that signals when a tenant has been fenced, and no snapshot has come with its new
// placement.
func (d *Directory) Overdue() <-chan struct{} { return d.overdue }

func (d *Directory) noteOverdue() {
	select {
	case d.overdue <- struct{}{}:
	default:
	}
}

// Ready reports whether a snapshot has been applied.
func (d *Directory) Ready() bool { return d.serving.Load() != nil }

// Address returns the host and port at which applications reach the gateway's pool, or "" if that is not known.
func (d *Directory) Address() string { return d.serving.Load().address }

// SignIn returns what a secret grants. The user is the tenant's name or "default".
func (d *Directory) SignIn(user, secret string) (Grant, bool) {
	serving := d.serving.Load()
	if serving == nil {
		return Grant{}, false
	}
	grant, found := serving.bySecret[snapshot.HashSecret(secret)]
	if !found || grant.Credential.ExpiredBy(time.Now()) || user != "default" && user != grant.Tenant.Config().Name {
		return Grant{}, false
	}
	return grant, true
}

// Apply serves a snapshot. By its return, the connections of revoked credentials
// and deleted tenants run no more commands. A tenant whose entry is unusable is
// logged and left out, and the others are served.
func (d *Directory) Apply(snap *snapshot.Snapshot) {
	old := d.serving.Load()
	if old == nil {
		old = &directoryState{}
	}
	d.clusters = d.followClusters(snap.Clusters, old.clusters)
	markShared(d.clusters, snap.Tenants)
	next := &directoryState{address: snap.Address, clusters: d.clusters, tenants: make(map[snapshot.TenantID]*Tenant), bySecret: make(map[string]Grant)}
	next.borrowers = make(map[string][]snapshot.TenantID)
	for _, config := range snap.Tenants {
		t, err := d.follow(&config, old.tenants[config.ID])
		if err != nil {
			d.Log.Error("cannot serve a tenant", "tenant", config.Name, "error", err)
			next.unserved = append(next.unserved, config.ID)
			continue
		}
		t.faults.Follow(snap.Faults, &config)
		next.tenants[config.ID] = t
		for _, db := range config.Placement.Databases {
			if config.Quota.MayBorrow() {
				next.borrowers[db.Cluster] = append(next.borrowers[db.Cluster], config.ID)
			}
		}
		for _, credential := range config.Credentials {
			next.bySecret[credential.SecretHash] = Grant{t, credential}
		}
	}
	d.serving.Store(next)
	d.lending.Follow(d.clusters)

	var closing sync.WaitGroup // each may wait a moment for its ledger
	for id, t := range old.tenants {
		if next.tenants[id] != t {
			closing.Go(func() {
				t.close()
				d.noteRemoved(t)
			})
		}
	}
	closing.Wait()
	for name, cluster := range old.clusters {
		if next.clusters[name] != cluster {
			cluster.Close()
		}
	}
	d.Metrics.SnapshotVersion.Set(float64(snap.Version))
	d.Metrics.Tenants.Set(float64(len(next.tenants)))
	d.Metrics.UnservedTenants.Set(float64(len(next.unserved)))
}

// Close disconnects everything.
func (d *Directory) Close() { d.Apply(&snapshot.Snapshot{}) }

func (d *Directory) followClusters(configs []snapshot.Cluster, old map[string]*backend.Cluster) map[string]*backend.Cluster {
	clusters := make(map[string]*backend.Cluster)
	for _, config := range configs {
		// Each registration has its own user, so another user under the same name
		// is another cluster.
		if cluster := old[config.Name]; cluster != nil && cluster.Config().Gateway == config.Gateway {
			cluster.Update(config)
			clusters[config.Name] = cluster
		} else {
			cluster = backend.NewCluster(config, d.Loops.NewGroup(), d.ClusterTLS, d.Log)
			cluster.WatchRestarts(func() { d.remeasure(cluster) })
			clusters[config.Name] = cluster
		}
	}
	return clusters
}

// remeasure has the memory of a cluster's tenants measured again.
func (d *Directory) remeasure(cluster *backend.Cluster) {
	for _, t := range d.tenants() {
		if slices.Contains(t.keys().Clusters, cluster) {
			t.Memory.MeasureSoon()
		}
	}
}

// follow returns t brought up to date or, if t is nil, a new tenant.
func (d *Directory) follow(config *snapshot.Tenant, t *Tenant) (*Tenant, error) {
	if t == nil {
		return newTenant(config, d)
	}
	return t, t.update(config, d.clusters)
}
