package hitrate

import (
	"cmp"
	"slices"

	"example.com/leasehold/internal/usage"
)

// maxKeys bounds the sample, and with it the model's memory.
const (
	// maxKeys bounds the sample, and with it the memory.
	maxKeys = 4096
	sizes   = usage.CurvePoints
	// fullTTL is a key's whole time to live, in the steps that entry.left counts.
	fullTTL = 255
)

// entryIndex is an index into caches.entries. Entry 0 holds no key, and joins the two ends of the list.
type entryIndex uint16

// entry is a sampled key.
type entry struct {
	hash Hash
	size uint32
	// ttl is the key's time to live when it is stored, in milliseconds, or 0 if it does not expire.
	ttl uint32
	// aged is the low bits of the time at which left was last brought up to date.
	aged         uint32
	newer, older entryIndex
	// left has, for each cache, the steps until the key expires there, or 0 if it is absent. They differ
	// because a cache that has lost a key stores it again, with a new expiry, when it is next read.
	left [sizes]uint8
}

// caches simulates an LRU cache of each size over the sampled keys. All share one list in order of use.
type caches struct {
	entries []entry
	// byHash has the entries that are in use, and spare the others.
	byHash, spare []entryIndex
	// capacity and used are in bytes of sampled keys.
	capacity, used [sizes]int64
	// oldest is the entry that each cache evicts next. That cache holds none of the older entries.
	oldest [sizes]entryIndex
	// filled is true for each cache that has had to evict.
	filled [sizes]bool
}

func newCaches() caches { return caches{entries: make([]entry, 1)} }

func (c *caches) search(hash Hash) (int, bool) {
	return slices.BinarySearchFunc(c.byHash, hash, func(p entryIndex, hash Hash) int { return cmp.Compare(c.entries[p].hash, hash) })
}

// find returns a key's entry, or 0.
func (c *caches) find(hash Hash) entryIndex {
	if at, found := c.search(hash); found {
		return c.byHash[at]
	}
	return 0
}

func (c *caches) full() bool { return len(c.byHash) == maxKeys-1 }

// add returns a new entry, which is in no cache. There must be room for it.
func (c *caches) add(hash Hash, now int64) (p entryIndex) {
	if last := len(c.spare) - 1; last >= 0 {
		p, c.spare = c.spare[last], c.spare[:last]
	} else {
		if len(c.entries) == cap(c.entries) { // Append would grow past maxKeys.
			c.entries = append(make([]entry, 0, 2*len(c.entries)), c.entries...)
		}
		p, c.entries = entryIndex(len(c.entries)), append(c.entries, entry{})
	}
	at, _ := c.search(hash)
	c.entries[p], c.byHash = entry{hash: hash, aged: uint32(now)}, slices.Insert(c.byHash, at, p)
	c.link(p)
	return p
}

func (c *caches) remove(p entryIndex) {
	for size := range sizes {
		c.drop(p, size)
	}
	c.unlink(p)
	at, _ := c.search(c.entries[p].hash)
	c.byHash, c.spare = slices.Delete(c.byHash, at, at+1), append(c.spare, p)
}

// removeIf visits every entry, and removes those for which gone returns true.
func (c *caches) removeIf(gone func(entryIndex) bool) {
	for i := len(c.byHash) - 1; i >= 0; i-- {
		if p := c.byHash[i]; gone(p) {
			c.remove(p)
		}
	}
}

// link makes an entry the newest.
func (c *caches) link(p entryIndex) {
	newest := c.entries[0].older
	c.entries[p].older, c.entries[p].newer = newest, 0
	c.entries[newest].newer, c.entries[0].older = p, p
	for size, oldest := range c.oldest {
		if oldest == 0 {
			c.oldest[size] = p
		}
	}
}

func (c *caches) unlink(p entryIndex) {
	e := &c.entries[p]
	c.entries[e.older].newer, c.entries[e.newer].older = e.newer, e.older
	for size, oldest := range c.oldest {
		if oldest == p {
			c.oldest[size] = e.newer
		}
	}
}

func (c *caches) touch(p entryIndex) {
	c.unlink(p)
	c.link(p)
}

func (c *caches) holds(p entryIndex, size int) bool { return c.entries[p].left[size] > 0 }

func (c *caches) anyHolds(p entryIndex) bool { return c.entries[p].left != [sizes]uint8{} }

// store puts a key in one cache, with its whole time to live. The key must be the newest.
func (c *caches) store(p entryIndex, size int) {
	if !c.holds(p, size) {
		c.used[size] += int64(c.entries[p].size)
	}
	c.entries[p].left[size] = fullTTL
}

func (c *caches) drop(p entryIndex, size int) {
	if c.holds(p, size) {
		c.used[size] -= int64(c.entries[p].size)
		c.entries[p].left[size] = 0
	}
}

func (c *caches) resize(p entryIndex, bytes uint32) {
	e := &c.entries[p]
	for size := range sizes {
		if c.holds(p, size) {
			c.used[size] += int64(bytes) - int64(e.size)
		}
	}
	e.size = bytes
}

// setTTL changes a key's time to live. The key still expires when it would have in each cache, if the new time to
// live is long enough for that.
func (c *caches) setTTL(p entryIndex, ttl uint32) {
	e := &c.entries[p]
	for size, left := range e.left {
		if left > 0 && ttl > 0 && e.ttl > 0 {
			e.left[size] = uint8(min(max((uint64(left)*uint64(e.ttl)+uint64(ttl/2))/uint64(ttl), 1), fullTTL))
		}
	}
	e.ttl = ttl
}

// age lets a key expire in the caches where its time is up.
func (c *caches) age(p entryIndex, now int64) {
	e := &c.entries[p]
	before := now - int64(uint32(now)-e.aged)
	e.aged = uint32(now)
	if e.ttl == 0 {
		return
	}
	// Steps are counted on the clock, and not from the last use, so that many short waits add up.
	steps := now*fullTTL/int64(e.ttl) - before*fullTTL/int64(e.ttl)
	for size := 0; size < sizes && steps > 0; size++ {
		if int64(e.left[size]) <= steps {
			c.drop(p, size)
		} else {
			e.left[size] -= uint8(steps)
		}
	}
}

// evict brings every cache down to its capacity, and forgets the keys that none then holds.
func (c *caches) evict() {
	for size := range sizes {
		for c.used[size] > c.capacity[size] {
			p := c.oldest[size]
			c.drop(p, size)
			c.oldest[size], c.filled[size] = c.entries[p].newer, true
			if !c.anyHolds(p) {
				c.remove(p)
			}
		}
	}
}
