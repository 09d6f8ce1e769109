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
	// After a comparison that passed, the next waits for parityPauseFactor times as long as it took, within
	// these bounds.
	parityPauseFactor              = 10
	minParityPause, maxParityPause = 2 * time.Second, 10 * time.Minute
	// Racing writers leave a few of a mirrored follower's keys stale. Up to one key in staleOneIn is
	// repaired without failing the comparison.
	staleOneIn = 100
	// A mirrored key that differs is read again after rereadDelay, since a gateway may be between its two
	// writes. It is read further times until the comparison has spent rereadBudget on such keys.
	rereadDelay, rereadBudget = 20 * time.Millisecond, 300 * time.Millisecond
)

// Parity is the outcome of comparing every key on both sides. Streams' consumer groups are not compared: they
// change without a notification, and Drain copies them during the switch.
type Parity struct {
	Began, Ended time.Time
	Passed       bool
	// Compared leaves out the keys that were waiting to be copied.
	Compared, Differing int64
	// Keys names some of the keys that differed. All have been repaired, or are queued for that.
	Keys []usage.Key

	// The remaining fields are only for a mirrored follower, which becomes complete as old keys expire.

	// Missing counts the keys that the follower lacks. The last of them expires at CompleteAt.
	Missing    int64
	CompleteAt time.Time
	// PersistentKey is the quoted name of a key that has no expiry and so holds up the switch, or nil.
	PersistentKey *string
}

// parityRun is a comparison under way.
type parityRun struct {
	*Syncer
	rereadTime atomic.Int64 // in nanoseconds, against rereadBudget
	mu         sync.Mutex
	result     Parity
}

// backfillAndCompare copies every key once, if the follower needs that, and then checks parity until the
// syncer ends.
func (s *Syncer) backfillAndCompare(ctx context.Context) error {
	var pause time.Duration
	if s.startedInSync {
		pause = minParityPause
	} else if !s.Mirrored {
		if err := s.backfill(ctx); err != nil {
			return err
		}
	}
	s.counters.backfilled.Store(true)
	for {
		select {
		case <-time.After(pause):
		case <-s.compareNow:
		case <-ctx.Done():
			return ctx.Err()
		}
		p := &parityRun{Syncer: s, result: Parity{Began: time.Now()}}
		if err := p.run(ctx); err != nil {
			return err
		}
		s.counters.recordParity(p.result)
		pause = s.pauseAfter(p.result)
	}
}

// pauseAfter returns how long to wait between a comparison and the next.
func (s *Syncer) pauseAfter(last Parity) time.Duration {
	if !last.Passed {
		return minParityPause / 4
	}
	pause := min(max(parityPauseFactor*last.Ended.Sub(last.Began), minParityPause), maxParityPause)
	if complete := s.counters.completionTime(); last.Began.Before(complete) {
		// A mirrored follower is in sync only after a comparison that began once it was complete.
		return min(pause, time.Until(complete))
	}
	return pause
}

// run compares each of the leader's keys, and then each key that only the follower has.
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

// check compares keys, and repairs those whose difference is not explained by a write that is under way.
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
	stale = p.backlog.unwatch(keys, stale)
	if err != nil {
		return err
	}
	p.record(keys, results, stale)
	return p.repair(ctx, stale)
}

// mismatch is a key that differed when it was last read. changedOnBothSides is true if both sides had also
// changed between that reading and the one before.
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

// stillDiffering gives the writes that are under way time to show, and returns the keys that may be stale.
//
// If the syncer copies, it only waits for pending notifications, so that backlog.unwatch can rule out the
// keys that have changed. A mirrored follower has no notifications, so the keys are read again. A key that is
// overwritten all the time may never be seen equal, so it also counts as equal if it changes on both sides
// twice in a row.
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
		withinBudget := time.Duration(p.rereadTime.Add(int64(time.Since(began)))) < rereadBudget
		var undecided []mismatch
		for i, s := range mismatches {
			switch changed := results[i].changedOnBothSides(s.last); {
			case results[i].state != differing, changed && s.changedOnBothSides:
			case changed, withinBudget:
				undecided = append(undecided, mismatch{key: s.key, last: results[i], changedOnBothSides: changed})
			default:
				stale = append(stale, s.key)
			}
		}
		mismatches = undecided
	}
	return stale, nil
}

// record adds the results for a page of keys to the comparison's totals.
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
		// Before the first switch, any key without an expiry holds it up. Afterwards, only one that a
		// rollback would lose does.
		if f.persistent && (lacking || !p.startedInSync) {
			r.PersistentKey = new(quote(keys[i]))
		}
		if f.state == missing {
			r.Missing++
			if !f.persistent && f.expires.After(r.CompleteAt) {
				r.CompleteAt = f.expires
			}
		}
	}
}
