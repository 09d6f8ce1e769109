package script

import (
	"maps"
	"time"

	"example.com/leasehold/gateway/chore"
	"example.com/leasehold/gateway/resp"
)

const (
	// banFor is how long a script that stalled a node is refused.
	banFor = time.Minute
	// maxBans at once have all of the tenant's scripts refused, since a script
	// that is built from its input has a new hash each time.
	maxBans = 3
)

// Ban refuses a script on this gateway now, and on the others soon. It does not block.
func (s *Store) Ban(sha string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.banLocked(sha, time.Now().Add(banFor))
	s.unshared = append(s.unshared, sha)
	s.sharing.Within(0)
}

func (s *Store) banLocked(sha string, until time.Time) {
	maps.DeleteFunc(s.bans, func(_ string, until time.Time) bool { return time.Now().After(until) })
	s.bans[sha] = until
}

// shareBans has other gateways drop their scripts, and so read the bans again.
func (s *Store) shareBans() time.Duration {
	s.mu.Lock()
	shas := s.unshared
	s.unshared = nil
	s.mu.Unlock()
	for _, sha := range shas {
		s.ledger.Ban(sha, banFor)
	}
	s.changed.Raise()
	return chore.Never
}

func (s *Store) readBans(era int) {
	bans := s.ledger.Bans()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bansEra = era
	for sha, left := range bans {
		s.banLocked(sha, time.Now().Add(left))
	}
}

// Refusal returns the error for a script that is banned, or nil.
func (s *Store) Refusal(sha string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	count, soonest := 0, banFor
	for banned, until := range s.bans {
		left := time.Until(until)
		if left > 0 && banned == sha {
			return resp.Errorf("NOPERM this script stalled a node that others share, and is refused for %d s more; make it end sooner", left/time.Second+1)
		}
		if left > 0 {
			count, soonest = count+1, min(soonest, left)
		}
	}
	if count >= maxBans {
		return resp.Errorf("NOPERM %d scripts have stalled nodes that others share, so all are refused for at least %d s more; make them end sooner", count, soonest/time.Second+1)
	}
	return nil
}
