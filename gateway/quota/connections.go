package quota

import (
	"time"

	"example.com/leasehold/gateway/periodic"
)

const (
	// spareConnections is the most connections that a gateway leases ahead of need, so
	// that a run of sign-ins does not wait for the ledger.
	spareConnections = 16
	// A gateway that dies holds its connections until they lapse. That is soon
	// where they are enough of the quota to keep its clients from reconnecting.
	// Otherwise it is late, which makes an idle tenant cheap.
	soonLapse = 6 * time.Second
	lateLapse = 90 * time.Second
	lastLapse = 5 * time.Minute
)

// connectionQuota counts a tenant's connections on this gateway. Shares.mu guards it.
type connectionQuota struct {
	quota, held, leased int64
	// joining holds, for each sign-in that waits for the ledger, where to answer.
	joining []chan<- bool
	// joined says that there has been a sign-in since the last claim.
	joined bool
	// listed says that the ledger may hold a lease of this gateway's.
	listed bool
	closed bool
}

// Join reports whether the tenant may have one more connection, which must then
// Leave. It may wait for one answer from the ledger.
func (s *Shares) Join() bool {
	s.mu.Lock()
	connections := &s.connections
	connections.joined = true
	if connections.closed || connections.held >= connections.quota {
		s.mu.Unlock()
		return false
	}
	if connections.held < connections.leased {
		connections.held++
		s.renewal.Within(renewEvery)
		s.mu.Unlock()
		return true
	}
	answer := make(chan bool, 1)
	connections.joining = append(connections.joining, answer)
	s.renewal.Within(0)
	s.mu.Unlock()
	return <-answer
}

// Leave ends a connection's use of the quota.
func (s *Shares) Leave() {
	const releaseWithin = 20 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections.held--
	s.renewal.Within(releaseWithin)
}

// admitLocked answers the first n sign-ins that wait.
func (s *connectionQuota) admitLocked(n int) {
	for _, answer := range s.joining[:n] {
		admitted := s.held < s.leased && !s.closed
		if admitted {
			s.held++
		}
		answer <- admitted
	}
	s.joining = s.joining[n:]
}

func (s *connectionQuota) lapse() time.Duration {
	switch held := s.held + int64(len(s.joining)); {
	case held > s.quota/10:
		return soonLapse
	case held > s.quota/100:
		return lateLapse
	}
	return lastLapse
}

// remindIn returns the time until the ledger must hear of the connections again.
func (s *connectionQuota) remindIn() time.Duration {
	if s.held == 0 {
		return periodic.Never
	}
	return s.lapse() / 3
}
