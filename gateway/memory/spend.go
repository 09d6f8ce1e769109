package memory

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
)

// waiter is a write that waits for credit. With a Cost of 0, it is a caller that waits for a measurement.
type waiter struct {
	Write
	// nodes are the primaries of the write's keys.
	nodes []Node
	// notBefore is the earliest start of a measurement that may refuse the write.
	notBefore time.Time
	// urgentAt is when the write has waited for a quarter of its time limit. See waitingWrite.urgent.
	urgentAt time.Time
	// answer gets nil if the write is admitted.
	answer chan *refusal.Error
	// receipt is set before an answer that admits the write.
	receipt Receipt
}

// Write is a command that may grow the tenant's data.
type Write struct {
	// Cost is the credit that the write pays beforehand, in bytes.
	Cost int64
	// Keys are the keys that it writes. They are not kept after the call.
	Keys [][]byte
	// MaxGrowth is the most that the write may add, if that is more than Cost. A node that lends memory reserves
	// that much.
	MaxGrowth int64
}

// Receipt shows that a write is paid for. It must be passed to Done after the write's reply.
type Receipt struct {
	Cost int64
	// candidates are keys that the write may make big. They are held here until the write is answered, because an
	// earlier measurement would find them small and forget them.
	candidates []string
	// underpaid is true if a candidate may have grown by much more than Cost.
	underpaid bool
	// scriptRoom is what TryAllowance reserved for a script beyond Cost.
	scriptRoom int64
	// nodes is the room reserved on nodes that lend memory.
	nodes lending.Reservation
}

// MeasureKeys has keys measured one by one after the write. It is for the new name of a renamed key, which may be
// big although the write cost little.
func (r *Receipt) MeasureKeys(keys [][]byte) {
	if len(keys) > 0 {
		r.candidates, r.underpaid = append(namesOf(keys), r.candidates...), true
	}
}

// Empty reports whether Done has nothing to do.
func (r *Receipt) Empty() bool { return r.Cost == 0 && r.scriptRoom == 0 && len(r.candidates) == 0 }

// TrySpend pays for a write if that needs no wait.
func (q *Quota) TrySpend(now time.Time, w Write) (_ Receipt, paid bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.credit < w.Cost || len(q.waiters) > 0 || now.After(q.creditExpires) || q.latest.Full || len(q.latest.FullNodes) > 0 {
		return Receipt{}, false
	}
	return q.spendLocked(w), true
}

func (q *Quota) spendLocked(w Write) Receipt {
	q.inFlight.Add(w.Cost)
	q.chargeLocked(w.Cost, nil)
	return Receipt{Cost: w.Cost, candidates: q.pickCandidatesLocked(w.Cost, w.Keys)}
}

func (q *Quota) pickCandidatesLocked(size int64, keys [][]byte) (candidates []string) {
	return q.candidates.pick(size, keys, q.Config().Quota.MemoryBytes)
}

// chargeLocked takes credit, and notes candidates for the next measurement. It asks for a round at once if less
// than half of the target is left.
func (q *Quota) chargeLocked(credit int64, candidates []string) {
	q.credit -= credit
	q.spent += credit
	q.candidates.add(candidates)
	if !q.roundRequested && (q.credit < q.creditTarget/2 || q.candidates.many()) {
		q.roundRequested = true
		q.rounds.Within(0)
	}
	q.noteWriteLocked()
}

// noteWriteLocked makes sure that a round follows a write, even if plenty of credit is left.
func (q *Quota) noteWriteLocked() {
	if !q.written {
		q.written = true
		q.rounds.Within(q.backedOff(activeRound))
	}
}

// Spend pays for a write, or returns a refusal. It waits up to patience for credit, which may need eviction.
func (q *Quota) Spend(ctx context.Context, w Write, patience time.Duration) (_ Receipt, refused *refusal.Error) {
	config, keys, now := q.Config(), q.Keys(), time.Now()
	waiter := &waiter{Write: w, urgentAt: now.Add(patience / 4)}
	for _, key := range w.Keys {
		if node := nodeOf(keys, key); !slices.Contains(waiter.nodes, node) {
			waiter.nodes = append(waiter.nodes, node)
		}
	}
	if w.Cost > config.Quota.MemoryBytes {
		return Receipt{}, tooLarge(w.Cost, "the tenant's memory quota", config.Quota.MemoryBytes)
	}
	if len(waiter.nodes) == 1 {
		if limit := maxNodeCap(config, keys, waiter.nodes[0].Cluster, w.Cost); w.Cost > limit {
			return Receipt{}, tooLarge(w.Cost, "what the tenant may keep on one node", limit)
		}
	}
	// A write whose nodes are all down cannot run, so it must not cause evictions or keep later writes waiting.
	serves := func(node Node) bool { return !keys.Clusters[node.Cluster].Refuses(node.Addr) }
	if len(waiter.nodes) > 0 && !slices.ContainsFunc(waiter.nodes, serves) {
		return Receipt{}, route.Unreachable()
	}
	q.mu.Lock()
	q.noteShrinkLocked(now)
	waiter.notBefore = now.Add(-refusalMaxAge)
	if q.shrankAt.After(waiter.notBefore) {
		waiter.notBefore = q.shrankAt
	}
	q.mu.Unlock()
	if refused, answered := q.await(ctx, waiter, patience); answered {
		return waiter.receipt, refused
	}
	return Receipt{}, q.timeoutError(waiter)
}

// SpendOverQuota admits a refused command that Valkey would run when it is full, although it adds a little, such
// as XREADGROUP. A full tenant needs such commands to work off its queues. It returns false if the tenant has
// overrun its quota, or the cost is not small.
func (q *Quota) SpendOverQuota(w Write) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest.Overrun || w.Cost > q.Config().Quota.MemoryBytes/100 {
		return false
	}
	q.chargeLocked(w.Cost, q.pickCandidatesLocked(w.Cost, w.Keys))
	return true
}

// await queues a waiter, and returns its answer if that comes within patience.
func (q *Quota) await(ctx context.Context, w *waiter, patience time.Duration) (refused *refusal.Error, answered bool) {
	q.mu.Lock()
	refused, answered = q.answerLocked(w, len(q.waiters) == 0)
	if answered {
		q.mu.Unlock()
		return refused, true
	}
	w.answer = make(chan *refusal.Error, 1)
	q.waiters = append(q.waiters, w)
	if len(q.waiters) == 1 {
		q.rounds.Within(0)
	}
	q.mu.Unlock()

	for end := time.Now().Add(patience); ctx.Err() == nil && time.Now().Before(end); {
		select {
		case refused = <-w.answer:
			return refused, true
		case <-time.After(min(stalledAfter/4, time.Until(end))):
			q.overdraw()
		case <-ctx.Done():
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiters, w); i >= 0 {
		q.waiters = slices.Delete(q.waiters, i, i+1)
		return nil, false
	}
	return <-w.answer, true
}

// answerLocked admits or refuses a waiter, if that can be decided now. Only the first write in the queue is
// admitted, or else small writes would keep a large one waiting.
func (q *Quota) answerLocked(w *waiter, first bool) (refused *refusal.Error, answered bool) {
	fresh := !q.latestBegan.Before(w.notBefore) && !q.latestBegan.Before(q.invalidatedAt)
	if w.Cost == 0 {
		return nil, fresh
	}
	if refused := q.latest.refusal(q.Config(), w); refused != nil {
		return refused, fresh
	}
	if !first {
		return nil, false
	}
	covered := q.credit >= w.Cost && !time.Now().After(q.creditExpires)
	if !covered && !q.mayOverdrawLocked(w.Cost) {
		return nil, false
	}
	w.receipt = q.spendLocked(w.Write)
	return nil, true
}

// Done ends a write that has been answered, or that will not be sent.
func (q *Quota) Done(r Receipt) {
	r.nodes.Release()
	large := r.Cost > q.Config().Quota.MemoryBytes/20
	if len(r.candidates) == 0 && r.scriptRoom == 0 && !large {
		q.inFlight.Add(-r.Cost)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight.Add(-r.Cost)
	q.scripts.reserved -= r.scriptRoom
	q.chargeLocked(0, r.candidates)
	if large || r.underpaid {
		q.largeWriteAt = time.Now()
	}
	if large {
		q.rounds.Within(0) // Other gateways may be waiting for the credit.
	}
}
