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
	activeReading = time.Second
	// Both double, mostDoublings times, with each reading that finds a tenant as it was and
	// under half of its quota. Its credit still brings readings on as it writes more.
	mostDoublings = 3
	// After the last write, keys can still expire. Readings go on, each after
	// four times the wait for the one before, or when a key is due to expire if
	// that is later.
	longestIdle = 10 * time.Minute
	// longestUnheard takes its place while the ledger has not answered since a write.
	longestUnheard = 8 * time.Second

	// The credit of a gateway that dies comes back when it lapses. A small amount
	// can be held for long, so that occasional writes need not wait for any.
	busyLapse = 3 * time.Second
	idleLapse = time.Minute
	// meterPatience is how long writes wait for another gateway's reading.
	meterPatience = 250 * time.Millisecond
	// Rounds that leave writes waiting follow each other after a rest within these.
	shortestRest = time.Millisecond
	longestRest  = 20 * time.Millisecond
	// A round that a RoutineLimit puts off is tried again within retryPutOff, and no reading gets much older than longestPutOff.
	retryPutOff   = 2 * time.Second
	longestPutOff = time.Minute
	// longestDoubt allows for a node that has restarted to load its keys, and to be given its users.
	longestDoubt = 2 * time.Minute
)

// pace is what rounds remember of each other.
type pace struct {
	last time.Time
	// wrote is the last round that found that there had been writes, or that left
	// candidates in the ledger.
	wrote time.Time
	// heard is the last that the ledger answered.
	heard time.Time
	// unanswered is just after the last that found writes under way, which can land late.
	unanswered time.Time
	idle, rest time.Duration
	// gateways is the number that held credit when the ledger last said.
	gateways int64
	// behind says that eviction has more to do, and published that this gateway
	// has yet to draw on its own reading.
	behind, published bool
	// unshared says that it has taken a reading since the ledger last answered.
	unshared bool
}

// round renews this gateway's credit, takes a reading where one is due, and
// answers the writes that wait.
func (q *Quota) round() time.Duration {
	now := time.Now()
	roomy, settled := q.outlook(now)
	putOff := roomy && !q.Routine.allows(now)
	if putOff && settled {
		return retryPutOff/2 + rand.N(retryPutOff/2)
	}
	q.Routine.running.Add(1)
	defer q.Routine.running.Add(-1)
	q.roundBegan.Store(&now)
	defer q.roundBegan.Store(nil)
	request, need := q.prepare(now)
	if putOff { // The round is for credit alone.
		request.Oldest = longestPutOff
	}
	credit, answered := q.askLedger(request, now)
	q.pace.published = false
	switch {
	case credit.Election != nil:
		// A write that is let through here may land before the reading, so it needs no more room.
		q.serve()
		q.mu.Lock()
		need = q.needLocked(now)
		q.mu.Unlock()
		q.meterForAll(credit.Election, need)
		return 0
	case !answered && (request.Eager && !putOff || now.Sub(q.began) > request.Oldest), need.bytes > 0 && credit.Metering > meterPatience:
		q.meterAlone(request.Candidates, need)
		q.pace.unshared = !answered
	case !answered:
		q.nameAgain(request.Candidates)
	}

	wait := q.rest(now, request.Lapse, answered)
	if q.inDoubt() {
		wait = min(wait, retryPutOff)
	}
	if q.Latest().Borrowed == 0 || wait < lending.RenewEvery {
		return wait
	}
	q.pace.idle = lending.RenewEvery
	return lending.RenewEvery
}

func (q *Quota) inDoubt() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.began.Before(q.doubted)
}

// rest answers the writes that a round has made room for, and returns the wait for the next round.
func (q *Quota) rest(now time.Time, lapse time.Duration, answered bool) time.Duration {
	switch p := &q.pace; {
	case q.serve():
		p.rest = min(max(2*p.rest, shortestRest), longestRest)
		return p.rest
	case p.behind:
		return longestRest
	case lapse == busyLapse:
		p.rest, p.idle = 0, activeRound
	case now.Sub(p.wrote) < activeRound/2:
		p.rest, p.idle = 0, q.stretched(activeRound)
	case p.wrote.After(p.heard): // other gateways need its candidates once the ledger is back
		p.rest, p.idle = 0, min(4*p.idle, longestUnheard)
	default:
		// A ledger that did not answer may hold candidates that no reading has seen.
		if p.rest, p.idle = 0, min(4*p.idle, longestIdle); answered {
			return max(p.idle, q.steadyFor(now))
		}
	}
	return q.pace.idle
}

// outlook reports whether a reading could wait, since the tenant has plenty of room and nothing has
// happened that one must see, and whether this gateway could do without the ledger meanwhile.
func (q *Quota) outlook(now time.Time) (roomy, settled bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	roomy = q.reading.roomy(q.Config()) && !q.began.Before(q.stale) && len(q.waiters) == 0
	funded := !q.low && q.lapses.Sub(now) > retryPutOff
	return roomy, funded && !q.pace.published && !q.unreported.After(q.pace.heard) && now.Sub(q.began) < longestPutOff
}

// askLedger adds to a request the keys that only this gateway may know of, since the
// next reading starts from the ledger's notes.
func (q *Quota) askLedger(request ledger.CreditRequest, now time.Time) (credit ledger.Credit, answered bool) {
	p := &q.pace
	if p.unshared {
		names := slices.Concat(request.Candidates, q.meter.notes.names())
		request.Candidates = names[:min(len(names), ledger.MaxCandidates)]
	}
	if credit, answered = q.Ledger.Credit(q.Gateway, request); answered {
		if p.heard, p.unshared = now, false; len(request.Candidates) > 0 && credit.Election == nil {
			p.wrote = now
		}
		q.receive(credit, now, request.Lapse)
	}
	return credit, answered
}

// nameAgain keeps candidates for the next request, since the ledger may not have them.
func (q *Quota) nameAgain(candidates []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.candidates.add(candidates)
}

// steadyFor returns how long the last reading should hold, if it has seen all
// that happened here.
func (q *Quota) steadyFor(now time.Time) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.began.Before(q.pace.wrote.Add(activeRound/2)) || q.began.Before(q.stale) || q.began.Before(q.pace.unanswered) {
		return 0
	}
	// A node takes a moment to delete what has expired.
	return time.Duration(q.reading.SteadyMS)*time.Millisecond + activeRound - now.Sub(q.began)
}

// prepare returns what to ask of the ledger, and the first write that waits for room.
func (q *Quota) prepare(now time.Time) (r ledger.CreditRequest, first need) {
	config, p := q.Config(), &q.pace
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sharers = p.gateways; now.After(q.lapses) {
		q.credit = min(q.credit, 0)
	}
	if q.noteShrinkLocked(now) {
		if q.active = true; q.reading.Stuck && q.reading.Room < config.Quota.MemoryBytes/10 {
			q.stale = now
		}
	}

	if q.underWay.Load() > 0 {
		p.unanswered = now.Add(activeRound / 2)
	}
	r.Oldest = max(p.idle/2, activeReading)
	mustSee := func(event time.Time) {
		if q.began.Before(event) { // the ledger's ages are rounded up
			r.Oldest = min(r.Oldest, now.Sub(event)-time.Millisecond)
		}
	}
	if q.active {
		p.wrote, p.idle, r.Oldest = now, activeRound, q.stretched(activeReading)
	} else if landed := p.wrote.Add(activeRound / 2); now.After(landed) {
		mustSee(landed)
	}
	if now.After(q.doubted) {
		mustSee(q.doubted)
	}
	if mustSee(q.stale); p.behind && !p.published {
		p.behind = false
		mustSee(now)
	}
	var waiting int64
	for _, w := range q.waiters {
		if w.Cost == 0 || q.reading.refusal(config, w) != nil {
			mustSee(w.since)
		} else {
			waiting += w.Cost
		}
	}
	first = q.needLocked(now)

	// Enough for about 100 ms, but no more than leaves others their part.
	most := max(q.reading.Room, config.Quota.MemoryBytes/100) / (2 * max(p.gateways, 1))
	least := min(config.Quota.MemoryBytes/256, most/2)
	if q.reading.roomy(config) { // Credit is plentiful, so the ledger can be asked less often.
		least = most / 4
	}
	if recent := int64(float64(q.spent) * 0.1 / max(now.Sub(p.last).Seconds(), 0.001)); !p.published || recent > q.want {
		q.want = max(recent, waiting, least)
	}
	if q.want = max(min(q.want, most), first.bytes); q.reading.Full || now.Sub(p.wrote) > idleLapse && waiting == 0 {
		q.want = 0
	}
	if r.Lapse = idleLapse; q.want > least {
		r.Lapse = busyLapse
	}
	// Right after its own reading, only a write that waits is reason for another.
	r.Eager = waiting > 0 || q.spent > 0 && !p.published
	r.Debt, q.credit = max(0, -q.credit), max(0, q.credit)
	r.Held, r.Asked, r.Candidates = q.credit+q.underWay.Load(), q.want-q.credit, q.candidates.take()
	r.Least = first.bytes - q.credit
	q.credit += min(r.Asked, 0)
	q.spent, q.low, q.active, p.last = 0, true, false, now
	return r, first
}

// needLocked returns the first write that waits for room, if any.
func (q *Quota) needLocked(now time.Time) (first need) {
	first.underWay = q.underWay.Load()
	for _, w := range q.waiters {
		if w.Cost > 0 && q.reading.refusal(q.Config(), w) == nil {
			if first.bytes, first.pressing = w.Cost, now.After(w.pressing); len(w.nodes) == 1 {
				first.node = w.nodes[0]
			}
			break
		}
	}
	return first
}

func (q *Quota) receive(credit ledger.Credit, asked time.Time, lapse time.Duration) {
	q.pace.gateways = int64(credit.Gateways)
	var reading Reading
	known := json.Unmarshal(credit.Reading, &reading) == nil
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.lapses = q.credit+max(credit.Granted, 0), asked.Add(lapse-time.Second)
	if began := asked.Add(-credit.Age); known && began.After(q.began) {
		q.adoptLocked(reading, began)
	}
}

func (q *Quota) adoptLocked(reading Reading, began time.Time) {
	doublings := int32(0)
	if change := reading.Bytes - q.reading.Bytes; reading.roomy(q.Config()) && max(change, -change) < reading.Bytes/10 {
		doublings = min(q.doublings.Load()+1, mostDoublings)
	}
	q.doublings.Store(doublings)
	q.reading, q.began, q.extents, q.spare = reading, began, nil, nil
}

// stretched returns activeRound or activeReading as it applies now.
func (q *Quota) stretched(d time.Duration) time.Duration { return d << q.doublings.Load() }

// serve answers the waiters that can be, and reports whether any is left.
func (q *Quota) serve() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := true
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter) bool {
		refused, answered := q.answerLocked(w, first)
		if answered {
			w.answer <- refused
			q.pace.rest = 0
		} else if w.Cost > 0 && refused == nil {
			first = false
		}
		return answered
	})
	q.low = false
	return len(q.waiters) > 0
}

func (q *Quota) read(candidates []string, need need, elsewhere int64) outcome {
	began := time.Now()
	o := q.meter.read(q.Config(), candidates, need, elsewhere)
	q.Evicted(o.evicted)
	q.report.Store(q.meter.report(o.Reading, began))
	q.pace.behind = o.behind
	q.mu.Lock()
	defer q.mu.Unlock()
	q.adoptLocked(o.Reading, began)
	if q.meter.notes.Answered.Before(began) && began.Before(q.doubtLapses) {
		q.doubted = time.Now().Add(retryPutOff / 2)
	}
	return o
}

func (q *Quota) meterForAll(election *ledger.Election, need need) {
	var theirs notes
	if json.Unmarshal(election.Notes, &theirs) == nil {
		q.meter.notes = theirs
	}
	o := q.read(election.Candidates, need, election.Elsewhere)
	// Neither holds anything that cannot be encoded.
	reading, _ := json.Marshal(o.Reading)
	notes, _ := json.Marshal(q.meter.notes)
	q.Ledger.Publish(q.Gateway, o.Room, o.floor, reading, notes, q.meter.notes.slowToRead())
	q.pace.published = true
}

func (q *Quota) meterAlone(candidates []string, need need) {
	q.mu.Lock()
	unseen := q.underWay.Load() - q.spent
	q.mu.Unlock()
	o := q.read(candidates, need, 0)
	part := max(o.Room, o.floor) / max(q.pace.gateways, 1)
	if need.bytes <= o.Room {
		part = max(part, min(need.bytes+need.underWay, o.Room))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit, q.lapses = max(0, part-unseen-q.spent), time.Now().Add(busyLapse)
	q.want = q.credit
}
