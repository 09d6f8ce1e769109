package nodetime

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
)

const (
	// The list of big keys from package memory is fetched every listEvery while it is in use, and is valid for
	// listTTL. It has no name longer than listedNameBytes.
	listEvery, listTTL = time.Second, 3 * time.Second
	listedNameBytes    = 1 << 10

	// Keys are hashed into growthBuckets, each of which counts the elements that writes
	// have added. That count halves every growthHalfLife, so it covers the time that a key
	// takes to be listed.
	growthBuckets  = 2048
	growthHalfLife = 2 * time.Second
	// manyElements is the number of elements that can make a command slow. A write that adds an unknown number
	// counts as unknownElements.
	manyElements, unknownElements = 2000, 16_000
)

// sizes says which keys may be big, without asking their node. Account.mu guards it.
type sizes struct {
	// big has the sorted hashes of the keys that the meter knew to be big at listedAt.
	big      []uint64
	listedAt time.Time
	// wanted is true if the list has been used since askedAt.
	wanted  bool
	askedAt time.Time
	// buckets is nil until a key has grown.
	buckets *[growthBuckets]bucket
}

type bucket struct {
	// total counts all added elements, and wraps around. recent is the fading count, as of the half-life numbered
	// period.
	total, recent, period uint32
}

func periodOf(now time.Time) uint32 { return uint32(now.UnixNano() / int64(growthHalfLife)) }

func (b *bucket) recentBy(now time.Time) uint32 {
	return b.recent >> max(int32(periodOf(now)-b.period), 0)
}

func (s *sizes) add(keyHash uint64, elements int, now time.Time) {
	if s.buckets == nil {
		s.buckets = new([growthBuckets]bucket)
	}
	b := &s.buckets[keyHash%growthBuckets]
	*b = bucket{b.total + uint32(elements), min(b.recentBy(now)+uint32(elements), 1<<20), periodOf(now)}
}

// listIsFresh reports whether the list is recent enough that a key which is not on it can be taken for small.
func (s *sizes) listIsFresh(now time.Time) bool {
	s.wanted = true
	return now.Sub(s.listedAt) < listTTL
}

// check returns how many of some keys may be big, and a count that rises as they grow.
func (s *sizes) check(keys [][]byte, now time.Time) (mayBeBig int, growth uint32) {
	s.wanted = s.wanted || len(keys) > 0
	for _, key := range keys {
		hash := ledger.KeyHash(key)
		_, big := slices.BinarySearch(s.big, hash)
		if s.buckets != nil {
			b := &s.buckets[hash%growthBuckets]
			big, growth = big || b.recentBy(now) >= manyElements, growth+b.total
		}
		if big || len(key) > listedNameBytes {
			mayBeBig++
		}
	}
	return mayBeBig, growth
}

// Added records that a write adds a number of elements to a key.
func (a *Account) Added(key []byte, elements int, now time.Time) {
	hash := ledger.KeyHash(key)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history.sizes.add(hash, elements, now)
}

// Renamed records that a key gets another key's value, which may be big.
func (a *Account) Renamed(from, to []byte, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &a.history.sizes
	if big, _ := s.check([][]byte{from}, now); big > 0 || !s.listIsFresh(now) {
		s.add(ledger.KeyHash(to), unknownElements, now)
	}
	a.refreshLocked(now)
}

// refreshLocked has the list of big keys fetched, if it is in use and getting old.
func (a *Account) refreshLocked(now time.Time) {
	if s := &a.history.sizes; s.wanted && now.Sub(s.askedAt) >= listEvery {
		s.wanted, s.askedAt = false, now
		a.listing.Within(0)
	}
}

func (a *Account) listBigKeys() time.Duration {
	asked := time.Now()
	if big, answered := a.Ledger.BigKeys(); answered {
		slices.Sort(big)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.history.sizes.big, a.history.sizes.listedAt = big, asked
	}
	return periodic.Never
}
