package memory

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
)

// stalledAfter is how long a round may run before it counts as stalled.
const stalledAfter = 100 * time.Millisecond

// mayOverdrawLocked reports whether a write may be admitted on debt, because the round is stalled and a node is
// silent or down. A round waits for the ledger and for every node, so one silent node would otherwise stop the
// writes to all the others until its breaker opens. All gateways together may owe the room of the latest
// measurement, or a twentieth of the quota if that is more.
func (q *Quota) mayOverdrawLocked(cost int64) bool {
	began := q.roundBegan.Load()
	if began == nil || time.Since(*began) < stalledAfter {
		return false
	}
	most := max(q.latest.Room, q.Config().Quota.MemoryBytes/20) / max(q.gateways, 1)
	return cost-q.credit <= most && slices.ContainsFunc(q.Keys().Clusters, (*backend.Cluster).Doubtful)
}

// overdraw admits the waiting writes that may go into debt.
func (q *Quota) overdraw() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		if w.Cost == 0 || !q.mayOverdrawLocked(w.Cost) || q.latest.refusal(q.Config(), w) != nil {
			return false
		}
		w.receipt = q.spendLocked(w.Write)
		w.answer <- nil
		return true
	})
}
