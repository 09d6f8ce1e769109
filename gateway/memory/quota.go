// Package memory holds a tenant to its memory quota. Valkey has no limit for one
// database, and its own eviction would take any tenant's keys, so gateways
// measure each tenant and evict for it.
//
// Between two readings, growth is bounded by write credit. A reading allows the
// room that it found, gateways lease that from the ledger, and each write spends
// what it may add. When half is out, the gateway that notices takes the next
// reading, and the ledger lets only one do so at a time. While the ledger is away
// each gateway reads for itself, and takes an even part of the room.
package memory

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// refusalMaxAge is how long a reading is good for refusing writes. Keys can expire
// meanwhile, or be deleted through another gateway.
const refusalMaxAge = 200 * time.Millisecond

// Options tie a Quota to its tenant.
type Options struct {
	Gateway string
	Config  func() *snapshot.Tenant
	// Keys returns where the tenant's keys are now, and Mirror where else gateways write them, or nil.
	Keys, Mirror func() *route.Map
	Lending      *lending.Nodes
	// Curve returns the tenant's hit rates as far as this gateway knows them, or nil.
	Curve  func() *usage.Curve
	Ledger *ledger.Ledger
	// Housekeeping returns a router for scripts in the tenant's database, and AsGateway one to the same nodes as the gateway user.
	Housekeeping, AsGateway func() *route.Router
	// Evicted is told the number of evicted keys, and Dropped their names while
	// the placement's follower is mirrored.
	Evicted func(keys int64)
	Dropped func(database int, keys [][]byte)
	Routine *RoutineLimit
	Log     *slog.Logger
}

// Quota is one gateway's part in one tenant's memory quota. It is safe for
// concurrent use.
type Quota struct {
	Options
	rounds   *periodic.Job
	inFlight atomic.Int64 // credit spent on writes that are not yet answered
	// mayHaveShrunk says that a command may have freed memory since the last round.
	mayHaveShrunk atomic.Bool
	// backoff is how often the time between rounds has doubled.
	backoff atomic.Int32
	report    atomic.Pointer[usage.Memory]
	// roundBegan is nil between rounds.
	roundBegan atomic.Pointer[time.Time]
	// The rounds' own.
	meter meter
	history  roundHistory

	mu     sync.Mutex
	credit int64 // below 0 after writes that took more than they paid
	creditExpires time.Time
	// gateways is the number of gateways that held credit, as of the last round.
	gateways int64
	// creditTarget is the credit to hold, and spent what has gone since the last round.
	creditTarget, spent int64
	// roundRequested says that a round has been asked for, and active that there has been
	// a write since the last.
	roundRequested, written bool
	waiters     []*waiter
	latest     Reading
	latestBegan       time.Time // of the reading
	// invalidatedAt is when something happened that the next reading must have seen.
	invalidatedAt time.Time
	// recheckAt is when keys may have gone without a command. A later reading is wanted, but no write waits for it.
	// Until doubtLapses, one that a node does not answer is repeated.
	recheckAt, recheckUntil time.Time
	// shrankAt is after the last command that may have freed memory. No earlier reading refuses a write.
	shrankAt time.Time
	// largeWriteAt is when the last rename or large write landed. No round is put off until the ledger has heard of it.
	largeWriteAt time.Time
	candidates bigKeyCandidates
	extents    map[storedKey]int64
	// appendRoom is what can be appended to a string before it grows.
	appendRoom map[storedKey]int64
	scripts scriptAllowances
}

// waiter is a write that needs a round, or with no cost a wish for a reading.
type waiter struct {
	Write
	nodes []Node
	// notBefore is the earliest that a reading may have begun, to refuse the write.
	notBefore time.Time
	// urgentAt is when a quarter of its patience has gone.
	urgentAt time.Time
	answer   chan *refusal.Error
	// receipt is set before an answer that admits the write.
	receipt Receipt
}

// New returns a quota that holds no credit yet.
func New(options Options) *Quota {
	q := &Quota{Options: options, meter: meter{
		router: options.Housekeeping, asGateway: options.AsGateway, lending: options.Lending, curve: options.Curve, dropped: options.Dropped, log: options.Log,
	}}
	q.rounds = periodic.New(q.round)
	q.history.idleWait = longestIdle
	if q.rounds.Within(rand.N(longestIdle)); options.Keys().External() || options.Config().Quota.MayBorrow() {
		q.rounds.Within(activeRound) // It came with data, or may have memory to give back.
	}
	return q
}

// Write is a command that may grow the tenant's data.
type Write struct {
	Cost int64
	// Keys are those that it writes, and are not kept.
	Keys [][]byte
	// Most is what it may add, where that is more than it pays beforehand. A node that lends makes room for that much.
	Most int64
}

// Receipt is for a write that is paid for. It must go to Done after the write's reply.
type Receipt struct {
	Cost int64
	// candidates are kept back until the write has landed. A reading before that
	// would find them small, and forget them.
	candidates []string
	// underpaid says that some of them may have grown by much more than Cost.
	underpaid bool
	// scriptRoom is the room that a script was lent.
	scriptRoom  int64
	nodes lending.Reservation
}

// MeasureAlone has keys measured by themselves once the write has landed.
func (r *Receipt) MeasureAlone(keys [][]byte) {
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

// chargeLocked takes credit, and notes candidates for the next reading.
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

func (q *Quota) noteWriteLocked() {
	if !q.written {
		q.written = true
		q.rounds.Within(q.backedOff(activeRound))
	}
}

// Spend pays for a write, waiting up to patience for credit or eviction, or
// returns a refusal.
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
	// A write that cannot run must not evict, or keep those behind it waiting.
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

// Tolerate reports whether a command that only creeps may run although it was
// refused. A full tenant needs such commands to work off its queues.
func (q *Quota) Tolerate(w Write) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latest.Overrun || w.Cost > q.Config().Quota.MemoryBytes/100 {
		return false
	}
	q.chargeLocked(w.Cost, q.pickCandidatesLocked(w.Cost, w.Keys))
	return true
}

// await returns a waiter's answer, if it comes in time.
func (q *Quota) await(ctx context.Context, w *waiter, patience time.Duration) (refused *refusal.Error, answered bool) {
	q.mu.Lock()
	if refused, answered = q.answerLocked(w, len(q.waiters) == 0); answered {
		q.mu.Unlock()
		return refused, true
	}
	w.answer = make(chan *refusal.Error, 1)
	if q.waiters = append(q.waiters, w); len(q.waiters) == 1 {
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

// answerLocked admits or refuses a waiter where that can be done now. Only the
// first in line is admitted, or small writes would keep a large one waiting.
func (q *Quota) answerLocked(w *waiter, first bool) (refused *refusal.Error, answered bool) {
	fresh := !q.latestBegan.Before(w.notBefore) && !q.latestBegan.Before(q.invalidatedAt)
	if w.Cost == 0 {
		return nil, fresh
	}
	if refused := q.latest.refusal(q.Config(), w); refused != nil {
		return refused, fresh
	}
	if !first || (q.credit < w.Cost || time.Now().After(q.creditExpires)) && !q.mayOverdrawLocked(w.Cost) {
		return nil, false
	}
	w.receipt = q.spendLocked(w.Write)
	return nil, true
}

// Done says that a write has been answered.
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

// Grew says that a key took size bytes from a write that had paid less, or more.
func (q *Quota) Grew(key []byte, size, paid int64) {
	if node := q.lenderOf(key); node != nil && size > paid {
		node.Grew(size - paid)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.chargeLocked(max(0, size-paid), q.pickCandidatesLocked(size, [][]byte{key}))
}

// Shrinks says that a command may free memory.
func (q *Quota) Shrinks() {
	if !q.mayHaveShrunk.Load() && !q.mayHaveShrunk.Swap(true) {
		q.rounds.Within(q.backedOff(activeRound))
	}
}

// noteShrinkLocked reports whether Shrinks has been called since the last time.
func (q *Quota) noteShrinkLocked(now time.Time) bool {
	shrunk := q.mayHaveShrunk.Swap(false)
	if shrunk {
		q.shrankAt = now
	}
	return shrunk
}

// Recall has a reading taken at once, since the tenant has borrowed more than it may keep.
func (q *Quota) Recall() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.roundBegan.Load() == nil { // A round that is under way posts a new bid, which is judged afresh.
		q.invalidatedAt = time.Now()
		q.rounds.Within(0)
	}
}

// Follow says that the tenant's settings, which were old, have been replaced.
func (q *Quota) Follow(old *snapshot.Tenant) {
	config := q.Config()
	if config.Quota.MemoryBytes != old.Quota.MemoryBytes || config.Policy.Eviction != old.Policy.Eviction ||
		config.Quota.BurstMemoryBytes != old.Quota.BurstMemoryBytes || mayBorrow(config) != mayBorrow(old) {
		q.invalidate()
	}
}

// invalidate says that what the tenant may hold has.
func (q *Quota) invalidate() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.invalidatedAt, q.credit, q.creditTarget = time.Now(), min(q.credit, 0), 0
	q.rounds.Within(0)
}

// Doubt has a reading taken within seconds, since a node may have lost keys.
func (q *Quota) Doubt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.recheckAt = time.Now()
	q.recheckUntil = q.recheckAt.Add(longestRecheck)
	q.rounds.Within(rand.N(retryDeferred / 2))
}

// Reading returns one of the last second, or the latest there is after patience.
func (q *Quota) Reading(ctx context.Context, patience time.Duration) Reading {
	q.awaitMeasurement(ctx, time.Now().Add(-time.Second), patience)
	return q.Latest()
}

// awaitMeasurement waits up to patience for a reading that began at since or later.
func (q *Quota) awaitMeasurement(ctx context.Context, since time.Time, patience time.Duration) {
	_, _ = q.await(ctx, &waiter{notBefore: since}, patience) // It has no cost, so it is never refused.
}

// Latest returns the last reading that this gateway has heard of.
func (q *Quota) Latest() Reading {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.latest
}

// Report returns this gateway's last reading, once, or nil.
func (q *Quota) Report() *usage.Memory { return q.report.Swap(nil) }

// Close ends the rounds. Credit that is held lapses.
func (q *Quota) Close() { q.rounds.Close() }
