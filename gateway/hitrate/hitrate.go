package hitrate

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/usage"
)

const (
	// MaxKeyBytes is the longest name that is sampled. Reads of longer names count as the hits or misses that they
	// really were, at every size.
	MaxKeyBytes = 1 << 10
	// Sampling begins once a tenant has made startOperations on this gateway, and ends when it has used no key for
	// forgetAfter.
	startOperations = 100
	forgetAfter     = time.Hour
	// A round records up to maxUses uses, whose names take up to maxNameBytes in all.
	maxUses, maxNameBytes = 384, 24 << 10
	// A round records up to maxFlushes flushed databases, which leaves room for uses even in the smallest round.
	maxFlushes = 16
	// A use that repeats one of the last repeatWindow is dropped, since it would hit at any size.
	repeatWindow = 8
)

// Options tie a Sampler to its tenant.
type Options struct {
	Gateway string
	Ledger  *ledger.Ledger
	// Router returns a router for scripts in the tenant's databases.
	Router func() *route.Router
	// Reads and Operations return the tenant's totals on this gateway.
	Reads      func() (hits, misses int64)
	Operations func() int64
	Memory     func() Memory
	Pace       *Pace
}

// Memory is a tenant's present memory, in bytes.
type Memory struct {
	// Limit is Quota plus what may be borrowed. Held is what the tenant uses.
	Quota, Limit, Held int64
	Evicting           bool
}

// Pace spaces out the rounds of all of a gateway's tenants, so that sampling costs no more where there are many.
type Pace struct{ recording atomic.Int64 }

const shortestRound, roundPerTenant, longestRound = 200 * time.Millisecond, 60 * time.Millisecond, 8 * time.Second

// next returns how long to record before the next round, and the most uses to record.
func (p *Pace) next() (time.Duration, int) {
	wait := max(time.Duration(p.recording.Load())*roundPerTenant, shortestRound)
	return min(wait, longestRound), max(int(maxUses*longestRound/max(wait, longestRound)), 32)
}

// Sampler is one gateway's part in one tenant's curve. It is safe for concurrent use.
type Sampler struct {
	Options
	rounds *periodic.Job
	// threshold is 0 while nothing is sampled.
	threshold         atomic.Uint64
	curve, unreported atomic.Pointer[usage.Curve]
	// Only Report uses these: the reads at its last call, and the operations when sampling was last on.
	reads, operations int64
	// Only the running round changes exchange.
	exchange

	mu sync.Mutex
	// recorded is replaced by each round. most is its limit in uses, or 0 if no round is due.
	recorded recording
	most     int
	// running is true while a round is running.
	running bool
}

// recording is the uses of sampled keys since the last round.
type recording struct {
	uses  []use
	names []byte
	// lowered is true if the threshold had to be lowered for the uses to fit.
	lowered bool
	flushes int
}

// use is a reference whose key has yet to be looked up. Its name is a part of recording.names.
type use struct {
	reference
	from, length uint16
}

func (r *recording) name(u use) []byte { return r.names[u.from:][:u.length] }

func (r *recording) add(ref reference, name []byte) {
	r.uses = append(r.uses, use{ref, uint16(len(r.names)), uint16(len(name))})
	r.names = append(r.names, name...)
}

// narrow drops the keys that are above a threshold.
func (r *recording) narrow(threshold Hash) {
	before := *r
	r.uses, r.names, r.lowered = r.uses[:0], r.names[:0], true
	for _, u := range before.uses {
		if u.hash <= threshold || u.use == flushed {
			r.add(u.reference, before.name(u))
		}
	}
}

// repeats reports whether a key's last use was of the same kind as ref, and is within the repeatWindow.
func (r *recording) repeats(ref reference) bool {
	for _, u := range slices.Backward(r.uses[max(0, len(r.uses)-repeatWindow):]) {
		if u.hash == ref.hash {
			return u.use == ref.use
		}
	}
	return false
}

// New returns a sampler that waits for traffic.
func New(options Options) *Sampler {
	s := &Sampler{Options: options}
	s.rounds, s.began = periodic.New(s.round), time.Now()
	return s
}

// Samples reports whether the uses of a key must go to Record.
func (s *Sampler) Samples(hash Hash) bool { return uint64(hash) < s.threshold.Load() }

// Record notes a use of a key that is sampled. It does not block, and does not keep the key's bytes.
func (s *Sampler) Record(hash Hash, key []byte, how Use, now time.Time) {
	ref := reference{hash: hash, use: how}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recorded.repeats(ref) {
		return
	}
	s.scheduleLocked()
	for len(s.recorded.uses) >= s.most || len(s.recorded.names)+len(key) > maxNameBytes {
		threshold := s.threshold.Load()
		if s.running || threshold < 1<<32 { // A slow node is no reason to narrow the sample for good.
			return
		}
		threshold -= threshold / 8
		s.threshold.Store(threshold)
		s.recorded.narrow(Hash(threshold))
	}
	ref.at = s.clock(now)
	if s.Samples(hash) {
		s.recorded.add(ref, key)
	}
}

// Flushed records that some of the tenant's databases have been emptied.
func (s *Sampler) Flushed(databases []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.threshold.Load() == 0 {
		return
	}
	s.scheduleLocked()
	for _, database := range databases {
		s.recorded.flushes++
		if s.recorded.flushes <= maxFlushes {
			s.recorded.add(reference{hash: Hash(database), use: flushed, at: s.clock(time.Now())}, nil)
		}
	}
}

func (s *Sampler) scheduleLocked() {
	if s.most == 0 {
		var wait time.Duration
		s.Pace.recording.Add(1)
		wait, s.most = s.Pace.next()
		s.rounds.Within(wait)
	}
}

// take returns what has been recorded, and starts again.
func (s *Sampler) take() (r recording, threshold Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.most > 0 {
		s.Pace.recording.Add(-1)
	}
	r, s.most, s.running = s.recorded, 0, true
	s.recorded = recording{uses: make([]use, 0, len(r.uses)), names: make([]byte, 0, len(r.names))} // The next is likely to be as large.
	return r, Hash(s.threshold.Load())
}

// resume ends a round, and sets the threshold. Nothing else changes the threshold during a round.
func (s *Sampler) resume(threshold Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = false
	s.threshold.Store(uint64(threshold))
}

// Curve returns the latest estimate that this gateway has heard of, or nil.
func (s *Sampler) Curve() *usage.Curve { return s.curve.Load() }

// Report returns the estimate that this gateway has made since the last call, or nil. It must be called regularly
// and by one goroutine, because it also starts the sampling, and brings on a round to count reads if none of them
// is of a sampled key.
func (s *Sampler) Report() *usage.Curve {
	hits, misses := s.Reads()
	operations, sampling := s.Operations(), s.threshold.Load() > 0
	if sampling && hits+misses != s.reads || !sampling && operations-s.operations >= startOperations {
		s.mu.Lock()
		s.scheduleLocked()
		s.mu.Unlock()
	}
	s.reads = hits + misses
	if sampling {
		s.operations = operations
	}
	return s.unreported.Swap(nil)
}

// Close ends the rounds.
func (s *Sampler) Close() {
	s.rounds.Close()
	s.take()
	s.threshold.Store(0)
}
