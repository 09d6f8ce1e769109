package memory

import (
	"math/rand/v2"

	"example.com/leasehold/gateway/ledger"
)

// suspects are keys that may have become big. One is picked for every so many
// bytes written, so a key cannot get far, in one write or in many, unnoticed.
type suspects struct {
	names []string
	// next is the bytes until the next pick.
	next int64
}

func (s *suspects) observe(size int64, keys [][]byte, quota int64) {
	if s.next -= size; s.next > 0 || len(keys) == 0 {
		return
	}
	gap := bigBytes(quota)
	if s.next = 1 + rand.Int64N(gap); size < gap {
		keys = keys[rand.IntN(len(keys)):][:1]
	}
	for _, key := range keys {
		s.add(key)
	}
}

func (s *suspects) add(key []byte) {
	again := len(s.names) > 0 && s.names[len(s.names)-1] == string(key)
	if !again && len(key) <= maxNameBytes && len(s.names) < ledger.MaxSuspects {
		s.names = append(s.names, string(key))
	}
}

// many reports whether they should be handed on before more are lost.
func (s *suspects) many() bool { return len(s.names) >= ledger.MaxSuspects/2 }

func (s *suspects) take() []string {
	names := s.names
	s.names = nil
	return names
}
