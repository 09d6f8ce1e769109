package provision

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/lease"
	"example.com/leasehold/tenantd/store"
)

const (
	// An interval is the time between polls of a node, and between renewals of the leases.
	defaultInterval = time.Second
	// auditIntervals is the number of intervals between audits, which read every user's rules. Other polls
	// read only the names, which are a hundredth of the bytes.
	auditIntervals = 30
	// In a cluster with more nodes than these, polls and audits of each node are less frequent. See
	// scaledInterval.
	fullRatePollNodes, fullRateAuditNodes = 40, 10

	registryTimeout = 5 * time.Second
)

// Config holds a Provisioner's dependencies.
type Config struct {
	Store   *store.Store
	Keyring *Keyring
	// AwaitGateways returns once gateways have applied a version, or had time to.
	AwaitGateways func(ctx context.Context, version int64)
	// Interval is the time between polls of a node. Zero means defaultInterval.
	Interval time.Duration
	Hook     Hook
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// Provisioner reconciles the clusters whose leases it can get.
type Provisioner struct {
	Config
	roleCommands roleCommands
	lastHistory  atomic.Pointer[snapshot.History]

	usersWritten, keysWiped, runaways *prometheus.CounterVec
}

// New returns a Provisioner that does nothing until Run.
func New(config Config) *Provisioner {
	if config.Interval == 0 {
		config.Interval = defaultInterval
	}
	counter := func(name, help string) *prometheus.CounterVec {
		return promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"cluster"})
	}
	p := &Provisioner{
		Config:       config,
		roleCommands: newRoleCommands(),
		usersWritten: counter("leasehold_tenantd_backend_users_written_total", "Backend users created or rewritten on a node."),
		keysWiped:    counter("leasehold_tenantd_wiped_keys_total", "Keys removed for deleted tenants."),
		runaways: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "leasehold_tenantd_runaway_scripts_total", Help: "Scripts that kept a node from serving others.",
		}, []string{"cluster", "outcome"}),
	}
	p.lastHistory.Store(&snapshot.History{})
	return p
}

// Run keeps a reconciler running for each lease held, until ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	failures := failureLog{log: p.Log, message: "cannot renew leases on clusters"}
	holder := lease.Holder[store.Lease]{
		Claim: func(claimCtx context.Context, id string, duration time.Duration) ([]store.Lease, error) {
			leases, err := p.Store.ClaimLeases(claimCtx, id, duration)
			failures.record(ctx, err)
			return leases, err
		},
		Release: p.Store.ReleaseLeases, Interval: p.Interval, Changed: p.Store.Changed,
		Work: func(ctx context.Context, held store.Lease) { newReconciler(p, held).run(ctx) },
	}
	if err := holder.Run(ctx); err != nil {
		p.Log.Warn("leases are left to expire", "error", err)
	}
}

// failureLog logs when a repeated action starts to fail and when it works again, and not at every try.
type failureLog struct {
	log     *slog.Logger
	message string
	failing bool
}

func (f *failureLog) record(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil, errors.Is(err, store.ErrLeaseLost):
		return
	case err != nil && !f.failing:
		f.log.Warn(f.message, "error", err)
	case err == nil && f.failing:
		f.log.Info("recovered", "from", f.message)
	}
	f.failing = err != nil
}

// signal wakes the goroutine that reads a channel with a buffer of one. It never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
