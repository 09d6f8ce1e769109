package mover

import (
	"fmt"
	"maps"
	"time"
)

// backlogSummary describes the backlog at one moment.
type backlogSummary struct {
	keys int
	// lag is the age of the oldest change that has not been copied.
	lag time.Duration
	// refusal says why one of the keys cannot be copied, or is nil.
	refusal error
	// drainTime estimates how long Drain would take. It includes the streams' groups, and the slow keys that
	// are likely to have changed again by then.
	drainTime time.Duration
	// slowestKey has the largest part of drainTime, and slowestTime is that part.
	slowestKey  keyID
	slowestTime time.Duration
	// settling is true if a slow key has stopped changing and has yet to be copied, so that waiting would
	// shorten drainTime.
	settling bool
}

func (b *backlog) summary() (sum backlogSummary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	expect := func(key keyID, took time.Duration) {
		sum.drainTime += took
		if took > sum.slowestTime {
			sum.slowestTime, sum.slowestKey = took, key
		}
	}
	for key, e := range b.entries {
		sum.keys++
		sum.lag = max(sum.lag, now.Sub(e.since))
		if e.refusal != nil {
			sum.refusal = fmt.Errorf("key %s cannot be copied: %w", quote(key), e.refusal)
		}
		if c := b.costs[key]; c == nil {
			expect(key, baseCopyTime)
		} else {
			sum.settling = sum.settling || e.refusal == nil && !c.changing(now)
		}
	}
	for key, c := range b.costs {
		if b.entries[key] != nil || c.changing(now) {
			expect(key, c.took)
		}
	}
	for key, stream := range b.streams {
		if b.entries[key] == nil {
			expect(key, stream.groupsTook)
		}
	}
	return sum
}

// size returns the number of keys, and how many of them have never been copied.
func (b *backlog) size() (keys, neverCopied int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.entries), b.neverCopied
}

func (b *backlog) streamsWithGroups() map[keyID]copyResult {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.streams)
}

func (b *backlog) contains(key keyID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[key] != nil
}

// setDraining suspends cooldowns for a switch, or brings them back. Either way it undoes haltIfEmpty.
func (b *backlog) setDraining(draining bool) {
	b.mu.Lock()
	b.draining, b.halted = draining, false
	b.mu.Unlock()
	b.endCooldowns(false)
	for method := range copyMethodCount {
		b.wakeWorker(method)
	}
}

// haltIfEmpty reports whether the backlog is empty. If so, workers get no more keys until setDraining.
func (b *backlog) haltIfEmpty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.halted = len(b.entries) == 0
	return b.halted
}
