package quota

import (
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/ledger"
)

const (
	// firstRenewal is the wait for the first request after traffic has picked up, in which the tenant shows its
	// demand.
	firstRenewal = 50 * time.Millisecond
	renewEvery   = ledger.RateTTL / 4
	// Traffic below lightPart of an even share is light, and needs no share. Such a gateway only asks every
	// lightEvery how many gateways there are. All of them together add at most lightPart to a rate.
	lightPart  = 0.02
	lightEvery = 5 * time.Second
	// A gateway's count of the others can be out of date, so an even share is worked out for at least leastGateways.
	leastGateways = 20
)

// renew tells the ledger what this gateway needs, and applies its answer.
func (s *Shares) renew() time.Duration {
	request, buckets := s.nextRequest()
	share, answered := s.request(request)

	s.mu.Lock()
	defer s.mu.Unlock()
	now, connections := time.Now(), &s.connections
	if answered {
		s.gateways, connections.granted, connections.inLedger = share.Gateways, share.Connections, share.Connections > 0
	} else {
		connections.granted = max(connections.held, (connections.quota+int64(s.gateways)-1)/int64(s.gateways))
	}
	connections.granted = min(connections.granted, connections.quota)
	connections.admitLocked(int(request.Joining))

	for i, b := range buckets {
		if answered && b.quota == request.Rates[i].Quota {
			b.setRate(now, share.Rates[i], s.gateways)
		} else {
			b.setRate(now, max(b.rate, b.quota/float64(s.gateways)), s.gateways)
		}
		b.capped = b.rate < request.Rates[i].Demand
	}
	if s.sharingRates {
		return renewEvery
	}
	// Until it next asks for a share of the rates, a gateway has an even one.
	s.ops.capped, s.bytes.capped = false, false
	s.ops.setRate(now, s.ops.quota/float64(s.gateways), s.gateways)
	s.bytes.setRate(now, s.bytes.quota/float64(s.gateways), s.gateways)
	if request.Spare > 0 {
		return renewEvery
	}
	return connections.renewIn()
}

// nextRequest returns what to ask of the ledger, and the bucket of each rate in the request.
func (s *Shares) nextRequest() (request ledger.ShareRequest, buckets []*bucket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, connections := time.Now(), &s.connections
	request = ledger.ShareRequest{Quota: connections.quota, Held: connections.held, Joining: int64(len(connections.joining)), TTL: connections.ttl()}
	if connections.joined {
		request.Spare = spareConnections
	}
	// The answer may take spare connections away, so none can be given out meanwhile.
	connections.granted, connections.joined, connections.inLedger = 0, false, true

	period := max(now.Sub(s.requestedAt), time.Millisecond)
	add := func(name string, b *bucket) {
		b.fill(now)
		request.Rates = append(request.Rates, ledger.RateRequest{Name: name, Quota: b.quota, Demand: b.demand(period)})
		buckets = append(buckets, b)
	}
	s.ops.fill(now)
	s.bytes.fill(now)
	if s.needsShare || !s.ops.light(0, period, s.gateways) || !s.bytes.light(0, period, s.gateways) {
		add("ops", &s.ops)
		add("bytes", &s.bytes)
		for key, b := range s.keys {
			if b.used > 0 || b.ranShort {
				add(strconv.FormatUint(xxhash.Sum64String(key), 16), b)
			} else {
				b.setRate(now, b.quota/float64(s.gateways), s.gateways)
			}
		}
	}
	s.sharingRates, s.sawTraffic, s.needsShare, s.requestedAt, s.ops.used, s.bytes.used = len(buckets) > 0, false, false, now, 0, 0
	return request, buckets
}
