package memory

import (
	"context"
	"slices"
	"time"
)

// What a script will store is known only after it has run. So each run gets an allowance, which checks in the
// script enforce on the node. The allowance is what the run has paid, plus room that is reserved for it between
// the tenant's use and a fifth over its quota. Concurrent runs can then never store more than there is room for.

// allowanceRetry is the wait between attempts of a run that waits for other runs to end.
const allowanceRetry = 2 * time.Millisecond

// scriptAllowances is the memory of script runs that the latest measurement does not include.
type scriptAllowances struct {
	// reserved is the sum of Receipt.scriptRoom over the runs in flight.
	reserved int64
	// stored is what runs have added, in order of time.
	stored []growth
}

// growth is what runs added at about one time.
type growth struct {
	at    time.Time
	bytes int64
}

// TryAllowance reserves room for a run of a script, and returns the bytes that the run may store. r is the run's
// receipt, and is empty if the run could not pay. If the allowance would be less than need, TryAllowance reserves
// nothing and returns false, unless must is true. Done releases the room.
func (q *Quota) TryAllowance(r *Receipt, need Write, must bool) (allowance int64, ok bool) {
	config, keys := q.Config(), q.Keys()
	quota, cluster := config.Quota.MemoryBytes, 0
	if len(need.Keys) > 0 {
		cluster = keys.TargetOf(need.Keys[0]).Cluster
	}
	onNode := nodeCap(config, keys, cluster)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.scripts.stored = slices.DeleteFunc(q.scripts.stored, func(g growth) bool { return g.at.Before(q.latestBegan) })
	limit := quota
	if mayBorrow(config) {
		limit = max(limit, q.latest.Limit)
	}
	room := min(limit+limit/5-q.latest.Bytes, quota+quota/5-q.latest.Unevictable)
	for _, g := range q.scripts.stored {
		room -= g.bytes
	}
	free := max(min(room, onNode+onNode/5)/max(q.gateways, 1)-q.inFlight.Load()-q.scripts.reserved, 0)

	// A run that is alone gets most of the free room. Each of many gets enough for an ordinary script.
	extra := free / 16
	if q.scripts.reserved == 0 {
		extra = free - free/4
	}
	extra = min(max(extra, 2*need.Cost-r.Cost), free)
	// A node that lends memory must have that room too, beyond what the run has reserved there already.
	onLender := min(max(r.nodes.Bytes()-r.Cost, 0), extra)
	extra = onLender + r.nodes.Extend(extra-onLender)
	allowance = r.Cost + extra + max(quota/1024, 8<<10)
	if allowance < need.Cost && !must {
		r.nodes.Retract()
		return 0, false
	}
	q.scripts.reserved += extra
	r.scriptRoom += extra
	return allowance, true
}

// AwaitAllowance is for a run that TryAllowance turned down. It waits up to patience for other runs to end and for
// a new measurement, and then takes whatever room there is.
func (q *Quota) AwaitAllowance(ctx context.Context, r *Receipt, need Write, patience time.Duration) (allowance int64) {
	for end := time.Now().Add(patience); ; {
		q.mu.Lock()
		alone := q.scripts.reserved == 0
		q.mu.Unlock()
		if alone {
			q.awaitMeasurement(ctx, time.Now(), time.Until(end))
		}
		if allowance, ok := q.TryAllowance(r, need, alone || ctx.Err() != nil || time.Now().After(end)); ok {
			return allowance
		}
		time.Sleep(allowanceRetry)
	}
}

// ScriptGrew is Grew for a run of a script. The growth also reduces allowances until the next measurement.
func (q *Quota) ScriptGrew(key []byte, size, paid int64) {
	// Growth within one span shares an entry, dated by the latest run, so that the list stays short.
	const span = 10 * time.Millisecond
	q.Grew(key, size, paid)
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if last := len(q.scripts.stored) - 1; last >= 0 && q.scripts.stored[last].at.Truncate(span).Equal(now.Truncate(span)) {
		q.scripts.stored[last] = growth{now, q.scripts.stored[last].bytes + size}
		return
	}
	q.scripts.stored = append(q.scripts.stored, growth{now, size})
}
