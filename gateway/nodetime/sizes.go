package nodetime

import (
	"math/bits"
	"slices"
	"time"

	"example.com/leasehold/gateway/chore"
	"example.com/leasehold/gateway/ledger"
)

const (
	// The meter's list of big keys is asked for every listEvery while it is in use, and
	// is good for listLife.
	listEvery, listLife = time.Second, 3 * time.Second
	// growthLife is about the longest that a key which has grown takes to be on that list.
	growthLife = 5 * time.Second
)

// keyGroups has a bit for each of the 64 groups into which keys are hashed.
type keyGroups uint64

func groupsOf(keys [][]byte) (groups keyGroups) {
	for _, key := range keys {
		groups |= 1 << (ledger.KeyHash(key) % 64)
	}
	return groups
}

// sizes says which keys may be big, without asking their node. Account.mu guards it.
type sizes struct {
	// big has the sorted hashes of the keys that the meter knew to be big at listedAt.
	big      []uint64
	listedAt time.Time
	// wanted says that the list has been used since askedAt.
	wanted  bool
	askedAt time.Time
	// grown has the last time, in Unix nanoseconds, that one write may have added much to a key of each group.
	grown [64]int64
}

func (s *sizes) grew(groups keyGroups, now time.Time) {
	for ; groups != 0; groups &= groups - 1 {
		s.grown[bits.TrailingZeros64(uint64(groups))] = now.UnixNano()
	}
}

func (s *sizes) grewSince(groups keyGroups, since time.Time) bool {
	for ; groups != 0; groups &= groups - 1 {
		if s.grown[bits.TrailingZeros64(uint64(groups))] >= since.UnixNano() {
			return true
		}
	}
	return false
}

// listed reports whether a key that is not on the list can be taken for small.
func (s *sizes) listed(now time.Time) bool {
	s.wanted = true
	return now.Sub(s.listedAt) < listLife
}

func (s *sizes) mayBeBig(it *item, now time.Time) bool {
	s.wanted = s.wanted || len(it.Keys) > 0
	return s.grewSince(it.groups, now.Add(-growthLife)) || len(s.big) > 0 && slices.ContainsFunc(it.Keys, func(key []byte) bool {
		_, found := slices.BinarySearch(s.big, ledger.KeyHash(key))
		return found
	})
}

// refreshLocked has the list asked for, if it is in use and getting old.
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
	return chore.Never
}
