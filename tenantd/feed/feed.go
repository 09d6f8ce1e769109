package feed

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/leasehold/internal/series"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	// GatewayWait is the longest that a write waits for a slow gateway.
	GatewayWait = 2 * time.Second
	// A gateway counts as connected until pollGrace after its poll would have ended, which gives it time to
	// poll again.
	pollGrace = 5 * time.Second

	refreshInterval = time.Second
	registryTimeout = 10 * time.Second
)

var (
	// ErrStopping ends the polls that are open when tenantd stops.
	ErrStopping = errors.New("tenantd is stopping")
	// ErrNoPool answers a new gateway that names a pool which does not exist.
	ErrNoPool = errors.New("there is no such pool")
)

// Feed holds the newest snapshot.
type Feed struct {
	store   *store.Store
	keyring *provision.Keyring
	// gatewayURL is the address of any pool that has none of its own.
	gatewayURL string
	hold       time.Duration
	log        *slog.Logger
	polls      prometheus.Gauge
	stopped    chan struct{}
	latest     atomic.Pointer[snapshotSet]
	// standing says whether the registry could be trusted at the last refresh.
	standing atomic.Pointer[store.RegistryState]
}

// Open builds the first snapshot. hold is how long a poll waits for a new version.
func Open(ctx context.Context, registry *store.Store, keyring *provision.Keyring, gatewayURL string, hold time.Duration, metrics prometheus.Registerer, log *slog.Logger) (*Feed, error) {
	f := &Feed{store: registry, keyring: keyring, gatewayURL: gatewayURL, hold: hold, log: log, stopped: make(chan struct{})}
	first, err := f.build(ctx, &snapshotSet{})
	if err != nil {
		return nil, err
	}
	f.latest.Store(first)
	f.standing.Store(new(store.Current))
	if err := f.followStanding(ctx); err != nil && !store.ReadOnly(err) { // Run will try again.
		return nil, err
	}
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "leasehold_tenantd_registry_stale", Help: "Whether the registry is stale or unverified, so that it waits for an admin.",
	}, func() float64 { return series.Truth(f.standing.Load().NeedsRecovery()) })
	f.polls = promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
		Name: "leasehold_tenantd_gateway_polls", Help: "Gateways waiting here for the next snapshot.",
	})
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "leasehold_tenantd_snapshot_version", Help: "Version of the snapshot on offer.",
	}, func() float64 { return float64(f.latest.Load().version) })
	return f, nil
}

// Run keeps the snapshot current until ctx ends, and then ends the open polls.
func (f *Feed) Run(ctx context.Context) {
	defer close(f.stopped)
	failing := false
	for {
		changed := f.store.Changed()
		err := f.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.log.Warn("cannot refresh the snapshot", "error", err)
		}
		failing = err != nil
		select {
		case <-changed:
		case <-time.After(refreshInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (f *Feed) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if err := f.followStanding(ctx); err != nil {
		return err
	}
	old := f.latest.Load()
	if version, err := f.store.Version(ctx); err != nil || version == old.version {
		return err
	}
	next, err := f.build(ctx, old)
	if err != nil {
		return err
	}
	f.latest.Store(next)
	close(old.replaced)
	return nil
}

// Poll records the version that a gateway has applied, and waits for a different one. It returns an encoded
// snapshot.Update, or nil if there is none within the hold. If changes is true, the update may have only what
// has changed. The caller must not modify the result.
func (f *Feed) Poll(ctx context.Context, poll store.Poll, past GatewayHistory, changes bool) (body []byte, err error) {
	f.polls.Inc()
	defer f.polls.Dec()
	hold := time.After(f.hold)
	poll.ID = auth.NewID()
	var since int64
	// A gateway whose snapshot has no history, because an earlier release made it, needs a whole one to get
	// the journal.
	if changes && (past.Seen == 0 || past.Registry != "") {
		since = poll.Applied
	}
	// This precedes the check of the pool, since a restored registry may lack the gateway's pool.
	if _, err := f.mayServe(ctx, poll, past, f.latest.Load()); err != nil {
		return nil, err
	}
	// Only a new gateway is refused for an unknown pool. A running one whose pool was deleted must hear that
	// its tenants have gone.
	if e := f.latest.Load(); e.pools[poll.Pool] == "" && poll.Applied == 0 {
		// ErrNoPool makes a gateway drop its saved snapshot, so the registry is asked in case e is out of
		// date.
		if _, err := f.store.PoolURL(ctx, poll.Pool); errors.Is(err, store.ErrNotFound) {
			return nil, ErrNoPool
		} else if err != nil {
			return nil, err
		}
	}
	defer func() {
		if ctx.Err() != nil {
			f.hangUp(ctx, poll)
		}
	}()
	// The gateway may have come from a tenantd that is ahead of this one. It is offered nothing older than
	// the registry's present version, so that it never goes backwards.
	current, err := f.record(ctx, poll)
	if err != nil {
		return nil, err
	}
	for {
		e := f.latest.Load()
		if e.version >= current && e.version != poll.Applied {
			// The check is repeated, since Postgres may have failed over while the poll waited.
			if allowed, err := f.mayServe(ctx, poll, past, e); err != nil {
				return nil, err
			} else if allowed {
				return e.update(poll.Pool, since)
			}
		}
		select {
		case <-e.replaced:
		case <-hold:
			return nil, nil
		case <-f.stopped:
			return nil, ErrStopping
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// record stores a poll, and returns the registry's version. It is not cancelled when the gateway hangs up, or
// hangUp could run first and leave the poll recorded.
func (f *Feed) record(ctx context.Context, poll store.Poll) (int64, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), registryTimeout)
	defer cancel()
	if err := f.store.RecordPoll(ctx, poll, f.hold+pollGrace); err != nil {
		return 0, err
	}
	return f.store.Version(ctx)
}

func (f *Feed) hangUp(ctx context.Context, poll store.Poll) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := f.store.DropPoll(ctx, poll); err != nil {
		f.log.Warn("the next write may wait for a gateway that has gone", "error", err)
	}
}

// AwaitGateways returns once every connected gateway has applied version, or
// after GatewayWait. Later writes do not wait for a gateway that missed this
// one, until it polls again.
func (f *Feed) AwaitGateways(ctx context.Context, version int64) {
	waitCtx, cancel := context.WithTimeout(ctx, GatewayWait)
	defer cancel()
	err := f.store.Await(waitCtx, func() (bool, error) {
		behind, err := f.store.GatewaysBehind(waitCtx, version)
		return err == nil && behind == 0, err
	})
	if err == nil || ctx.Err() != nil {
		return
	}
	if waitCtx.Err() != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var slow []string
		slow, err = f.store.DropGateways(ctx, version)
		if len(slow) > 0 {
			f.log.Warn("gateways did not apply a change in time", "gateways", slow, "version", version)
		}
	}
	if err != nil {
		f.log.Warn("cannot tell whether gateways applied a change", "version", version, "error", err)
	}
}
