// Package lease runs a goroutine for each lease that a tenantd holds in the registry.
// The goroutine may outlast its term, as when the process is paused or Postgres is
// away, so it must make sure itself that it then does no harm.
package lease

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/tenantd/auth"
)

const (
	// leaseIntervals is how long a crashed tenantd's work goes unattended.
	leaseIntervals = 4
	claimTimeout   = 5 * time.Second
	releaseTimeout = time.Second
)

// Holder holds leases of one type.
type Holder[L comparable] struct {
	// Claim renews the leases of the holder with an id, takes free ones, and returns both.
	Claim func(ctx context.Context, id string, duration time.Duration) ([]L, error)
	// Release lets others take them at once.
	Release func(ctx context.Context, id string) error
	// Interval is the longest time between claims. Changed brings the next one forward.
	Interval time.Duration
	Changed  func() <-chan struct{}
	// Work runs once for each lease. Its ctx ends when a claim no longer gives that.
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
		// While Postgres is away the work goes on.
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
