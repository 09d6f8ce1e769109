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
	// activeRound is the time between rounds while there are writes, and
	// activeReading the age at which a reading is then replaced in any case.
	activeRound   = 500 * time.Millisecond
	activeMaxAge = time.Second
	// Both double, mostDoublings times, with each reading that finds a tenant as it was and
	// under half of its quota. Its credit still brings readings on as it writes more.
	maxBackoff = 3
	// After the last write, keys can still expire. Readings go on, each after
	// four times the wait for the one before, or when a key is due to expire if
	// that is later.
	longestIdle = 10 * time.Minute
	// longestWithoutLedger takes its place while the ledger has not answered since a write.
	longestWithoutLedger = 8 * time.Second

	// The credit of a gateway that dies comes back when it lapses. A small amount
	// can be held for long, so that occasional writes need not wait for any.
	busyCreditTTL = 3 * time.Second
	idleCreditTTL = time.Minute
	// maxMeterWait is how long writes wait for another gateway's reading.
	maxMeterWait = 250 * time.Millisecond
	// Rounds that leave writes waiting follow each other after a rest within these.
	shortestRetry = time.Millisecond
	longestRetry  = 20 * time.Millisecond
	// A round that a RoutineLimit puts off is tried again within retryPutOff, and no reading gets much older than longestPutOff.
	retryDeferred   = 2 * time.Second
	longestDeferral = time.Minute
	// longestRecheck allows for a node that has restarted to load its keys, and to be given its users.
	longestRecheck = 2 * time.Minute
)

// roundHistory is what rounds remember of each other.
type roundHistory struct {
	lastRound time.Time
	// lastWrite is the last round that found that there had been writes, or that left
	// candidates in the ledger.
	lastWrite time.Time
	// ledgerAnswered is the last that the ledger answered.
	ledgerAnswered time.Time
	// inFlightUntil is just after the last that found writes under way, which can land late.
	inFlightUntil time.Time
	idleWait, retryWait time.Duration
	// gateways is the number that held credit when the ledger last said.
	gateways int64
	// moreToEvict says that eviction has more to do, and published that this gateway
	// has yet to draw on its own reading.
	moreToEvict, published bool
	// measuredLocally says that it has taken a reading since the ledger last answered.
	measuredLocally bool
}

// round renews this gateway's credit, takes a reading where one is due, and
// answers the writes that wait.
func (q *Quota) round() time.Duration {
	now := time.Now()
	roomy, settled := q.mayDefer(now)
	putOff := roomy && !q.Routine.allows(now)
	if putOff && settled {
		return retryDeferred/2 + rand.N(retryDeferred/2)
	}
	q.Routine.running.Add(1)
	defer q.Routine.running.Add(-1)
	q.roundBegan.Store(&now)
	defer q.roundBegan.Store(nil)
	request, need := q.prepareRequest(now)
	if putOff { // The round is for credit alone.
		request.Oldest = longestDeferral
	}
	credit, answered := q.askLedger(request, now)
	q.history.published = false
	switch {
	case credit.Election != nil:
		// A write that is let through here may land before the reading, so it needs no more room.
		q.answerWaiters()
		q.mu.Lock()
		need = q.firstWaitingLocked(now)
		q.mu.Unlock()
		q.meterAndPublish(credit.Election, need)
		return 0
	case !answered && (request.Eager && !putOff || now.Sub(q.latestBegan) > request.Oldest), need.bytes > 0 && credit.Metering > maxMeterWait:
		q.meterLocally(request.Candidates, need)
		q.history.measuredLocally = !answered
	case !answered:
		q.keepCandidates(request.Candidates)
	}

	wait := q.nextWait(now, request.Lapse, answered)
	if q.recheckPending() {
		wait = min(wait, retryDeferred)
	}
	if q.Latest().Borrowed == 0 || wait < lending.RenewEvery {
		return wait
	}
	q.history.idleWait = lending.RenewEvery
	return lending.RenewEvery
}

func (q *Quota) recheckPending() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.latestBegan.Before(q.recheckAt)
}

// nextWait answers the writes that a round has made room for, and returns the wait for the next round.
func (q *Quota) nextWait(now time.Time, lapse time.Duration, answered bool) time.Duration {
	switch p := &q.history; {
	case q.answerWaiters():
		p.retryWait = min(max(2*p.retryWait, shortestRetry), longestRetry)
		return p.retryWait
	case p.moreToEvict:
		return longestRetry
	case lapse == busyCreditTTL:
		p.retryWait, p.idleWait = 0, activeRound
	case now.Sub(p.lastWrite) < activeRound/2:
		p.retryWait, p.idleWait = 0, q.backedOff(activeRound)
	case p.lastWrite.After(p.ledgerAnswered): // other gateways need its candidates once the ledger is back
		p.retryWait, p.idleWait = 0, min(4*p.idleWait, longestWithoutLedger)
	default:
		// A ledger that did not answer may hold candidates that no reading has seen.
		if p.retryWait, p.idleWait = 0, min(4*p.idleWait, longestIdle); answered {
			return max(p.idleWait, q.steadyFor(now))
		}
	}
	return q.history.idleWait
}

// mayDefer reports whether a reading could wait, since the tenant has plenty of room and nothing has
// happened that one must see, and whether this gateway could do without the ledger meanwhile.
func (q *Quota) mayDefer(now time.Time) (roomy, settled bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	roomy = q.latest.hasAmpleRoom(q.Config()) && !q.latestBegan.Before(q.invalidatedAt) && len(q.waiters) == 0
	funded := !q.roundRequested && q.creditExpires.Sub(now) > retryDeferred
	return roomy, funded && !q.history.published && !q.largeWriteAt.After(q.history.ledgerAnswered) && now.Sub(q.latestBegan) < longestDeferral
}

// askLedger adds to a request the keys that only this gateway may know of, since the
// next reading starts from the ledger's notes.
func (q *Quota) askLedger(request ledger.CreditRequest, now time.Time) (credit ledger.Credit, answered bool) {
	p := &q.history
	if p.measuredLocally {
		names := slices.Concat(request.Candidates, q.meter.notes.names())
		request.Candidates = names[:min(len(names), ledger.MaxCandidates)]
	}
	if credit, answered = q.Ledger.Credit(q.Gateway, request); answered {
		if p.ledgerAnswered, p.measuredLocally = now, false; len(request.Candidates) > 0 && credit.Election == nil {
			p.lastWrite = now
		}
		q.receiveCredit(credit, now, request.Lapse)
	}
	return credit, answered
}

// keepCandidates keeps candidates for the next request, since the ledger may not have them.
func (q *Quota) keepCandidates(candidates []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.candidates.add(candidates)
}

// steadyFor returns how long the last reading should hold, if it has seen all
// that happened here.
func (q *Quota) steadyFor(now time.Time) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latestBegan.Before(q.history.lastWrite.Add(activeRound/2)) || q.latestBegan.Before(q.invalidatedAt) || q.latestBegan.Before(q.history.inFlightUntil) {
		return 0
	}
	// A node takes a moment to delete what has expired.
	return time.Duration(q.latest.SteadyMS)*time.Millisecond + activeRound - now.Sub(q.latestBegan)
}

// prepareRequest returns what to ask of the ledger, and the first write that waits for room.
func (q *Quota) prepareRequest(now time.Time) (r ledger.CreditRequest, first waitingWrite) {
	config, p := q.Config(), &q.history
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gateways = p.gateways; now.After(q.creditExpires) {
		q.credit = min(q.credit, 0)
	}
	if q.noteShrinkLocked(now) {
		if q.written = true; q.latest.CannotEvict && q.latest.Room < config.Quota.MemoryBytes/10 {
			q.invalidatedAt = now
		}
	}

	if q.inFlight.Load() > 0 {
		p.inFlightUntil = now.Add(activeRound / 2)
	}
	r.Oldest = max(p.idleWait/2, activeMaxAge)
	mustSee := func(event time.Time) {
		if q.latestBegan.Before(event) { // the ledger's ages are rounded up
			r.Oldest = min(r.Oldest, now.Sub(event)-time.Millisecond)
		}
	}
	if q.written {
		p.lastWrite, p.idleWait, r.Oldest = now, activeRound, q.backedOff(activeMaxAge)
	} else if landed := p.lastWrite.Add(activeRound / 2); now.After(landed) {
		mustSee(landed)
	}
	if now.After(q.recheckAt) {
		mustSee(q.recheckAt)
	}
	if mustSee(q.invalidatedAt); p.moreToEvict && !p.published {
		p.moreToEvict = false
		mustSee(now)
	}
	var waiting int64
	for _, w := range q.waiters {
		if w.Cost == 0 || q.latest.refusal(config, w) != nil {
			mustSee(w.notBefore)
		} else {
			waiting += w.Cost
		}
	}
	first = q.firstWaitingLocked(now)

	// Enough for about 100 ms, but no more than leaves others their part.
	most := max(q.latest.Room, config.Quota.MemoryBytes/100) / (2 * max(p.gateways, 1))
	least := min(config.Quota.MemoryBytes/256, most/2)
	if q.latest.hasAmpleRoom(config) { // Credit is plentiful, so the ledger can be asked less often.
		least = most / 4
	}
	if recent := int64(float64(q.spent) * 0.1 / max(now.Sub(p.lastRound).Seconds(), 0.001)); !p.published || recent > q.creditTarget {
		q.creditTarget = max(recent, waiting, least)
	}
	if q.creditTarget = max(min(q.creditTarget, most), first.bytes); q.latest.Full || now.Sub(p.lastWrite) > idleCreditTTL && waiting == 0 {
		q.creditTarget = 0
	}
	if r.Lapse = idleCreditTTL; q.creditTarget > least {
		r.Lapse = busyCreditTTL
	}
	// Right after its own reading, only a write that waits is reason for another.
	r.Eager = waiting > 0 || q.spent > 0 && !p.published
	r.Debt, q.credit = max(0, -q.credit), max(0, q.credit)
	r.Held, r.Asked, r.Candidates = q.credit+q.inFlight.Load(), q.creditTarget-q.credit, q.candidates.take()
	r.Least = first.bytes - q.credit
	q.credit += min(r.Asked, 0)
	q.spent, q.roundRequested, q.written, p.lastRound = 0, true, false, now
	return r, first
}

// firstWaitingLocked returns the first write that waits for room, if any.
func (q *Quota) firstWaitingLocked(now time.Time) (first waitingWrite) {
	first.inFlight = q.inFlight.Load()
	for _, w := range q.waiters {
		if w.Cost > 0 && q.latest.refusal(q.Config(), w) == nil {
			if first.bytes, first.urgent = w.Cost, now.After(w.urgentAt); len(w.nodes) == 1 {
				first.node = w.nodes[0]
			}
			break
		}
	}
	return first
}

func (q *Quota) receiveCredit(credit ledger.Credit, asked time.Time, lapse time.Duration) {
	q.history.gateways = int64(credit.Gateways)
	var reading Reading
	known := json.Unmarshal(credit.Reading, &reading) == nil
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.creditExpires = q.credit+max(credit.Granted, 0), asked.Add(lapse-time.Second)
	if began := asked.Add(-credit.Age); known && began.After(q.latestBegan) {
		q.adoptLocked(reading, began)
	}
}

func (q *Quota) adoptLocked(reading Reading, began time.Time) {
	doublings := int32(0)
	if change := reading.Bytes - q.latest.Bytes; reading.hasAmpleRoom(q.Config()) && max(change, -change) < reading.Bytes/10 {
		doublings = min(q.backoff.Load()+1, maxBackoff)
	}
	q.backoff.Store(doublings)
	q.latest, q.latestBegan, q.extents, q.appendRoom = reading, began, nil, nil
}

// backedOff returns activeRound or activeReading as it applies now.
func (q *Quota) backedOff(d time.Duration) time.Duration { return d << q.backoff.Load() }

// answerWaiters answers the waiters that can be, and reports whether any is left.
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

func (q *Quota) runMeter(candidates []string, need waitingWrite, elsewhere int64) meterResult {
	began := time.Now()
	o := q.meter.run(q.Config(), candidates, need, elsewhere)
	q.Evicted(o.evicted)
	q.report.Store(q.meter.report(o.Reading, began))
	q.history.moreToEvict = o.moreToEvict
	q.mu.Lock()
	defer q.mu.Unlock()
	q.adoptLocked(o.Reading, began)
	if q.meter.notes.Answered.Before(began) && began.Before(q.recheckUntil) {
		q.recheckAt = time.Now().Add(retryDeferred / 2)
	}
	return o
}

func (q *Quota) meterAndPublish(election *ledger.Election, need waitingWrite) {
	var theirs notes
	if json.Unmarshal(election.Notes, &theirs) == nil {
		q.meter.notes = theirs
	}
	o := q.runMeter(election.Candidates, need, election.Elsewhere)
	// Neither holds anything that cannot be encoded.
	reading, _ := json.Marshal(o.Reading)
	notes, _ := json.Marshal(q.meter.notes)
	q.Ledger.Publish(q.Gateway, o.Room, o.minCredit, reading, notes, q.meter.notes.slowToRead())
	q.history.published = true
}

func (q *Quota) meterLocally(candidates []string, need waitingWrite) {
	q.mu.Lock()
	unseen := q.inFlight.Load() - q.spent
	q.mu.Unlock()
	o := q.runMeter(candidates, need, 0)
	part := max(o.Room, o.minCredit) / max(q.history.gateways, 1)
	if need.bytes <= o.Room {
		part = max(part, min(need.bytes+need.inFlight, o.Room))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.creditExpires = max(0, part-unseen-q.spent), time.Now().Add(busyCreditTTL)
	q.creditTarget = q.credit
}
