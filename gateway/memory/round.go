package memory

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/lending"
)

const (
	// While the tenant is written to, a round runs every activeRound, and a measurement is replaced once it is
	// activeMaxAge old.
	activeRound  = 500 * time.Millisecond
	activeMaxAge = time.Second
	// Both times double, up to maxBackoff times, with each measurement that finds the tenant's use steady and
	// under half of its quota. If writes then increase, running out of credit still brings on a measurement.
	maxBackoff = 3
	// Keys can still expire after the last write, so measurements go on. Each wait is four times the one before,
	// up to longestIdle, or lasts until a sampled key is due to expire if that is later.
	longestIdle = 10 * time.Minute
	// longestWithoutLedger replaces longestIdle while the ledger has not answered since a write.
	longestWithoutLedger = 8 * time.Second

	// The credit of a gateway that dies counts as taken until it expires. A large amount expires after
	// busyCreditTTL. A small amount lasts for idleCreditTTL, so that occasional writes need not wait for the
	// ledger.
	busyCreditTTL = 3 * time.Second
	idleCreditTTL = time.Minute
	// maxMeterWait is how long writes wait for another gateway's measurement, before this gateway measures for
	// itself.
	maxMeterWait = 250 * time.Millisecond
	// While rounds leave writes waiting, the wait between rounds doubles from shortestRetry to longestRetry.
	shortestRetry = time.Millisecond
	longestRetry  = 20 * time.Millisecond
	// A round that the RoutineLimit defers is tried again within retryDeferred. Deferring ends when the
	// measurement is longestDeferral old.
	retryDeferred   = 2 * time.Second
	longestDeferral = time.Minute
	// longestRecheck is the time that a restarted node gets to load its keys and be given its users. See
	// Quota.recheckUntil.
	longestRecheck = 2 * time.Minute
)

// roundHistory is what one round leaves for the next.
type roundHistory struct {
	// lastRound is the start of the last round that was not deferred.
	lastRound time.Time
	// lastWrite is the start of the last round that followed a write, or that left candidates in the ledger.
	lastWrite time.Time
	// ledgerAnswered is the start of the last round that the ledger answered.
	ledgerAnswered time.Time
	// inFlightUntil is shortly after the last round that found writes in flight. A measurement that began before
	// it may have missed those writes.
	inFlightUntil time.Time
	// idleWait is the present wait between rounds while no write waits, and retryWait the one while writes do.
	idleWait, retryWait time.Duration
	// gateways is the number of gateways that held credit when the ledger last answered.
	gateways int64
	// moreToEvict is true if this gateway's last measurement left eviction unfinished.
	moreToEvict bool
	// published is true if the last round published a measurement. The next round asks for its credit.
	published bool
	// measuredLocally is true if this gateway has measured for itself since the ledger last answered.
	measuredLocally bool
}

// round renews this gateway's credit, measures and evicts if that is due, and answers the waiting writes. It
// returns the wait for the next round.
func (q *Quota) round() time.Duration {
	now := time.Now()
	measurementCanWait, ledgerCanWait := q.mayDefer(now)
	deferred := measurementCanWait && !q.Routine.allows(now)
	if deferred && ledgerCanWait {
		return retryDeferred/2 + rand.N(retryDeferred/2)
	}
	q.Routine.running.Add(1)
	defer q.Routine.running.Add(-1)
	q.roundBegan.Store(&now)
	defer q.roundBegan.Store(nil)

	request, waiting := q.prepareRequest(now)
	if deferred { // The round only renews credit.
		request.MaxAge = longestDeferral
	}
	credit, answered := q.askLedger(request, now)
	q.history.published = false
	dueWithoutLedger := !answered && (request.Eager && !deferred || now.Sub(q.latestBegan) > request.MaxAge)
	meterIsSlow := waiting.bytes > 0 && credit.Metering > maxMeterWait
	switch {
	case credit.Election != nil:
		// Writes that the new credit covers go first. They may reach their nodes before the measurement, so making
		// room for them as well would count them twice.
		q.answerWaiters()
		q.mu.Lock()
		waiting = q.firstWaitingLocked(now)
		q.mu.Unlock()
		q.meterAndPublish(credit.Election, waiting)
		return 0
	case dueWithoutLedger, meterIsSlow:
		q.meterLocally(request.Candidates, waiting)
		q.history.measuredLocally = !answered
	case !answered:
		q.keepCandidates(request.Candidates)
	}

	writesWait := q.answerWaiters()
	wait := q.nextWait(now, writesWait, request.TTL, answered)
	if q.recheckPending() {
		wait = min(wait, retryDeferred)
	}
	if q.Latest().Borrowed == 0 || wait < lending.RenewEvery {
		return wait
	}
	// A tenant that has borrowed must renew its bids even while it is idle.
	q.history.idleWait = lending.RenewEvery
	return lending.RenewEvery
}

func (q *Quota) recheckPending() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.latestBegan.Before(q.recheckAt)
}

// nextWait returns the wait for the next round.
func (q *Quota) nextWait(now time.Time, writesWait bool, creditTTL time.Duration, ledgerAnswered bool) time.Duration {
	h := &q.history
	if writesWait {
		h.retryWait = min(max(2*h.retryWait, shortestRetry), longestRetry)
		return h.retryWait
	}
	if h.moreToEvict {
		return longestRetry
	}
	h.retryWait = 0
	switch {
	case creditTTL == busyCreditTTL:
		h.idleWait = activeRound
	case now.Sub(h.lastWrite) < activeRound/2:
		h.idleWait = q.backedOff(activeRound)
	case h.lastWrite.After(h.ledgerAnswered): // Other gateways need this one's candidates once the ledger is back.
		h.idleWait = min(4*h.idleWait, longestWithoutLedger)
	default:
		h.idleWait = min(4*h.idleWait, longestIdle)
		// A ledger that did not answer may hold candidates that no measurement has seen.
		if ledgerAnswered {
			return max(h.idleWait, q.steadyFor(now))
		}
	}
	return h.idleWait
}

// mayDefer says which parts of a round can wait on a busy gateway. The measurement can wait if the tenant has
// ample room, the latest measurement is still valid, and nobody waits. The request to the ledger can wait if this
// gateway has enough credit and nothing to tell the others.
func (q *Quota) mayDefer(now time.Time) (measurementCanWait, ledgerCanWait bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	measurementCanWait = q.latest.hasAmpleRoom(q.Config()) && !q.latestBegan.Before(q.invalidatedAt) && len(q.waiters) == 0
	hasCredit := !q.roundRequested && q.creditExpires.Sub(now) > retryDeferred && !q.history.published
	hasNews := q.largeWriteAt.After(q.history.ledgerAnswered)
	return measurementCanWait, hasCredit && !hasNews && now.Sub(q.latestBegan) < longestDeferral
}

// steadyFor returns how much longer the latest measurement should stay right without writes. It returns 0 if that
// measurement may have missed a write through this gateway.
func (q *Quota) steadyFor(now time.Time) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latestBegan.Before(q.history.lastWrite.Add(activeRound/2)) || q.latestBegan.Before(q.invalidatedAt) || q.latestBegan.Before(q.history.inFlightUntil) {
		return 0
	}
	// A node takes a moment to delete what has expired.
	return time.Duration(q.latest.SteadyMS)*time.Millisecond + activeRound - now.Sub(q.latestBegan)
}

// adoptLocked makes a measurement the latest. It backs off while the tenant has ample room and its use has changed
// by less than a tenth.
func (q *Quota) adoptLocked(measurement Measurement, began time.Time) {
	doublings := int32(0)
	if change := measurement.Bytes - q.latest.Bytes; measurement.hasAmpleRoom(q.Config()) && max(change, -change) < measurement.Bytes/10 {
		doublings = min(q.backoff.Load()+1, maxBackoff)
	}
	q.backoff.Store(doublings)
	q.latest, q.latestBegan, q.extents, q.appendRoom = measurement, began, nil, nil
}

// backedOff returns activeRound or activeMaxAge, doubled as often as backoff says.
func (q *Quota) backedOff(d time.Duration) time.Duration { return d << q.backoff.Load() }

// answerWaiters admits or refuses the waiters for which that can be decided, and reports whether any is left.
func (q *Quota) answerWaiters() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := true
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		refused, answered := q.answerLocked(w, first)
		if answered {
			w.answer <- refused
			q.history.retryWait = 0
		} else if w.Cost > 0 && refused == nil {
			first = false
		}
		return answered
	})
	q.roundRequested = false
	return len(q.waiters) > 0
}

// runMeter measures and evicts, and adopts the result.
func (q *Quota) runMeter(candidates []string, waiting waitingWrite, othersCredit int64) meterResult {
	began := time.Now()
	o := q.meter.run(q.Config(), candidates, waiting, othersCredit)
	q.Evicted(o.evicted)
	q.report.Store(q.meter.report(o.Measurement, began))
	q.history.moreToEvict = o.moreToEvict
	q.mu.Lock()
	defer q.mu.Unlock()
	q.adoptLocked(o.Measurement, began)
	// A node that did not answer may be the one that lost its keys, so the recheck is repeated.
	if q.meter.notes.Answered.Before(began) && began.Before(q.recheckUntil) {
		q.recheckAt = time.Now().Add(retryDeferred / 2)
	}
	return o
}

// meterAndPublish measures for all gateways, after the ledger has elected this one.
func (q *Quota) meterAndPublish(election *ledger.Election, waiting waitingWrite) {
	var theirs notes
	if json.Unmarshal(election.Notes, &theirs) == nil {
		q.meter.notes = theirs
	}
	o := q.runMeter(election.Candidates, waiting, election.OthersCredit)
	// Neither holds anything that cannot be encoded.
	measurement, _ := json.Marshal(o.Measurement)
	notes, _ := json.Marshal(q.meter.notes)
	q.Ledger.Publish(q.Gateway, o.Room, o.minCredit, measurement, notes, q.meter.notes.slowToRead())
	q.history.published = true
}

// meterLocally measures for this gateway alone, while the ledger is away or the elected gateway is slow. The
// gateway grants itself an even share of the room, or more if a waiting write needs that.
func (q *Quota) meterLocally(candidates []string, waiting waitingWrite) {
	q.mu.Lock()
	// The measurement may miss the writes that are in flight now, and those that are admitted while it runs. Their
	// credit is unseen plus what q.spent will be afterwards.
	unseen := q.inFlight.Load() - q.spent
	q.mu.Unlock()
	o := q.runMeter(candidates, waiting, 0)
	part := max(o.Room, o.minCredit) / max(q.history.gateways, 1)
	if waiting.bytes <= o.Room {
		part = max(part, min(waiting.bytes+waiting.inFlight, o.Room))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.creditExpires = max(0, part-unseen-q.spent), time.Now().Add(busyCreditTTL)
	q.creditTarget = q.credit
}
