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
	restFactor = 100
	// Below restingBytes that would be no time at all.
	restingBytes = 4 << 10
	// retryRest follows a copy that a node refused.
	retryRest = 500 * time.Millisecond
	// A costly key is remembered for this long after its rest.
	remembered = time.Minute
	// maxBacklogBytes bounds the backlog, with entryBytes for each key beside its name.
	maxBacklogBytes = 256 << 20
	entryBytes      = 128

	// What a copy is expected to take, until it has been timed.
	keyCost       = 40 * time.Microsecond
	dumpByteCost  = 15 * time.Nanosecond
	chunkByteCost = 50 * time.Nanosecond
)

// lane is the way by which a key is copied.
type lane uint8

const (
	// inBatches is for keys that can be read in one short call.
	inBatches lane = iota
	inChunks
	lanes
)

// entry is a key that the follower may not have as it is.
type entry struct {
	since time.Time
	// busy says that it is being copied, and again that it has changed since that began.
	busy, again bool
	// first says that the scan found it, and it has yet to be copied once.
	first   bool
	lane    lane
	refusal error
}

// cost is what is remembered of a key that is not cheap to copy.
type cost struct {
	took               time.Duration
	changed, restUntil time.Time
}

// copied is the outcome of one attempt at a key.
type copied struct {
	key keyID
	// large says that the key was found to need chunks, and so was not copied.
	large bool
	took  time.Duration
	bytes int
	// groups is how long a stream's consumer groups take to bring up to date, or 0.
	groups  time.Duration
	chunked bool
	refusal error
}

// backlog is the keys to copy. It is safe for concurrent use.
type backlog struct {
	// wake has a hint for each lane's workers.
	wake [lanes]chan struct{}

	mu      sync.Mutex
	entries map[keyID]*entry
	bytes   int
	// An entry that is not busy is in its lane's queue, or resting.
	queues  [lanes][]keyID
	resting []keyID
	costs   map[keyID]*cost
	// streams are those that have consumer groups, which change with no notification.
	streams map[keyID]copied
	// watched says of each key that is being compared whether it has changed.
	watched map[keyID]bool
	firsts  int
	// draining leaves no key resting, and halted hands none out.
	draining, halted bool
}

func newBacklog() *backlog {
	b := &backlog{entries: map[keyID]*entry{}, costs: map[keyID]*cost{}, streams: map[keyID]copied{}, watched: map[keyID]bool{}}
	for i := range b.wake {
		b.wake[i] = make(chan struct{}, 1)
	}
	return b
}

// mark says that a key has changed. It fails where the backlog is full.
func (b *backlog) mark(key keyID) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if _, watching := b.watched[key]; watching {
		b.watched[key] = true
	}
	if c := b.costs[key]; c != nil {
		c.changed = now
	}
	if e := b.entries[key]; e != nil {
		e.again = e.busy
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
	if c := b.costs[key]; c != nil && now.Before(c.restUntil) && (!b.draining || e.refusal != nil) {
		b.resting = append(b.resting, key)
		return
	}
	b.queues[e.lane] = append(b.queues[e.lane], key)
	b.wakeLane(e.lane)
}

func (b *backlog) wakeLane(l lane) {
	select {
	case b.wake[l] <- struct{}{}:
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
			e.busy = true
		}
		if !e.first {
			e.first, b.firsts = true, b.firsts+1
		}
	}
	return claimed
}

// take returns up to most of a lane's keys, which the caller must copy and release.
func (b *backlog) take(l lane, most int) []keyID {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.halted {
		return nil
	}
	count := min(most, len(b.queues[l]))
	keys := b.queues[l][:count:count]
	if b.queues[l] = b.queues[l][count:]; len(b.queues[l]) > 0 {
		b.wakeLane(l)
	} else {
		b.queues[l] = nil
	}
	for _, key := range keys {
		b.entries[key].busy = true
	}
	return keys
}

// release takes the outcomes of attempts, and returns how many keys were copied
// for the first time, and how many once more.
func (b *backlog) release(outcomes ...copied) (first, later int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, o := range outcomes {
		e := b.entries[o.key]
		again := e.again
		e.busy, e.again, e.lane, e.refusal = false, false, inBatches, nil
		switch {
		case o.large:
			e.lane = inChunks
			if b.costs[o.key] == nil {
				b.costs[o.key] = &cost{took: o.took, changed: e.since}
			}
			b.queues[inChunks] = append(b.queues[inChunks], o.key)
			b.wakeLane(inChunks)
			continue
		case o.refusal != nil && again: // the change may be why
			b.restLocked(o.key, o.took, now.Add(restFactor*o.took))
		case o.refusal != nil:
			e.refusal, again = o.refusal, true
			b.restLocked(o.key, o.took, now.Add(retryRest))
		default:
			if o.bytes > restingBytes || o.chunked {
				b.restLocked(o.key, o.took, now.Add(restFactor*o.took))
			} else {
				delete(b.costs, o.key)
			}
			if delete(b.streams, o.key); o.groups > 0 {
				b.streams[o.key] = o
			}
		}
		if e.first && e.refusal == nil {
			e.first, b.firsts, first = false, b.firsts-1, first+1
		} else if o.refusal == nil {
			later++
		}
		if !again {
			delete(b.entries, o.key)
			b.bytes -= len(o.key.name) + entryBytes
			continue
		}
		if c := b.costs[o.key]; c != nil && e.refusal == nil {
			c.changed = now
		}
		if o.refusal == nil {
			e.since = now.Add(-o.took)
		}
		b.queueLocked(o.key, e, now)
	}
	return first, later
}

func (b *backlog) restLocked(key keyID, took time.Duration, until time.Time) {
	if b.costs[key] == nil {
		b.costs[key] = new(cost)
	}
	b.costs[key].took, b.costs[key].restUntil = took, until
}

// rouse queues the keys whose rest is over, and with early those that have stopped changing.
func (b *backlog) rouse(early bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, resting := time.Now(), b.resting
	b.resting = nil
	for _, key := range resting {
		if c := b.costs[key]; early && !c.changing(now) {
			c.restUntil = now
		}
		b.queueLocked(key, b.entries[key], now)
	}
	maps.DeleteFunc(b.costs, func(key keyID, c *cost) bool {
		return now.Sub(c.restUntil) > remembered && now.Sub(c.changed) > remembered && b.entries[key] == nil
	})
}

// changing reports whether a key may well change again before it has been copied.
func (c *cost) changing(now time.Time) bool { return now.Sub(c.changed) < time.Second+c.took }

// doomed reports whether a copy that is under way should give way to the next.
func (b *backlog) doomed(key keyID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.draining && b.entries[key].again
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
func (b *backlog) unwatch(keys, suspects []keyID) (unchanged []keyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range suspects {
		if !b.watched[key] {
			unchanged = append(unchanged, key)
		}
	}
	for _, key := range keys {
		delete(b.watched, key)
	}
	return unchanged
}
