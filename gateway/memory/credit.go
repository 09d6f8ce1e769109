package memory

import (
	"encoding/json"
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/internal/snapshot"
)

// askLedger sends a request for credit, and applies the answer.
func (q *Quota) askLedger(request ledger.CreditRequest, now time.Time) (credit ledger.Credit, answered bool) {
	h := &q.history
	// The next measurement starts from the ledger's notes, which lack the big keys that this gateway found while
	// the ledger was away.
	if h.measuredLocally {
		names := slices.Concat(request.Candidates, q.meter.notes.names())
		request.Candidates = names[:min(len(names), ledger.MaxCandidates)]
	}
	credit, answered = q.Ledger.RequestCredit(q.Gateway, request)
	if !answered {
		return credit, false
	}
	h.ledgerAnswered, h.measuredLocally = now, false
	if len(request.Candidates) > 0 && credit.Election == nil {
		h.lastWrite = now
	}
	q.receiveCredit(credit, now, request.TTL)
	return credit, true
}

// keepCandidates keeps candidates for the next request, because the ledger may not have received them.
func (q *Quota) keepCandidates(candidates []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.candidates.add(candidates)
}

// prepareRequest returns what to ask of the ledger, and the first write that waits for room. It starts a new
// period of spending.
func (q *Quota) prepareRequest(now time.Time) (r ledger.CreditRequest, first waitingWrite) {
	config, h := q.Config(), &q.history
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gateways = h.gateways
	if now.After(q.creditExpires) {
		q.credit = min(q.credit, 0)
	}
	if q.noteShrinkLocked(now) {
		q.written = true
		// Only deletes can make room for this tenant, so it is measured at once after one.
		if q.latest.CannotEvict && q.latest.Room < config.Quota.MemoryBytes/10 {
			q.invalidatedAt = now
		}
	}
	if q.inFlight.Load() > 0 {
		h.inFlightUntil = now.Add(activeRound / 2)
	}
	if q.written {
		h.lastWrite, h.idleWait = now, activeRound
	}

	r.MaxAge = q.maxAgeLocked(config, now)
	if !h.published { // maxAgeLocked has asked for the measurement that goes on evicting.
		h.moreToEvict = false
	}
	var waitingBytes int64
	for _, w := range q.waiters {
		if q.needsCreditLocked(config, w) {
			waitingBytes += w.Cost
		}
	}
	first = q.firstWaitingLocked(now)
	r.TTL = q.setCreditTargetLocked(config, now, waitingBytes, first.bytes)
	// Just after this gateway has measured, only a waiting write is a reason to measure again.
	r.Eager = waitingBytes > 0 || q.spent > 0 && !h.published
	r.Debt, q.credit = max(0, -q.credit), max(0, q.credit)
	r.Held, r.Asked, r.Least = q.credit+q.inFlight.Load(), q.creditTarget-q.credit, first.bytes-q.credit
	r.Candidates = q.candidates.take()
	q.credit += min(r.Asked, 0) // What is given back can no longer be spent.
	q.spent, q.roundRequested, q.written, h.lastRound = 0, true, false, now
	return r, first
}

// maxAgeLocked returns the age from which the ledger's measurement must be replaced.
func (q *Quota) maxAgeLocked(config *snapshot.Tenant, now time.Time) time.Duration {
	h := &q.history
	maxAge := max(h.idleWait/2, activeMaxAge)
	// mustFollow asks for a measurement that began after an event.
	mustFollow := func(event time.Time) {
		if q.latestBegan.Before(event) {
			maxAge = min(maxAge, now.Sub(event)-time.Millisecond) // The ledger rounds ages up.
		}
	}
	if q.written {
		maxAge = q.backedOff(activeMaxAge)
	} else if applied := h.lastWrite.Add(activeRound / 2); now.After(applied) {
		mustFollow(applied) // By then the last write has reached its node.
	}
	if now.After(q.recheckAt) {
		mustFollow(q.recheckAt)
	}
	mustFollow(q.invalidatedAt)
	if h.moreToEvict && !h.published {
		mustFollow(now)
	}
	for _, w := range q.waiters {
		if !q.needsCreditLocked(config, w) {
			mustFollow(w.notBefore)
		}
	}
	return maxAge
}

// setCreditTargetLocked chooses how much credit to hold, and returns the time to live to ask for. The target lasts
// for about 100 ms at the recent rate of spending, and leaves room for other gateways, but always covers the first
// waiting write.
func (q *Quota) setCreditTargetLocked(config *snapshot.Tenant, now time.Time, waitingBytes, firstBytes int64) (ttl time.Duration) {
	h := &q.history
	most := max(q.latest.Room, config.Quota.MemoryBytes/100) / (2 * max(h.gateways, 1))
	least := min(config.Quota.MemoryBytes/256, most/2)
	if q.latest.hasAmpleRoom(config) { // Credit is plentiful, so the ledger can be asked less often.
		least = most / 4
	}
	// The round after a measurement follows at once, so its rate of spending may raise the target but not lower
	// it.
	recent := int64(float64(q.spent) * 0.1 / max(now.Sub(h.lastRound).Seconds(), 0.001))
	if !h.published || recent > q.creditTarget {
		q.creditTarget = max(recent, waitingBytes, least)
	}
	q.creditTarget = max(min(q.creditTarget, most), firstBytes)
	idle := now.Sub(h.lastWrite) > idleCreditTTL && waitingBytes == 0
	if q.latest.Full || idle {
		q.creditTarget = 0
	}
	if q.creditTarget > least {
		return busyCreditTTL
	}
	return idleCreditTTL
}

// needsCreditLocked reports whether a waiter is a write that credit would admit. Any other waiter needs a new
// measurement: it asked for one, or the latest would refuse it but is too old to do so.
func (q *Quota) needsCreditLocked(config *snapshot.Tenant, w *waiter) bool {
	return w.Cost > 0 && q.latest.refusal(config, w) == nil
}

// firstWaitingLocked returns the first write that waits for room. Its bytes are 0 if there is none.
func (q *Quota) firstWaitingLocked(now time.Time) (first waitingWrite) {
	first.inFlight = q.inFlight.Load()
	for _, w := range q.waiters {
		if !q.needsCreditLocked(q.Config(), w) {
			continue
		}
		first.bytes, first.urgent = w.Cost, now.After(w.urgentAt)
		if len(w.nodes) == 1 {
			first.node = w.nodes[0]
		}
		break
	}
	return first
}

// receiveCredit adds the granted credit, and adopts the ledger's measurement if it is newer. The credit expires
// here a second before it does in the ledger, so that it is never spent after others have been given it.
func (q *Quota) receiveCredit(credit ledger.Credit, asked time.Time, ttl time.Duration) {
	q.history.gateways = int64(credit.Gateways)
	var measurement Measurement
	known := json.Unmarshal(credit.Measurement, &measurement) == nil
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.creditExpires = q.credit+max(credit.Granted, 0), asked.Add(ttl-time.Second)
	if began := asked.Add(-credit.Age); known && began.After(q.latestBegan) {
		q.adoptLocked(measurement, began)
	}
}
