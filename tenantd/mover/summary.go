package mover

import (
	"fmt"
	"maps"
	"time"
)

// backlogSummary is the backlog at one moment.
type backlogSummary struct {
	// keys are in it, the first of them since lag ago.
	keys int
	lag  time.Duration
	// refusal is a node's for one of them, or nil.
	refusal error
	// drainTime is how long all would take to copy under a fence, with the costly keys
	// that are likely to have changed by then. worstKey would take the most of that.
	drainTime, slowestTime time.Duration
	slowestKey             keyID
	// settling says that a costly key has stopped changing and is yet to be copied.
	settling bool
}

func (b *backlog) summary() (o backlogSummary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	expect := func(key keyID, took time.Duration) {
		if o.drainTime += took; took > o.slowestTime {
			o.slowestTime, o.slowestKey = took, key
		}
	}
	for key, e := range b.entries {
		if o.keys, o.lag = o.keys+1, max(o.lag, now.Sub(e.since)); e.refusal != nil {
			o.refusal = fmt.Errorf("key %s cannot be copied: %w", quote(key), e.refusal)
		}
		if c := b.costs[key]; c == nil {
			expect(key, baseCopyTime)
		} else {
			o.settling = o.settling || e.refusal == nil && !c.changing(now)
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
	return o
}

// size returns the number of keys, and how many of them have never been copied.
func (b *backlog) size() (keys, firsts int) {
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

// setDraining lets every key be copied at once, or goes back to normal work.
func (b *backlog) setDraining(draining bool) {
	b.mu.Lock()
	b.draining, b.halted = draining, false
	b.mu.Unlock()
	b.endCooldowns(false)
	for method := range copyMethodCount {
		b.wakeWorker(method)
	}
}

// haltIfEmpty reports whether nothing is left, and then has no more handed out.
func (b *backlog) haltIfEmpty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.halted = len(b.entries) == 0
	return b.halted
}
