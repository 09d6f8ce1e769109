package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"example.com/leasehold/gateway/ledger"
)

// bigKeyCandidates are keys that may have become big, for the next measurement to measure one by one. A key is
// picked for every so many bytes written, so a key is unlikely to become big unnoticed, whether in one write or in
// many.
type bigKeyCandidates struct {
	names []string
	// next is the number of bytes to be written before the next pick.
	next int64
}

// pick counts a write of about size bytes, and returns the keys that it picks, if any. It picks all keys of a
// write that is big by itself, and otherwise one.
func (s *bigKeyCandidates) pick(size int64, keys [][]byte, quota int64) []string {
	s.next -= size
	if s.next > 0 || len(keys) == 0 {
		return nil
	}
	big := bigBytes(quota)
	s.next = 1 + rand.Int64N(big)
	if size < big {
		keys = keys[rand.IntN(len(keys)):][:1]
	}
	return namesOf(keys)
}

func namesOf(keys [][]byte) (names []string) {
	for _, key := range keys {
		if len(key) <= maxNameBytes && len(names) < ledger.MaxCandidates {
			names = append(names, string(key))
		}
	}
	return names
}

func (s *bigKeyCandidates) add(names []string) {
	for _, name := range names {
		if again := len(s.names) > 0 && s.names[len(s.names)-1] == name; !again && len(s.names) < ledger.MaxCandidates {
			s.names = append(s.names, name)
		}
	}
}

// heaviestFirst sorts a write's keys by the bytes written to each, if there are so many that not all may become
// candidates. weight returns the bytes for keys[i].
func heaviestFirst(keys [][]byte, weight func(i int) int64) [][]byte {
	if len(keys) <= ledger.MaxCandidates/4 {
		return keys
	}
	weights := make(map[string]int64, len(keys))
	var distinct [][]byte
	for i, key := range keys {
		if _, seen := weights[string(key)]; !seen {
			distinct = append(distinct, key)
		}
		weights[string(key)] += weight(i)
	}
	slices.SortStableFunc(distinct, func(a, b []byte) int { return cmp.Compare(weights[string(b)], weights[string(a)]) })
	return distinct
}

// many reports whether the candidates should go to the ledger now, before the list is full.
func (s *bigKeyCandidates) many() bool { return len(s.names) >= ledger.MaxCandidates/2 }

func (s *bigKeyCandidates) take() []string {
	names := s.names
	s.names = nil
	return names
}
