package migrate

import (
	"context"
	"log/slog"
	"time"

	"example.com/leasehold/tenantd/lease"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	// maxConcurrentScans is how many migrations one tenantd lets make their first scan at once. The others
	// wait, so that moving many tenants loads the nodes no more than moving a few.
	maxConcurrentScans = 4
	registryTimeout    = 5 * time.Second
)

// Config holds the dependencies of Run.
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
	turns := make(chan struct{}, maxConcurrentScans)
	holder := lease.Holder[store.MoverLease]{
		// A failed claim is not logged here, since package provision already logs that Postgres is
		// unreachable.
		Claim: config.Store.ClaimMigrations, Release: config.Store.ReleaseMigrations, Interval: config.Interval, Changed: config.Store.Changed,
		Work: func(ctx context.Context, held store.MoverLease) {
			d := &driver{Config: config, lease: held, scanSlots: turns, log: config.Log.With("migration", held.Migration)}
			d.run(ctx)
		},
	}
	if err := holder.Run(ctx); err != nil {
		config.Log.Warn("the leases on migrations are left to expire", "error", err)
	}
}
