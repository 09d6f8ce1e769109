package quota

import (
	"time"

	"example.com/leasehold/gateway/periodic"
)

const (
	// spareConnections is the most connections that a gateway is granted ahead of need, so that a run of sign-ins
	// does not wait for the ledger.
	spareConnections = 16
	// The connections of a gateway that dies count until their entry in the ledger expires. That is soon if they
	// are enough of the quota to keep its clients from reconnecting. Otherwise it is late, so that an idle tenant
	// seldom needs the ledger.
	shortTTL  = 6 * time.Second
	mediumTTL = 90 * time.Second
	longTTL   = 5 * time.Minute
)

// connectionQuota counts a tenant's connections on this gateway. Shares.mu guards it.
type connectionQuota struct {
	// held is the number of open connections, and granted the number that the ledger allows this gateway.
	quota, held, granted int64
	// joining has a channel for the answer to each sign-in that waits for the ledger.
	joining []chan<- bool
	// joined is true if there has been a sign-in since the last request to the ledger.
	joined bool
	// inLedger is true if the ledger may have an entry for this gateway.
	inLedger bool
	closed   bool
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
	if connections.held < connections.granted {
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
		admitted := s.held < s.granted && !s.closed
		if admitted {
			s.held++
		}
		answer <- admitted
	}
	s.joining = s.joining[n:]
}

func (s *connectionQuota) ttl() time.Duration {
	switch held := s.held + int64(len(s.joining)); {
	case held > s.quota/10:
		return shortTTL
	case held > s.quota/100:
		return mediumTTL
	}
	return longTTL
}

// renewIn returns the time until the gateway's entry in the ledger must be renewed.
func (s *connectionQuota) renewIn() time.Duration {
	if s.held == 0 {
		return periodic.Never
	}
	return s.ttl() / 3
}
