package mover

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"
)

const (
	// A key rests for restFactor times its last copy's time before the next, or one
	// large key that keeps changing would take all of its node.
	cooldownFactor = 100
	// Below restingBytes that would be no time at all.
	cooldownMinBytes = 4 << 10
	// refusalCooldown follows a copy that a node refused.
	refusalCooldown = 500 * time.Millisecond
	// A costly key is remembered for this long after its rest.
	costRetention = time.Minute
	// maxBacklogBytes bounds the backlog, with entryBytes for each key beside its name.
	maxBacklogBytes = 256 << 20
	entryBytes      = 128

	// What a copy is expected to take, until it has been timed.
	baseCopyTime     = 40 * time.Microsecond
	dumpTimePerByte  = 15 * time.Nanosecond
	chunkTimePerByte = 50 * time.Nanosecond
)

// copyMethod is the way by which a key is copied.
type copyMethod uint8

const (
	// inBatches is for keys that can be read in one short call.
	inBatches copyMethod = iota
	inChunks
	copyMethodCount
)

// entry is a key that the follower may not have as it is.
type entry struct {
	since time.Time
	// copying says that it is being copied, and again that it has changed since that began.
	copying, changedAgain bool
	// neverCopied says that the scan found it, and it has yet to be copied once.
	neverCopied bool
	method      copyMethod
	refusal     error
}

// copyCost is what is remembered of a key that is not cheap to copy.
type copyCost struct {
	took                     time.Duration
	lastChanged, cooldownEnd time.Time
}

// copyResult is the outcome of one attempt at a key.
type copyResult struct {
	key keyID
	// large says that the key was found to need chunks, and so was not copied.
	large bool
	took  time.Duration
	bytes int
	// groupsTook is how long a stream's consumer groups take to bring up to date, or 0.
	groupsTook time.Duration
	chunked    bool
	refusal    error
}

// backlog is the keys to copy. It is safe for concurrent use.
type backlog struct {
	// wake has a hint for each lane's workers.
	wake [copyMethodCount]chan struct{}

	mu      sync.Mutex
	entries map[keyID]*entry
	bytes   int
	// An entry that is not busy is in its lane's queue, or resting.
	queues      [copyMethodCount][]keyID
	coolingDown []keyID
	costs       map[keyID]*copyCost
	// streams are those that have consumer groups, which change with no notification.
	streams map[keyID]copyResult
	// watched says of each key that is being compared whether it has changed.
	watched     map[keyID]bool
	neverCopied int
	// draining leaves no key resting, and halted hands none out.
	draining, halted bool
}

func newBacklog() *backlog {
	b := &backlog{entries: map[keyID]*entry{}, costs: map[keyID]*copyCost{}, streams: map[keyID]copyResult{}, watched: map[keyID]bool{}}
	for i := range b.wake {
		b.wake[i] = make(chan struct{}, 1)
	}
	return b
}

// markChanged says that a key has changed. It fails where the backlog is full.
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
	key.name = strings.Clone(key.name) // it may be a part of something larger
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

// claim is for keys that a scan has found. It returns those that the caller must
// copy and release. The rest are in the backlog already. It changes keys.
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

// take returns up to most of a lane's keys, which the caller must copy and release.
func (b *backlog) take(method copyMethod, most int) []keyID {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.halted {
		return nil
	}
	count := min(most, len(b.queues[method]))
	keys := b.queues[method][:count:count]
	if b.queues[method] = b.queues[method][count:]; len(b.queues[method]) > 0 {
		b.wakeWorker(method)
	} else {
		b.queues[method] = nil
	}
	for _, key := range keys {
		b.entries[key].copying = true
	}
	return keys
}

// release takes the outcomes of attempts, and returns how many keys were copied
// for the first time, and how many once more.
func (b *backlog) release(results ...copyResult) (first, later int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, o := range results {
		e := b.entries[o.key]
		again := e.changedAgain
		e.copying, e.changedAgain, e.method, e.refusal = false, false, inBatches, nil
		switch {
		case o.large:
			e.method = inChunks
			if b.costs[o.key] == nil {
				b.costs[o.key] = &copyCost{took: o.took, lastChanged: e.since}
			}
			b.queues[inChunks] = append(b.queues[inChunks], o.key)
			b.wakeWorker(inChunks)
			continue
		case o.refusal != nil && again: // the change may be why
			b.startCooldownLocked(o.key, o.took, now.Add(cooldownFactor*o.took))
		case o.refusal != nil:
			e.refusal, again = o.refusal, true
			b.startCooldownLocked(o.key, o.took, now.Add(refusalCooldown))
		default:
			if o.bytes > cooldownMinBytes || o.chunked {
				b.startCooldownLocked(o.key, o.took, now.Add(cooldownFactor*o.took))
			} else {
				delete(b.costs, o.key)
			}
			if delete(b.streams, o.key); o.groupsTook > 0 {
				b.streams[o.key] = o
			}
		}
		if e.neverCopied && e.refusal == nil {
			e.neverCopied, b.neverCopied, first = false, b.neverCopied-1, first+1
		} else if o.refusal == nil {
			later++
		}
		if !again {
			delete(b.entries, o.key)
			b.bytes -= len(o.key.name) + entryBytes
			continue
		}
		if c := b.costs[o.key]; c != nil && e.refusal == nil {
			c.lastChanged = now
		}
		if o.refusal == nil {
			e.since = now.Add(-o.took)
		}
		b.queueLocked(o.key, e, now)
	}
	return first, later
}

func (b *backlog) startCooldownLocked(key keyID, took time.Duration, until time.Time) {
	if b.costs[key] == nil {
		b.costs[key] = new(copyCost)
	}
	b.costs[key].took, b.costs[key].cooldownEnd = took, until
}

// endCooldowns queues the keys whose rest is over, and with early those that have stopped changing.
func (b *backlog) endCooldowns(early bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, resting := time.Now(), b.coolingDown
	b.coolingDown = nil
	for _, key := range resting {
		if c := b.costs[key]; early && !c.changing(now) {
			c.cooldownEnd = now
		}
		b.queueLocked(key, b.entries[key], now)
	}
	maps.DeleteFunc(b.costs, func(key keyID, c *copyCost) bool {
		return now.Sub(c.cooldownEnd) > costRetention && now.Sub(c.lastChanged) > costRetention && b.entries[key] == nil
	})
}

// changing reports whether a key may well change again before it has been copied.
func (c *copyCost) changing(now time.Time) bool { return now.Sub(c.lastChanged) < time.Second+c.took }

// superseded reports whether a copy that is under way should give way to the next.
func (b *backlog) superseded(key keyID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.draining && b.entries[key].changedAgain
}

// watch begins a comparison, and returns the keys that are not in the backlog. It changes keys.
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

// unwatch ends a comparison, and returns those of its suspects that have not changed.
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
