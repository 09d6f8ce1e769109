package memory

import (
	"context"
	"slices"
	"time"
)

// What a script will store is known only once it has run. So besides what it pays for, each run
// is lent a part of the room between the tenant's use and a fifth over its quota, and is held to
// that on the node. Runs that are under way together can then never store more than there is room for.

// allowanceRetry spaces out the attempts of a run that waits for others to end.
const allowanceRetry = 2 * time.Millisecond

// scriptAllowances is what runs of scripts hold, and have stored, that no reading accounts for.
type scriptAllowances struct {
	reserved int64
	// stored is in order of time.
	stored []growth
}

// growth is what runs added at about one time.
type growth struct {
	at    time.Time
	bytes int64
}

// Allow lends room to a run, which has paid with r if it could, and returns all that the run may
// store. If that is less than it is known to need, it returns false and lends nothing, unless the run
// must take what there is. The loan ends when the receipt goes to Done.
func (q *Quota) Allow(r *Receipt, need Write, must bool) (allowance int64, ok bool) {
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

	// A run that is alone gets most of it, and each of many gets enough for an ordinary script.
	loan := free / 16
	if q.scripts.reserved == 0 {
		loan = free - free/4
	}
	loan = min(max(loan, 2*need.Cost-r.Cost), free)
	reserved := min(max(r.nodes.Bytes()-r.Cost, 0), loan)
	loan = reserved + r.nodes.Extend(loan-reserved)
	allowance = r.Cost + loan + max(quota/1024, 8<<10)
	if allowance < need.Cost && !must {
		r.nodes.Retract()
		return 0, false
	}
	q.scripts.reserved += loan
	r.scriptRoom += loan
	return allowance, true
}

// AwaitAllowance is Allow for a run that needs more than there is. It waits up to patience
// for a new reading and for other runs to end, and then takes what there is.
func (q *Quota) AwaitAllowance(ctx context.Context, r *Receipt, need Write, patience time.Duration) (allowance int64) {
	for end := time.Now().Add(patience); ; {
		q.mu.Lock()
		alone := q.scripts.reserved == 0
		q.mu.Unlock()
		if alone {
			q.awaitMeasurement(ctx, time.Now(), time.Until(end))
		}
		if allowance, ok := q.Allow(r, need, alone || ctx.Err() != nil || time.Now().After(end)); ok {
			return allowance
		}
		time.Sleep(allowanceRetry)
	}
}

// Stored is Grew for a run of a script.
func (q *Quota) Stored(key []byte, size, paid int64) {
	// Growth is kept in spans of this length, each under its end, so that the list stays short.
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
