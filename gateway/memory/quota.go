package memory

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// refusalMaxAge is how old a measurement may be and still refuse a write. An older one may be wrong, since keys
// can expire, or be deleted through another gateway.
const refusalMaxAge = 200 * time.Millisecond

// Options tie a Quota to its tenant.
type Options struct {
	Gateway string
	Config  func() *snapshot.Tenant
	// Keys returns where the tenant's keys are now. Mirror returns where a migration mirrors writes to, or nil.
	Keys, Mirror func() *route.Map
	Lending      *lending.Nodes
	// Curve returns the tenant's hit rates as far as this gateway knows them, or nil.
	Curve  func() *usage.Curve
	Ledger *ledger.Ledger
	// Housekeeping returns a router for scripts in the tenant's databases. AsGateway returns a router to the same
	// nodes that is signed in as the gateway user.
	Housekeeping, AsGateway func() *route.Router
	// Evicted is called with the number of keys that a measurement evicted. Dropped is called with their names
	// while a migration mirrors writes, so that the keys are deleted from the mirror too.
	Evicted func(keys int64)
	Dropped func(database int, keys [][]byte)
	Routine *RoutineLimit
	Log     *slog.Logger
}

// Quota is one gateway's part in one tenant's memory quota. It is safe for
// concurrent use.
type Quota struct {
	Options
	rounds *periodic.Job
	// inFlight is the credit spent on writes that are not yet answered.
	inFlight atomic.Int64
	// mayHaveShrunk is true if a command may have freed memory since shrankAt.
	mayHaveShrunk atomic.Bool
	// backoff is how many times the intervals between rounds and measurements have been doubled.
	backoff atomic.Int32
	// report is the last measurement that this gateway took, until Report takes it.
	report atomic.Pointer[usage.Memory]
	// roundBegan is the start of the running round, and nil between rounds.
	roundBegan atomic.Pointer[time.Time]

	// Only the running round uses these.
	meter   meter
	history roundHistory

	mu sync.Mutex
	// credit is the bytes that this gateway may still admit, until creditExpires. It is negative after writes that
	// added more than they paid for.
	credit        int64
	creditExpires time.Time
	// creditTarget is the credit that this gateway aims to hold. spent is the credit spent since the last round.
	creditTarget, spent int64
	// gateways is the number of gateways that held credit, as of the last round.
	gateways int64
	// roundRequested is true while a round is due or running, so that writes need not ask for one.
	roundRequested bool
	// written is true if there has been a write since the last round.
	written bool
	// waiters are in order of arrival.
	waiters []*waiter

	// latest is the latest measurement that this gateway knows of, and latestBegan is when it began.
	latest      Measurement
	latestBegan time.Time
	// invalidatedAt is the time of the last event that outdates earlier measurements, such as a change of the
	// quota. A measurement that began before it refuses no write, and is replaced at once.
	invalidatedAt time.Time
	// recheckAt is when a node may have lost keys. A measurement that begins later is wanted, but no write waits
	// for it. Until recheckUntil, that measurement is repeated if a node does not answer it.
	recheckAt, recheckUntil time.Time
	// shrankAt is a time after the last command that may have freed memory. A measurement that began before it
	// refuses no later write.
	shrankAt time.Time
	// largeWriteAt is when the last rename or large write was answered. No round is deferred until the ledger has
	// been told of that write.
	largeWriteAt time.Time

	candidates bigKeyCandidates
	// extents has the bytes that some keys are known to take already, and appendRoom the bytes that can be
	// appended to some strings before they are reallocated. Each measurement empties both maps, because a key may
	// have been deleted, and the measurement then gives out its room again.
	extents, appendRoom map[storedKey]int64
	scripts             scriptAllowances
}

// New returns a quota that holds no credit yet.
func New(options Options) *Quota {
	q := &Quota{Options: options, meter: meter{
		router: options.Housekeeping, asGateway: options.AsGateway, lending: options.Lending, curve: options.Curve, dropped: options.Dropped, log: options.Log,
	}}
	q.rounds = periodic.New(q.round)
	q.history.idleWait = longestIdle
	q.rounds.Within(rand.N(longestIdle))
	// An adopted server comes with data, and a borrower may have memory to give back.
	if options.Keys().External() || options.Config().Quota.MayBorrow() {
		q.rounds.Within(activeRound)
	}
	return q
}

// Grew charges for a write whose effect was known only afterwards: the key grew by size bytes, and the write had
// paid for paid bytes.
func (q *Quota) Grew(key []byte, size, paid int64) {
	if node := q.lenderOf(key); node != nil && size > paid {
		node.Grew(size - paid)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.chargeLocked(max(0, size-paid), q.pickCandidatesLocked(size, [][]byte{key}))
}

// MayShrink records that a command may free memory.
func (q *Quota) MayShrink() {
	if !q.mayHaveShrunk.Load() && !q.mayHaveShrunk.Swap(true) {
		q.rounds.Within(q.backedOff(activeRound))
	}
}

// noteShrinkLocked reports whether MayShrink has been called since the last call, and if so sets shrankAt.
func (q *Quota) noteShrinkLocked(now time.Time) bool {
	shrunk := q.mayHaveShrunk.Swap(false)
	if shrunk {
		q.shrankAt = now
	}
	return shrunk
}

// Recall has the tenant measured at once. Package lending calls it when the tenant has borrowed more than it may
// keep, and the measurement then evicts the excess.
func (q *Quota) Recall() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.roundBegan.Load() == nil { // A running round posts a new bid, and lending recalls again if it must.
		q.invalidatedAt = time.Now()
		q.rounds.Within(0)
	}
}

// Follow applies a change of the tenant's settings. old are the settings from before the change.
func (q *Quota) Follow(old *snapshot.Tenant) {
	config := q.Config()
	if config.Quota.MemoryBytes != old.Quota.MemoryBytes || config.Policy.Eviction != old.Policy.Eviction ||
		config.Quota.BurstMemoryBytes != old.Quota.BurstMemoryBytes || mayBorrow(config) != mayBorrow(old) {
		q.invalidate()
	}
}

// invalidate drops this gateway's credit, and has the tenant measured at once.
func (q *Quota) invalidate() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.invalidatedAt, q.credit, q.creditTarget = time.Now(), min(q.credit, 0), 0
	q.rounds.Within(0)
}

// MeasureSoon has the tenant measured within seconds, because a node has restarted or been replaced and may have
// lost keys. The delay is random, since all tenants of that node are told together.
func (q *Quota) MeasureSoon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.recheckAt = time.Now()
	q.recheckUntil = q.recheckAt.Add(longestRecheck)
	q.rounds.Within(rand.N(retryDeferred / 2))
}

// RecentMeasurement returns a measurement from the last second. If none comes within patience, it returns the
// latest.
func (q *Quota) RecentMeasurement(ctx context.Context, patience time.Duration) Measurement {
	q.awaitMeasurement(ctx, time.Now().Add(-time.Second), patience)
	return q.Latest()
}

// awaitMeasurement waits up to patience for a measurement that began at since or later.
func (q *Quota) awaitMeasurement(ctx context.Context, since time.Time, patience time.Duration) {
	_, _ = q.await(ctx, &waiter{notBefore: since}, patience) // It has no cost, so it is never refused.
}

// Latest returns the latest measurement that this gateway knows of, without waiting.
func (q *Quota) Latest() Measurement {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.latest
}

// Report returns the measurement that this gateway has taken since the last call, for tenantd, or nil.
func (q *Quota) Report() *usage.Memory { return q.report.Swap(nil) }

// Close ends the rounds. The credit that this gateway holds expires in the ledger.
func (q *Quota) Close() { q.rounds.Close() }
