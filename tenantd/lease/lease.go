// Package lease runs a goroutine for each lease that a tenantd holds in the registry. Another tenantd can
// take a lease over once it has expired, or at once after a clean stop.
//
// The goroutine can outlast its lease, for example if the process is paused or Postgres is unreachable. So
// it must itself make sure that it then does no harm. Packages provision and migrate say how they do.
package lease

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/tenantd/auth"
)

const (
	// A lease expires leaseIntervals after its last renewal. That is how long a crashed tenantd's work waits.
	leaseIntervals = 4
	claimTimeout   = 5 * time.Second
	releaseTimeout = time.Second
)

// Holder holds leases of one type.
type Holder[L comparable] struct {
	// Claim renews the leases of the holder id for duration, takes free ones, and returns all that it now
	// holds.
	Claim func(ctx context.Context, id string, duration time.Duration) ([]L, error)
	// Release gives up the holder's leases, so that others can take them at once.
	Release func(ctx context.Context, id string) error
	// Interval is the longest time between claims. The next claim comes sooner if Changed's channel is
	// closed.
	Interval time.Duration
	Changed  func() <-chan struct{}
	// Work runs once for each lease. Its ctx ends when Claim no longer returns that lease.
	Work func(ctx context.Context, lease L)
}

// Run holds leases until ctx ends and all work has returned. Its error is that of releasing them.
func (h Holder[L]) Run(ctx context.Context) error {
	var working sync.WaitGroup
	id, running := auth.NewID(), map[L]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := h.Changed()
		claimCtx, cancel := context.WithTimeout(ctx, claimTimeout)
		leases, err := h.Claim(claimCtx, id, leaseIntervals*h.Interval)
		cancel()
		// If the claim failed, the work goes on.
		for lease, stop := range running {
			if err == nil && !slices.Contains(leases, lease) {
				stop()
				delete(running, lease)
			}
		}
		for _, lease := range leases {
			if running[lease] == nil {
				workCtx, stop := context.WithCancel(ctx)
				running[lease] = stop
				working.Go(func() { h.Work(workCtx, lease) })
			}
		}
		select {
		case <-changed:
		case <-time.After(h.Interval):
		case <-ctx.Done():
		}
	}
	working.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	return h.Release(ctx, id)
}
