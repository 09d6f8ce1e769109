package mover

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"
)

const (
	// After a copy, a key is not copied again for cooldownFactor times as long as that copy took.
	// Otherwise one large key that keeps changing would take all of its node's time.
	cooldownFactor = 100
	// A key of at most cooldownMinBytes gets no cooldown, which would be too short to matter.
	cooldownMinBytes = 4 << 10
	// refusalCooldown is the wait before a key that a node has refused is tried again.
	refusalCooldown = 500 * time.Millisecond
	// costRetention is how long a key's copyCost is kept after its cooldown and its last change.
	costRetention = time.Minute
	// maxBacklogBytes bounds the backlog's memory. A key counts as its name plus entryBytes.
	maxBacklogBytes = 256 << 20
	entryBytes      = 128

	// These estimate how long a copy takes, where it has not been timed.
	baseCopyTime     = 40 * time.Microsecond
	dumpTimePerByte  = 15 * time.Nanosecond
	chunkTimePerByte = 50 * time.Nanosecond
)

// copyMethod is how a key is copied. Each method has its own queue and workers.
type copyMethod uint8

const (
	// inBatches is for keys that can be read in one short call. Every key is tried this way first.
	inBatches copyMethod = iota
	// inChunks is for keys that a batch has found too large, or cannot move as a dump.
	inChunks
	copyMethodCount
)

// entry is the state of a key in the backlog.
type entry struct {
	// since is the time of the oldest change that the follower may lack.
	since time.Time
	// copying is true while a worker has the key. changedAgain is true if the key has changed since that
	// worker took it, so that it must be copied once more.
	copying, changedAgain bool
	// neverCopied is true from when the backfill finds the key until its first copy.
	neverCopied bool
	method      copyMethod
	// refusal is why the last copy failed, or nil.
	refusal error
}

// copyCost is kept for a key that is slow to copy or was refused, also after it has left the backlog.
type copyCost struct {
	// took is how long the last copy took.
	took                     time.Duration
	lastChanged, cooldownEnd time.Time
}

// copyResult is the outcome of one attempt to copy a key.
type copyResult struct {
	key keyID
	// large is true if a batch did not copy the key, because it needs chunks.
	large bool
	// chunked is true if the attempt was in chunks.
	chunked bool
	took    time.Duration
	bytes   int
	// groupsTook is about how long a stream's consumer groups take to copy. It is 0 for a key without groups.
	groupsTook time.Duration
	// refusal is an error that concerns only this key, which is then tried again.
	refusal error
}

// backlog holds the keys that have yet to be copied, and hands each to one worker at a time. It is safe for
// concurrent use.
type backlog struct {
	// wake has a channel for each method, which tells its workers that keys are queued.
	wake [copyMethodCount]chan struct{}

	mu      sync.Mutex
	entries map[keyID]*entry
	bytes   int
	// The key of an entry that is not being copied is either in the queue of its method, or in coolingDown.
	queues      [copyMethodCount][]keyID
	coolingDown []keyID
	costs       map[keyID]*copyCost
	// streams has the last copy of each stream with consumer groups. Groups change without a notification, so
	// Drain copies them again.
	streams map[keyID]copyResult
	// watched has the keys that parity is comparing. The value becomes true if the key changes meanwhile.
	watched map[keyID]bool
	// neverCopied counts the entries that have that flag.
	neverCopied int
	// draining is true during a switch, when only refused keys have a cooldown. halted is true once the drain
	// has emptied the backlog, and stops take from returning keys.
	draining, halted bool
}

func newBacklog() *backlog {
	b := &backlog{entries: map[keyID]*entry{}, costs: map[keyID]*copyCost{}, streams: map[keyID]copyResult{}, watched: map[keyID]bool{}}
	for i := range b.wake {
		b.wake[i] = make(chan struct{}, 1)
	}
	return b
}

// markChanged records that a key must be copied. It fails if the backlog is full.
func (b *backlog) markChanged(key keyID) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if _, watching := b.watched[key]; watching {
		b.watched[key] = true
	}
	if c := b.costs[key]; c != nil {
		c.lastChanged = now
	}
	if e := b.entries[key]; e != nil {
		e.changedAgain = e.copying
		return nil
	}
	if b.bytes > maxBacklogBytes {
		return fmt.Errorf("%d keys have changed faster than they could be copied; raise bytes_per_second, or use the strategy ttl", len(b.entries))
	}
	key.name = strings.Clone(key.name) // Otherwise the name would keep a whole reply in memory.
	b.queueLocked(key, b.addLocked(key, now), now)
	return nil
}

func (b *backlog) addLocked(key keyID, now time.Time) *entry {
	e := &entry{since: now}
	b.entries[key], b.bytes = e, b.bytes+len(key.name)+entryBytes
	return e
}

func (b *backlog) queueLocked(key keyID, e *entry, now time.Time) {
	if c := b.costs[key]; c != nil && now.Before(c.cooldownEnd) && (!b.draining || e.refusal != nil) {
		b.coolingDown = append(b.coolingDown, key)
		return
	}
	b.queues[e.method] = append(b.queues[e.method], key)
	b.wakeWorker(e.method)
}

func (b *backlog) wakeWorker(method copyMethod) {
	select {
	case b.wake[method] <- struct{}{}:
	default:
	}
}

// claim adds the keys that the backfill has found. It returns those that the caller must now copy and
// release; the others were in the backlog already. It reuses the slice keys.
func (b *backlog) claim(keys []keyID) (claimed []keyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	claimed = keys[:0]
	for _, key := range keys {
		e := b.entries[key]
		if e == nil {
			e, claimed = b.addLocked(key, now), append(claimed, key)
			e.copying = true
		}
		if !e.neverCopied {
			e.neverCopied, b.neverCopied = true, b.neverCopied+1
		}
	}
	return claimed
}

// take returns up to most keys from a method's queue. The caller must copy and release them.
func (b *backlog) take(method copyMethod, most int) []keyID {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.halted {
		return nil
	}
	count := min(most, len(b.queues[method]))
	keys := b.queues[method][:count:count]
	b.queues[method] = b.queues[method][count:]
	if len(b.queues[method]) > 0 {
		b.wakeWorker(method)
	} else {
		b.queues[method] = nil
	}
	for _, key := range keys {
		b.entries[key].copying = true
	}
	return keys
}

// release takes back keys after an attempt to copy them. A key leaves the backlog if it was copied and has
// not changed again; any other is queued again. release returns how many keys were copied for the first time,
// and how many copies followed a change.
func (b *backlog) release(results ...copyResult) (first, later int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, result := range results {
		e := b.entries[result.key]
		changedAgain := e.changedAgain
		e.copying, e.changedAgain, e.method, e.refusal = false, false, inBatches, nil
		if result.large {
			b.queueForChunksLocked(result, e)
			continue
		}
		switch {
		case result.refusal == nil:
			b.recordCopyLocked(result, now)
		case changedAgain:
			// The change may have caused the failure, so it is not reported as a refusal.
			b.startCooldownLocked(result.key, result.took, now.Add(cooldownFactor*result.took))
		default:
			e.refusal = result.refusal
			b.startCooldownLocked(result.key, result.took, now.Add(refusalCooldown))
		}
		if e.neverCopied && e.refusal == nil {
			e.neverCopied = false
			b.neverCopied--
			first++
		} else if result.refusal == nil {
			later++
		}
		if !changedAgain && result.refusal == nil {
			delete(b.entries, result.key)
			b.bytes -= len(result.key.name) + entryBytes
			continue
		}
		if c := b.costs[result.key]; c != nil && e.refusal == nil {
			c.lastChanged = now
		}
		if result.refusal == nil {
			e.since = now.Add(-result.took)
		}
		b.queueLocked(result.key, e, now)
	}
	return first, later
}

// queueForChunksLocked hands a key that a batch could not copy to the chunk workers, with no cooldown.
func (b *backlog) queueForChunksLocked(result copyResult, e *entry) {
	e.method = inChunks
	if b.costs[result.key] == nil {
		b.costs[result.key] = &copyCost{took: result.took, lastChanged: e.since}
	}
	b.queues[inChunks] = append(b.queues[inChunks], result.key)
	b.wakeWorker(inChunks)
}

// recordCopyLocked updates a key's cooldown and its entry in streams after a successful copy.
func (b *backlog) recordCopyLocked(result copyResult, now time.Time) {
	if result.bytes > cooldownMinBytes || result.chunked {
		b.startCooldownLocked(result.key, result.took, now.Add(cooldownFactor*result.took))
	} else {
		delete(b.costs, result.key)
	}
	if result.groupsTook > 0 {
		b.streams[result.key] = result
	} else {
		delete(b.streams, result.key)
	}
}

func (b *backlog) startCooldownLocked(key keyID, took time.Duration, until time.Time) {
	if b.costs[key] == nil {
		b.costs[key] = new(copyCost)
	}
	b.costs[key].took, b.costs[key].cooldownEnd = took, until
}

// endCooldowns queues the keys whose cooldown is over, and drops old costs. With early, it also queues the
// keys that have stopped changing.
func (b *backlog) endCooldowns(early bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, waiting := time.Now(), b.coolingDown
	b.coolingDown = nil
	for _, key := range waiting {
		if c := b.costs[key]; early && !c.changing(now) {
			c.cooldownEnd = now
		}
		b.queueLocked(key, b.entries[key], now)
	}
	maps.DeleteFunc(b.costs, func(key keyID, c *copyCost) bool {
		return now.Sub(c.cooldownEnd) > costRetention && now.Sub(c.lastChanged) > costRetention && b.entries[key] == nil
	})
}

// changing reports whether a key has changed so recently that it is likely to change again during a copy.
func (c *copyCost) changing(now time.Time) bool { return now.Sub(c.lastChanged) < time.Second+c.took }

// superseded reports whether the copy of a key should be abandoned. During a switch there is no time to
// finish a copy that is already out of date.
func (b *backlog) superseded(key keyID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.draining && b.entries[key].changedAgain
}

// watch starts to track changes to keys that parity is about to compare. It returns the keys to compare,
// leaving out those in the backlog, which are expected to differ. It reuses the slice keys.
func (b *backlog) watch(keys []keyID) (watching []keyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	watching = keys[:0]
	for _, key := range keys {
		if _, taken := b.watched[key]; !taken && b.entries[key] == nil {
			b.watched[key], watching = false, append(watching, key)
		}
	}
	return watching
}

// unwatch stops tracking keys. It returns those of mismatches that did not change meanwhile, and so really
// differ.
func (b *backlog) unwatch(keys, mismatches []keyID) (unchanged []keyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range mismatches {
		if !b.watched[key] {
			unchanged = append(unchanged, key)
		}
	}
	for _, key := range keys {
		delete(b.watched, key)
	}
	return unchanged
}
