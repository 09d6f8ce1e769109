package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"example.com/leasehold/gateway/ledger"
)

// suspects are keys that may have become big. One is picked for every so many
// bytes written, so a key cannot get far, in one write or in many, unnoticed.
type suspects struct {
	names []string
	// next is the bytes until the next pick.
	next int64
}

// pick returns those to suspect, if any, of keys that grow by about size.
func (s *suspects) pick(size int64, keys [][]byte, quota int64) []string {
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
		if len(key) <= maxNameBytes && len(names) < ledger.MaxSuspects {
			names = append(names, string(key))
		}
	}
	return names
}

func (s *suspects) add(names []string) {
	for _, name := range names {
		if again := len(s.names) > 0 && s.names[len(s.names)-1] == name; !again && len(s.names) < ledger.MaxSuspects {
			s.names = append(s.names, name)
		}
	}
}

// heaviestFirst returns keys in the order in which to suspect them, where there
// are so many that not all may be. weight is given an index.
func heaviestFirst(keys [][]byte, weight func(i int) int64) [][]byte {
	if len(keys) <= ledger.MaxSuspects/4 {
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
func (s *suspects) many() bool { return len(s.names) >= ledger.MaxSuspects/2 }

func (s *suspects) take() []string {
	names := s.names
	s.names = nil
	return names
}
