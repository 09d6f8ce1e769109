package tenantd

import (
	"context"
	"log/slog"
	"time"

	"example.com/leasehold/tenantd/store"
)

const (
	// tidyIntervals is the time between rounds of rolling up and pruning.
	tidyIntervals = 30
	tidyTimeout   = time.Minute
)

// keepTidy removes what is past its time, until ctx ends.
func keepTidy(ctx context.Context, registry *store.Store, every time.Duration, log *slog.Logger) {
	for failing := false; ; {
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return
		}
		roundCtx, cancel := context.WithTimeout(ctx, tidyTimeout)
		err := registry.RollUpAndPrune(roundCtx)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot roll up and prune old records", "error", err)
		}
		failing = err != nil
	}
}
