package memory

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/ledger/ledgertest"
	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

const hiddenBytes = 8 << 20

// haystack is a tenant with one big key among more small ones than a test's measurements could scan.
type haystack struct {
	*ledgertest.Home
	t      *testing.T
	config snapshot.Tenant
}

func newHaystack(t *testing.T) *haystack {
	h := &haystack{Home: ledgertest.Start(t), t: t}
	h.config.Quota.MemoryBytes = 64 << 20
	devtest.Eventually(t, func() error {
		if len(nodeDBsOf(h.Keys)) == 0 {
			return errors.New("no primary is known")
		}
		return nil
	})
	h.do("EVAL", "for i = 1, 60000 do redis.call('set', i, '') end return 1", "0")
	h.do("SETRANGE", "big", fmt.Sprint(hiddenBytes), "x")
	return h
}

func (h *haystack) do(words ...string) {
	h.t.Helper()
	devtest.Check(h.t, h.Node.Do(h.t.Context(), words...).Error())
}

// gateway returns a quota whose rounds only the test runs.
func (h *haystack) gateway(name string) *Quota {
	log, nodes := slog.New(slog.DiscardHandler), lending.New(lending.Options{})
	return &Quota{
		Options: Options{
			Gateway: name, Config: func() *snapshot.Tenant { return &h.config }, Ledger: ledger.New(h.config.ID, h.Router, log),
			Evicted: func(int64) {}, Routine: NewRoutineLimit(), Lending: nodes,
		},
		meter:  meter{router: h.Router, lending: nodes, log: log},
		rounds: periodic.New(func() time.Duration { return periodic.Never }),
	}
}

// write runs the round that follows a write to some keys, in which a measurement is due.
func write(q *Quota, candidates ...string) {
	q.mu.Lock()
	q.chargeLocked(1, candidates)
	q.invalidatedAt = time.Now()
	q.mu.Unlock()
	q.round()
}

// wantFound fails unless the first shared measurement that reaches the node has the big key.
func (h *haystack) wantFound(q *Quota) {
	h.t.Helper()
	if h.publish(q); q.latest.Bytes < hiddenBytes {
		h.t.Errorf("use is %d, without the big key", q.latest.Bytes)
	}
}

func TestACandidateOutlivesAMeasurementThatItsNodeMissed(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	q := h.gateway("first")
	devtest.Check(t, h.Node.Pause())
	write(q, "big")
	write(q)
	devtest.Check(t, h.Node.Resume())
	h.wantFound(q)
}

func TestACandidatePassesToTheNextMeterIfItsNodeWasLeftOut(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	first := h.gateway("first")
	first.meter.silent = map[Node]*probe{nodeDBsOf(h.Keys)[0].Node: {failure: route.Relocating()}}
	devtest.Eventually(t, func() error {
		if write(first, "big"); !first.history.published {
			return fmt.Errorf("the measurement %+v is not published", first.latest)
		}
		return nil
	})
	h.wantFound(h.gateway("second"))
}

func TestAGatewayKeepsTryingALedgerThatHasNotHeardOfItsWrites(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	writer, idle := h.gateway("writer"), h.gateway("idle")
	idle.history.idleWait = activeRound
	var writerWaits, idleWaits time.Duration
	h.withoutLedger(func() {
		write(writer, "big")
		time.Sleep(activeRound / 2)
		for range 8 {
			writerWaits, idleWaits = writer.round(), idle.round()
		}
	})
	if writerWaits > 10*time.Second || idleWaits != longestIdle {
		t.Errorf("the gateway that wrote waits %v, and the other %v", writerWaits, idleWaits)
	}
}

// withoutLedger runs a step while every request for credit fails.
func (h *haystack) withoutLedger(step func()) {
	holders := h.config.ID.LedgerPrefix() + "holders"
	h.do("SET", holders, "the wrong type fails every request")
	step()
	h.do("DEL", holders)
}

// publish has a gateway take a measurement for all.
func (h *haystack) publish(q *Quota) {
	h.t.Helper()
	devtest.Eventually(h.t, func() error {
		if write(q); !q.history.published || q.latest.SteadyMS == 0 {
			return fmt.Errorf("the measurement is %+v", q.latest)
		}
		return nil
	})
}

func TestCandidatesThatReachTheLedgerLateAreReadSoon(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	writer, other := h.gateway("writer"), h.gateway("other")
	h.withoutLedger(func() { write(writer, "big") })
	time.Sleep(activeRound)
	h.publish(other)
	writer.history.idleWait = longestIdle // so that the other's measurement is young enough, however slow the test
	devtest.Eventually(t, func() error {
		wait := writer.round()
		if writer.history.published {
			return nil
		}
		if answered := writer.history.ledgerAnswered.Equal(writer.history.lastRound); answered && wait > time.Minute {
			t.Fatalf("the writer waits %v, though no shared measurement has seen its candidate", wait)
		}
		return errors.New("the writer has published no measurement")
	})
	h.wantFound(writer)
}

func TestAllBigKeysFoundWithoutTheLedgerOutliveItsReturn(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	writer, other := h.gateway("writer"), h.gateway("other")
	h.publish(other)
	const count = 500
	h.do("EVAL", "for i = 1, ARGV[1] do redis.call('setrange', 'big:' .. i, 80000, 'x') end return 1", "0", fmt.Sprint(count))
	var names []string
	for i := range count {
		names = append(names, fmt.Sprint("big:", i+1))
	}
	h.withoutLedger(func() { write(writer, names...) })
	h.publish(writer)
	if known := len(writer.meter.notes.Big); known < count {
		t.Errorf("%d of %d big keys are known", known, count)
	}
}

func TestFiguresAndBigKeysPassToANewPrimaryThatMissesAMeasurement(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	q := h.gateway("first")
	write(q, "big")
	h.wantFound(q)
	before := q.latest
	q.meter.notes.Big[0].DB.Addr, q.meter.notes.DBs[0].Addr = "former", "former"
	q.meter.silent = map[Node]*probe{nodeDBsOf(h.Keys)[0].Node: {failure: route.Relocating()}}
	if missed := q.runMeter(nil, waitingWrite{}, 0); missed.Bytes != before.Bytes || missed.Keys != before.Keys {
		t.Errorf("the measurement went from %+v to %+v", before, missed.Measurement)
	}
	q.meter.silent = nil
	h.wantFound(q)
}

func TestOnlyARoundThatCanWaitIsDeferredOnABusyGateway(t *testing.T) {
	h := newHaystack(t)
	for name, c := range map[string]struct {
		change func(*Quota)
		runs   bool
	}{
		"routine":                {func(*Quota) {}, false},
		"few others are running": {func(q *Quota) { q.Routine.running.Add(-1) }, true},
		"credit is running low":  {func(q *Quota) { q.Grew([]byte("k"), q.creditTarget, 0) }, true},
		"credit will expire":     {func(q *Quota) { q.creditExpires = time.Now() }, true},
		"the quota has changed":  {(*Quota).invalidate, true},
		"near the quota":         {func(q *Quota) { q.latest.Bytes = h.config.Quota.MemoryBytes / 4 * 3 }, true},
		"the measurement is old": {func(q *Quota) { q.latestBegan = q.latestBegan.Add(-longestDeferral) }, true},
		"a small write landed":   {func(q *Quota) { q.Done(Receipt{candidates: []string{"k"}}) }, false},
		"a large write landed": {func(q *Quota) {
			q.inFlight.Add(hiddenBytes)
			q.Done(Receipt{Cost: hiddenBytes})
		}, true},
		"a key was renamed": {func(q *Quota) {
			var renamed Receipt
			renamed.MeasureKeys([][]byte{[]byte("big")})
			q.Done(renamed)
		}, true},
		"INFO waits": {func(q *Quota) { q.waiters = []*waiter{{answer: make(chan *refusal.Error, 1)}} }, true},
	} {
		q := h.gateway("only")
		q.settle(t)
		q.Routine = busyGateway()
		c.change(q)
		before := q.history.lastRound
		if wait := q.round(); q.history.lastRound.After(before) != c.runs || !c.runs && wait > retryDeferred {
			t.Errorf("%s: the round ran: %t, and the next is in %s", name, !c.runs, wait)
		}
	}
}

func TestARoundForCreditTakesNoMeasurementByAgeOnABusyGateway(t *testing.T) {
	q := newHaystack(t).gateway("only")
	q.settle(t)
	began := q.latestBegan
	q.Routine = busyGateway()
	time.Sleep(q.backedOff(activeMaxAge)) // The ledger keeps the measurement's age by its node's clock.
	q.roundRequested, q.written = true, true
	if q.round(); q.latestBegan.Sub(began) > activeMaxAge/2 {
		t.Error("a measurement was taken")
	}
}

// settle runs rounds until the quota has a measurement, and credit that will last.
func (q *Quota) settle(t *testing.T) {
	devtest.Eventually(t, func() error {
		q.written = true
		q.round()
		if roomy, settled := q.mayDefer(time.Now()); !roomy || !settled {
			return errors.New("the tenant has yet to settle")
		}
		return nil
	})
}

// busyGateway returns a limit that is used up.
func busyGateway() *RoutineLimit {
	limit := &RoutineLimit{rate: rate.NewLimiter(0, 0)}
	limit.running.Store(fewRounds)
	return limit
}

func TestAMeasurementFromBeforeADeleteRefusesNoWriteAfterIt(t *testing.T) {
	t.Parallel()
	h := newHaystack(t)
	q := h.gateway("only")
	q.Keys = func() *route.Map { return h.Keys }
	q.settle(t)
	before := time.Now()
	q.MayShrink()
	q.prepareRequest(time.Now())
	q.adoptLocked(Measurement{Bytes: h.config.Quota.MemoryBytes + 1, Full: true}, before) // It is another gateway's.
	waiting := make(chan *refusal.Error)
	go func() {
		_, refused := q.Spend(t.Context(), Write{Cost: 1}, time.Minute)
		waiting <- refused
	}()
	devtest.Eventually(t, func() error {
		select {
		case refused := <-waiting:
			if refused != nil {
				t.Errorf("the write got %v", refused)
			}
			return nil
		case <-time.After(10 * time.Millisecond):
			q.round()
			return errors.New("the write waits")
		}
	})
}
