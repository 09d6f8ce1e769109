package mover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// A comparison that passed is followed by a rest of passRest times its own length,
	// within these bounds.
	parityPauseFactor              = 10
	minParityPause, maxParityPause = 2 * time.Second, 10 * time.Minute
	// Racing writers leave a few of a mirrored follower's keys stale. Up to one in
	// staleOneIn is put right without failing the comparison.
	staleOneIn = 100
	// A mirrored key that differs is read again after mirrorWait, and more than once
	// until the comparison has spent patience on such keys, since a gateway can stall.
	rereadDelay, rereadBudget = 20 * time.Millisecond, 300 * time.Millisecond
)

// Parity is the outcome of comparing every key on both sides. Consumer groups are
// left out: they change unannounced, and are brought up to date under the fence.
type Parity struct {
	Began, Ended time.Time
	Passed       bool
	// Compared leaves out the keys that were waiting to be copied.
	Compared, Differing int64
	// Keys are some of those that differed. All have been put right, or soon will be.
	Keys []usage.Key

	// The rest is for a mirrored follower. Missing counts the keys that it lacks, the
	// last of which expires at WholeAt. Lasting is a key that never does, or nil.
	Missing       int64
	CompleteAt    time.Time
	PersistentKey *string
}

// parityRun is a comparison under way.
type parityRun struct {
	*Syncer
	rereadTime atomic.Int64 // nanoseconds, of its patience
	mu         sync.Mutex
	result     Parity
}

// backfillAndCompare copies all keys if the follower is new to the syncer, and then compares them
// again and again.
func (s *Syncer) backfillAndCompare(ctx context.Context) error {
	rest := time.Duration(0)
	if s.startedInSync {
		rest = minParityPause
	} else if !s.Mirrored {
		if err := s.backfill(ctx); err != nil {
			return err
		}
	}
	for s.counters.backfilled.Store(true); ; {
		select {
		case <-time.After(rest):
		case <-s.compareNow:
		case <-ctx.Done():
			return ctx.Err()
		}
		p := &parityRun{Syncer: s, result: Parity{Began: time.Now()}}
		if err := p.run(ctx); err != nil {
			return err
		}
		s.counters.recordParity(p.result)
		if rest = min(max(parityPauseFactor*p.result.Ended.Sub(p.result.Began), minParityPause), maxParityPause); !p.result.Passed {
			rest = minParityPause / 4
		} else if whole := s.counters.completionTime(); p.result.Began.Before(whole) {
			rest = min(rest, time.Until(whole))
		}
	}
}

func (p *parityRun) run(ctx context.Context) error {
	if err := p.scanAll(ctx, p.leaders, p.leaderOf, p.check); err != nil {
		return err
	}
	if err := p.scanAll(ctx, p.followers, p.followerOf, func(ctx context.Context, keys []keyID) error {
		keys, err := p.onlyOnFollower(ctx, keys)
		if err != nil {
			return err
		}
		return p.check(ctx, keys)
	}); err != nil {
		return err
	}
	r := &p.result
	r.Ended, r.Passed = time.Now(), r.Differing == 0 || p.Mirrored && r.Differing <= r.Compared/staleOneIn
	return nil
}

// check compares keys, and repairs those that differ for another reason than a write
// that is on its way.
func (p *parityRun) check(ctx context.Context, keys []keyID) error {
	keys = p.backlog.watch(keys)
	results, err := p.compare(ctx, keys)
	var mismatches []mismatch
	for i, f := range results {
		if f.state == differing || f.state == missing && !p.Mirrored {
			mismatches = append(mismatches, mismatch{key: keys[i], last: f})
		}
	}
	var stale []keyID
	if err == nil && len(mismatches) > 0 {
		stale, err = p.stillDiffering(ctx, mismatches)
	}
	if stale = p.backlog.unwatch(keys, stale); err != nil {
		return err
	}
	p.record(keys, results, stale)
	return p.repair(ctx, stale)
}

// mismatch is a key that differed when it was last read. moving says that it had then
// changed on both sides.
type mismatch struct {
	key                keyID
	last               keyComparison
	changedOnBothSides bool
}

func keysOf(mismatches []mismatch) []keyID {
	keys := make([]keyID, len(mismatches))
	for i, s := range mismatches {
		keys[i] = s.key
	}
	return keys
}

// stillDiffering gives the writes to suspects time to show, and returns the keys that are left.
// A mirrored key that is overwritten all the time may never be seen alike on both sides,
// so it is also cleared if it changes on both, twice in a row.
func (p *parityRun) stillDiffering(ctx context.Context, mismatches []mismatch) (stale []keyID, err error) {
	if !p.Mirrored {
		return keysOf(mismatches), p.awaitNotifications(ctx)
	}
	for len(mismatches) > 0 {
		began := time.Now()
		sleep(ctx, rereadDelay)
		results, err := p.compare(ctx, keysOf(mismatches))
		if err != nil {
			return nil, err
		}
		patient := time.Duration(p.rereadTime.Add(int64(time.Since(began)))) < rereadBudget
		var undecided []mismatch
		for i, s := range mismatches {
			switch moving := results[i].changedOnBothSides(s.last); {
			case results[i].state != differing, moving && s.changedOnBothSides:
			case moving, patient:
				undecided = append(undecided, mismatch{key: s.key, last: results[i], changedOnBothSides: moving})
			default:
				stale = append(stale, s.key)
			}
		}
		mismatches = undecided
	}
	return stale, nil
}

func (p *parityRun) record(keys []keyID, results []keyComparison, differing []keyID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.result
	r.Compared, r.Differing = r.Compared+int64(len(keys)), r.Differing+int64(len(differing))
	for _, key := range differing[:min(len(differing), usage.MaxKeys-len(r.Keys))] {
		r.Keys = append(r.Keys, usage.KeyOf(key.database, key.name))
	}
	if !p.Mirrored {
		return
	}
	for i, f := range results {
		lacking := f.state == missing || slices.Contains(differing, keys[i])
		// Once the sides have been switched, only a key that would be lost is in the way.
		if f.persistent && (lacking || !p.startedInSync) {
			r.PersistentKey = new(quote(keys[i]))
		}
		if f.state == missing {
			if r.Missing++; !f.persistent && f.expires.After(r.CompleteAt) {
				r.CompleteAt = f.expires
			}
		}
	}
}
