package script

import (
	"maps"
	"slices"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/usage"

	"example.com/leasehold/gateway/periodic"
)

const (
	// banFor is how long a script that stalled a node is refused.
	banFor = time.Minute
	// While maxBans scripts are banned, all of the tenant's scripts are refused, because a script that is built from
	// its input has a new hash each time.
	maxBans = 3
	// A script is banned once it has been stopped maxStops times within banFor. After
	// maxTenantStops in that time, every script of the tenant's that is stopped is banned.
	maxStops       = 3
	maxTenantStops = 5
	// retryAfter spaces out attempts on a ledger that is away.
	retryAfter = 250 * time.Millisecond
)

// stop is a run that was stopped at a limit.
type stop struct {
	sha string
	at  time.Time
}

// Stopped says that a run was stopped at a limit, and bans a script that is stopped
// again and again. It does not block.
func (s *Store) Stopped(sha string) {
	if s.keepsStopping(sha) {
		s.Ban(sha)
	}
}

func (s *Store) keepsStopping(sha string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	earlier := slices.DeleteFunc(s.stops, func(old stop) bool { return now.Sub(old.at) > banFor })
	s.stops = append(earlier[max(len(earlier)-maxTenantStops, 0):], stop{sha, now})
	own := 0
	for _, recent := range s.stops {
		if recent.sha == sha {
			own++
		}
	}
	return own >= maxStops || len(s.stops) > maxTenantStops
}

// Ban refuses a script on this gateway now, and on the others soon. It does not block.
func (s *Store) Ban(sha string) { s.banUntil(sha, time.Now().Add(banFor)) }

// Unban lifts a script's ban on this gateway now, and on the others soon. It does not block.
func (s *Store) Unban(sha string) { s.banUntil(sha, time.Now()) }

func (s *Store) banUntil(sha string, until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.banLocked(sha, until)
	s.unshared[sha] = until
	s.sharing.Within(0)
}

func (s *Store) banLocked(sha string, until time.Time) {
	maps.DeleteFunc(s.bans, func(_ string, until time.Time) bool { return time.Now().After(until) })
	s.bans[sha] = until
}

// shareBans exchanges bans with the ledger, and tries again where it must: the
// node that a script has stalled may be the ledger's own.
func (s *Store) shareBans() time.Duration {
	s.mu.RLock()
	unshared, unread := maps.Clone(s.unshared), s.unread
	s.mu.RUnlock()
	if unread {
		s.ReadBans()
	}
	for sha, until := range unshared {
		// The signal has other gateways read the bans again.
		if s.ledger.Ban(sha, max(time.Until(until), time.Millisecond)) != nil || s.changed.Raise() != nil {
			return retryAfter
		}
		s.mu.Lock()
		if s.unshared[sha].Equal(until) {
			delete(s.unshared, sha)
		}
		s.mu.Unlock()
	}
	return periodic.Never
}

// KnowsBans reports whether ReadBans has been called since other gateways last changed anything.
func (s *Store) KnowsBans() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bansGeneration == s.generation
}

// ExpireBans makes KnowsBans false, for when a signal from another gateway may have been missed. It does not block.
func (s *Store) ExpireBans() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bansGeneration = -1
}

// ReadBans asks the ledger for the bans of other gateways. It leaves any second attempt
// to the background, so that scripts do not each wait for a ledger that is away.
func (s *Store) ReadBans() {
	generation, asked := s.watch(), time.Now()
	bans, answered := s.ledger.Bans()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bansGeneration, s.unread = generation, !answered
	if s.unread {
		s.sharing.Within(retryAfter)
	}
	// The ledger's list replaces this gateway's, except for bans that began after the ledger was asked.
	if answered {
		maps.DeleteFunc(s.bans, func(_ string, until time.Time) bool { return until.Add(-banFor).Before(asked) })
	}
	for sha, left := range bans {
		s.banLocked(sha, time.Now().Add(left))
	}
	maps.Copy(s.bans, s.unshared)
}

// Refusal returns the error for a script that is known to be banned, or nil. It does not block.
func (s *Store) Refusal(sha string) *refusal.Error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	count, soonest := 0, banFor
	for banned, until := range s.bans {
		left := time.Until(until)
		if left > 0 && banned == sha {
			return refusal.By(usage.RunawayScript, refusal.NoPerm, "this script stalled a node that others share, or kept passing its limits, and is refused for %d s more; make it do less in one run", left/time.Second+1)
		}
		if left > 0 {
			count, soonest = count+1, min(soonest, left)
		}
	}
	if count >= maxBans {
		return refusal.By(usage.RunawayScript, refusal.NoPerm, "%d scripts have stalled nodes that others share, or kept passing their limits, so all are refused for at least %d s more; make them do less in one run", count, soonest/time.Second+1)
	}
	return nil
}
