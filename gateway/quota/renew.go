package quota

import (
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/ledger"
)

const (
	// firstRenewal gives a tenant that wakes the time to show its demand.
	firstRenewal = 50 * time.Millisecond
	renewEvery   = ledger.RateLapse / 4
	// Traffic of under lightPart of an even share is light. A gateway that has no more only
	// asks every lightEvery how many gateways there are. All of them together add at most that part to a rate.
	lightPart  = 0.02
	lightEvery = 5 * time.Second
	// A gateway's count of the others can be out of date, so an even share is worked out for at least leastGateways.
	leastGateways = 20
)

// renew tells the ledger what this gateway needs, and applies its answer.
func (s *Shares) renew() time.Duration {
	claim, buckets := s.claim()
	lease, answered := s.lease(claim)

	s.mu.Lock()
	defer s.mu.Unlock()
	now, connections := time.Now(), &s.connections
	if answered {
		s.gateways, connections.leased, connections.listed = lease.Gateways, lease.Connections, lease.Connections > 0
	} else {
		connections.leased = max(connections.held, (connections.quota+int64(s.gateways)-1)/int64(s.gateways))
	}
	connections.leased = min(connections.leased, connections.quota)
	connections.admitLocked(int(claim.Joining))

	for i, b := range buckets {
		if answered && b.quota == claim.Rates[i].Quota {
			b.setRate(now, lease.Rates[i], s.gateways)
		} else {
			b.setRate(now, max(b.rate, b.quota/float64(s.gateways)), s.gateways)
		}
		b.capped = b.rate < claim.Rates[i].Demand
	}
	if s.busy {
		return renewEvery
	}
	// Until its next lease, a gateway has an even share.
	s.ops.capped, s.bytes.capped = false, false
	s.ops.setRate(now, s.ops.quota/float64(s.gateways), s.gateways)
	s.bytes.setRate(now, s.bytes.quota/float64(s.gateways), s.gateways)
	if claim.Spare > 0 {
		return renewEvery
	}
	return connections.remindIn()
}

// claim returns what to ask for, and the bucket of each rate in it.
func (s *Shares) claim() (claim ledger.Claim, buckets []*bucket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, connections := time.Now(), &s.connections
	claim = ledger.Claim{Quota: connections.quota, Held: connections.held, Joining: int64(len(connections.joining)), Lapse: connections.lapse()}
	if connections.joined {
		claim.Spare = spareConnections
	}
	// The answer may take spare connections away, so none can be given out meanwhile.
	connections.leased, connections.joined, connections.listed = 0, false, true

	period := max(now.Sub(s.claimed), time.Millisecond)
	add := func(name string, b *bucket) {
		b.fill(now)
		claim.Rates = append(claim.Rates, ledger.RateClaim{Name: name, Quota: b.quota, Demand: b.demand(period)})
		buckets = append(buckets, b)
	}
	s.ops.fill(now)
	s.bytes.fill(now)
	if s.urgent || !s.ops.light(0, period, s.gateways) || !s.bytes.light(0, period, s.gateways) {
		add("ops", &s.ops)
		add("bytes", &s.bytes)
		for key, b := range s.keys {
			if b.used > 0 || b.short {
				add(strconv.FormatUint(xxhash.Sum64String(key), 16), b)
			} else {
				b.setRate(now, b.quota/float64(s.gateways), s.gateways)
			}
		}
	}
	s.busy, s.stirred, s.urgent, s.claimed, s.ops.used, s.bytes.used = len(buckets) > 0, false, false, now, 0, 0
	return claim, buckets
}
