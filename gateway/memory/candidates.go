package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"example.com/leasehold/gateway/ledger"
)

// bigKeyCandidates are keys that may have become big. One is picked for every so many
// bytes written, so a key cannot get far, in one write or in many, unnoticed.
type bigKeyCandidates struct {
	names []string
	// next is the bytes until the next pick.
	next int64
}

// pick returns the candidates, if any, of keys that grow by about size.
func (s *bigKeyCandidates) pick(size int64, keys [][]byte, quota int64) []string {
	if s.next -= size; s.next > 0 || len(keys) == 0 {
		return nil
	}
	gap := bigBytes(quota)
	if s.next = 1 + rand.Int64N(gap); size < gap {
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

// heaviestFirst returns keys in the order in which to pick them, where there
// are so many that not all may be. weight is given an index.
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

// many reports whether they should be handed on before more are lost.
func (s *bigKeyCandidates) many() bool { return len(s.names) >= ledger.MaxCandidates/2 }

func (s *bigKeyCandidates) take() []string {
	names := s.names
	s.names = nil
	return names
}
