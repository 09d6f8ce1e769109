package migrate

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	// leaseIntervals is how long a crashed tenantd's migrations go unattended.
	leaseIntervals = 4
	// scansAtOnce is how many migrations one tenantd lets scan for the first time.
	// The rest wait, so that a drain of many tenants loads the nodes like a few.
	scansAtOnce     = 4
	registryTimeout = 5 * time.Second
)

// Config is what a Runner works with.
type Config struct {
	Store   *store.Store
	Keyring *provision.Keyring
	// AwaitGateways returns once gateways have applied a version, or had time to.
	AwaitGateways func(ctx context.Context, version int64)
	// Interval is the time between renewals of the leases.
	Interval time.Duration
	Hook     provision.Hook
	Log      *slog.Logger
}

// Run drives each migration whose lease it can get, until ctx ends.
func Run(ctx context.Context, config Config) {
	var drivers sync.WaitGroup
	holder, turns := auth.NewID(), make(chan struct{}, scansAtOnce)
	running := map[store.MoverLease]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := config.Store.Changed()
		claimCtx, cancel := context.WithTimeout(ctx, registryTimeout)
		leases, err := config.Store.ClaimMigrations(claimCtx, holder, leaseIntervals*config.Interval)
		cancel()
		// While Postgres is away, which the provisioner logs, the drivers copy on.
		for lease, stop := range running {
			if err == nil && !slices.Contains(leases, lease) {
				stop()
				delete(running, lease)
			}
		}
		for _, lease := range leases {
			if running[lease] == nil {
				driverCtx, stop := context.WithCancel(ctx)
				running[lease] = stop
				d := &driver{Config: config, lease: lease, turns: turns, log: config.Log.With("migration", lease.Migration)}
				drivers.Go(func() { d.run(driverCtx) })
			}
		}
		select {
		case <-changed:
		case <-time.After(config.Interval):
		case <-ctx.Done():
		}
	}
	drivers.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := config.Store.ReleaseMigrations(ctx, holder); err != nil {
		config.Log.Warn("the leases on migrations are left to expire", "error", err)
	}
}
