package quota

import (
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// RequestShare asks the ledger for this gateway's share. It returns false if the ledger is away.
type RequestShare func(ledger.ShareRequest) (share ledger.Share, answered bool)

// Shares is one gateway's part of one tenant's quotas. It is safe for concurrent use.
type Shares struct {
	request RequestShare
	renewal *periodic.Job
	// limitsKeys spares commands the lock while keys is empty.
	limitsKeys atomic.Bool
	// overdrawn is true if the last charge left a debt of bytes.
	overdrawn atomic.Bool

	mu          sync.Mutex
	ops, bytes  bucket
	peak        bucket // It spreads out bursts of ops. See peakRate.
	keys        map[string]*bucket
	connections connectionQuota
	// gateways is the number of gateways that held a share when the ledger last answered.
	gateways int
	// sharingRates is true while traffic is more than light, so that this gateway asks for shares of the rates.
	sharingRates bool
	// requestedAt is the start of the period over which demand is counted. Since then, sawTraffic is true if there
	// has been any traffic, and needsShare if some of it needs a share however little there was.
	requestedAt            time.Time
	sawTraffic, needsShare bool
}

// New returns shares that ask nothing of the ledger until they are used.
func New(quota snapshot.Quota, request RequestShare) *Shares {
	s := &Shares{request: request, gateways: 1}
	s.renewal = periodic.New(s.renew)
	s.SetQuota(quota)
	return s
}

// SetQuota applies a quota. A lower one closes no connection.
func (s *Shares) SetQuota(quota snapshot.Quota) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ops.setQuota(float64(quota.OpsPerSecond), s.gateways)
	s.bytes.setQuota(float64(quota.BytesPerSecond), s.gateways)
	if s.peak.quota != s.ops.quota {
		s.peak = newPeak(s.ops.quota)
	}
	if s.connections.quota != quota.Connections {
		s.connections.quota, s.connections.granted = quota.Connections, 0
	}
}

// Cost is what a command, or its reply, takes of the rates.
type Cost struct{ Ops, Bytes int }

// Take pays for a command, and returns how long it must wait before it runs. If that is longer than patience, Take
// pays nothing. short is the quota that the command waits for.
func (s *Shares) Take(now time.Time, cost Cost, patience time.Duration) (wait time.Duration, short usage.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The peak only delays: what the quota covers is never refused.
	wait, short = max(s.ops.wait(now), min(s.peak.wait(now), patience/4)), usage.OpsQuota
	if forBytes := s.bytes.wait(now); forBytes > wait {
		wait, short = forBytes, usage.BytesQuota
	}
	if wait <= patience {
		s.takeLocked(cost)
	}
	return wait, short
}

// Exhausted reports whether the wait that Take has just returned is due to the quota that it named. It is not if a
// burst is only being spread out, or if this gateway has yet to be given its share.
func (s *Shares) Exhausted(short usage.Reason) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.ops
	if short == usage.BytesQuota {
		b = &s.bytes
	}
	return b.empty && (b.rate >= b.quota || b.capped)
}

// TakeSaved pays for a cost, and reports true, only if savings cover all of it.
func (s *Shares) TakeSaved(now time.Time, cost Cost) (paid bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	paid = s.ops.covers(now, cost.Ops) && s.peak.covers(now, cost.Ops) && s.bytes.covers(now, cost.Bytes)
	if paid {
		s.takeLocked(cost)
	}
	return paid
}

func (s *Shares) takeLocked(cost Cost) {
	if !s.sharingRates {
		s.noteLightUseLocked(cost)
	}
	s.ops.take(float64(cost.Ops))
	s.peak.take(float64(cost.Ops))
	s.bytes.take(float64(cost.Bytes))
	if debt := s.bytes.tokens < 0; debt != s.overdrawn.Load() {
		s.overdrawn.Store(debt)
	}
}

// Overdrawn reports whether commands that are paid for should Take again, since replies have used up the bytes.
func (s *Shares) Overdrawn() bool { return s.overdrawn.Load() }

// Charge takes a cost that could not be known or refused beforehand. Later
// commands wait for any debt. A negative cost is given back.
func (s *Shares) Charge(cost Cost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeLocked(cost)
}

// Spend is Charge for operations alone.
func (s *Shares) Spend(ops int) { s.Charge(Cost{Ops: ops}) }

// Owe takes the operations that a slow command turned out to cost. They are paid off from
// savings and from at least half of the rate, so Take goes on admitting other commands.
func (s *Shares) Owe(ops int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.needsShare = true
	s.startSharingLocked(now)
	s.ops.fill(now)
	s.ops.owed, s.ops.used = s.ops.owed+float64(ops), s.ops.used+float64(ops)
	s.ops.repay(0)
}

// Owing returns the least time until what Owe took is paid off, up to an hour.
func (s *Shares) Owing(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ops.fill(now)
	if s.ops.owed == 0 {
		return 0
	}
	return s.ops.timeFor(s.ops.owed)
}

// noteLightUseLocked starts asking for shares of the rates if a cost makes the traffic more than light.
func (s *Shares) noteLightUseLocked(cost Cost) {
	switch {
	case !s.ops.light(float64(cost.Ops), lightEvery, s.gateways) || !s.bytes.light(float64(cost.Bytes), lightEvery, s.gateways):
		s.startSharingLocked(time.Now())
	case !s.sawTraffic:
		s.sawTraffic = true
		s.renewal.Within(lightEvery)
	}
}

// startSharingLocked starts asking for shares of the rates.
func (s *Shares) startSharingLocked(now time.Time) {
	if !s.sharingRates {
		s.sharingRates, s.requestedAt, s.ops.used, s.bytes.used = true, now, 0, 0
		s.ops.fill(now)
		s.peak.fill(now)
		s.bytes.fill(now)
		s.renewal.Within(firstRenewal)
	}
}

// Gateways returns the number of gateways that were last known to serve the tenant.
func (s *Shares) Gateways() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gateways
}

// Close gives back this gateway's shares.
func (s *Shares) Close() {
	s.renewal.Close()
	s.mu.Lock()
	held := s.sharingRates || s.connections.inLedger
	s.connections.closed = true
	s.connections.admitLocked(len(s.connections.joining))
	s.mu.Unlock()
	if held {
		s.request(ledger.ShareRequest{})
	}
}
