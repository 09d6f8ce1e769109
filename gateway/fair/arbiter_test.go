package fair

import (
	"math"
	"testing"
	"time"
)

// tenant keeps one command under way on each connection, unless it is held.
type tenant struct {
	turn        Turn
	cluster     string
	connections float64
	// slowness is added to each command's time, whatever others do.
	slowness time.Duration
	hindered bool

	done      float64 // commands since the last run began
	heldTicks int
}

// world is clusters that each serve capacity commands a second, in order of arrival.
type world struct {
	arbiter  Arbiter
	capacity float64
	// batching is the part of the capacity that each millisecond of queue adds.
	batching float64
	// oneGateway puts all tenants in one queue, which is the gateway's.
	oneGateway bool
	tenants    []*tenant
}

const roundTrip = 100 * time.Microsecond

func (t *tenant) rate(queue time.Duration) float64 {
	rate := t.connections / (roundTrip + t.slowness + queue).Seconds()
	if t.turn.Held() {
		return min(rate, t.turn.perSecond)
	}
	return rate
}

// queue returns the wait at which those in a tenant's queue send what can be served.
func (w *world) queue(of *tenant) time.Duration {
	for queue := time.Duration(0); ; queue += time.Microsecond + queue/100 {
		offered := 0.0
		for _, t := range w.tenants {
			if w.oneGateway || t.cluster == of.cluster {
				offered += t.rate(queue)
			}
		}
		if offered <= w.capacity*(1+w.batching*1000*queue.Seconds()) {
			return queue
		}
	}
}

func (w *world) run(length time.Duration) {
	for _, t := range w.tenants {
		t.done, t.heldTicks = 0, 0
	}
	for range length / Tick {
		var loads []Load
		for _, t := range w.tenants {
			queue := w.queue(t)
			rate := t.rate(queue)
			if t.done += rate * Tick.Seconds(); t.turn.Held() {
				t.heldTicks++
			}
			if rate > 0 {
				loads = append(loads, Load{
					Turn: &t.turn, Clusters: []string{t.cluster}, Commands: rate, Work: rate,
					UnderWay: rate * (roundTrip + t.slowness + queue).Seconds(), Queue: queue + t.slowness, Hindered: t.hindered,
				})
			}
		}
		w.arbiter.Judge(loads, w.oneGateway)
	}
}

func TestCrowdedTenantGetsAnEvenPart(t *testing.T) {
	for name, w := range map[string]*world{
		"on a cluster":        {tenants: []*tenant{{connections: 5}, {connections: 200}}},
		"beside two":          {tenants: []*tenant{{connections: 5}, {connections: 200}, {connections: 100}}},
		"in a shared gateway": {tenants: []*tenant{{connections: 5, cluster: "a"}, {connections: 200, cluster: "b"}}, oneGateway: true},
	} {
		w.capacity = 50_000
		w.run(2 * time.Second)
		w.run(20 * time.Second)
		least, most, total := math.Inf(1), 0.0, 0.0
		for _, tenant := range w.tenants {
			least, most, total = min(least, tenant.done), max(most, tenant.done), total+tenant.done
		}
		if used := total / 20 / w.capacity; least < 0.8*most || used < 0.8 {
			t.Errorf("%s: the least served got %.2f of the most, and %.2f of the capacity was used", name, least/most, used)
		}
	}
}

func TestPartsAreEvenInEverySecondWhereLongQueuesAreServedFaster(t *testing.T) {
	few, many := &tenant{connections: 5}, &tenant{connections: 200}
	w := &world{capacity: 20_000, batching: 0.6, tenants: []*tenant{few, many}}
	w.run(2 * time.Second)
	for second := range 20 {
		if w.run(time.Second); few.done < 0.8*many.done {
			t.Errorf("in second %d, one got %.2f of the other", second, few.done/many.done)
		}
	}
}

func TestNobodyIsHeldWithoutACommonQueue(t *testing.T) {
	for name, w := range map[string]*world{
		"nothing is saturated":    {capacity: 1e7, tenants: []*tenant{{connections: 5}, {connections: 200}}},
		"the clusters differ":     {capacity: 50_000, tenants: []*tenant{{connections: 5, cluster: "a", slowness: time.Millisecond}, {connections: 200, cluster: "b"}}},
		"the tenants are alike":   {capacity: 50_000, tenants: []*tenant{{connections: 180}, {connections: 200}}},
		"one is slowed by a rule": {capacity: 50_000, tenants: []*tenant{{connections: 5, slowness: time.Millisecond, hindered: true}, {connections: 200}}},
		"one sends one at a time": {capacity: 50_000, tenants: []*tenant{{connections: 1}, {connections: 200}}},
	} {
		if w.run(10 * time.Second); w.tenants[0].heldTicks+w.tenants[1].heldTicks > 0 {
			t.Errorf("where %s, they were held for %d and %d ticks", name, w.tenants[0].heldTicks, w.tenants[1].heldTicks)
		}
	}
}

func TestHoldingThatDoesNotHelpIsSoonGivenUp(t *testing.T) {
	slow, busy := &tenant{connections: 5, slowness: 100 * time.Millisecond}, &tenant{connections: 200}
	w := &world{capacity: 50_000, tenants: []*tenant{slow, busy}}
	w.run(time.Minute)
	w.run(2 * time.Minute)
	if part := busy.done / 120 / w.capacity; part < 0.98 {
		t.Errorf("the busy tenant got %.3f of the capacity", part)
	}
}

func TestHoldIsLiftedWhenTheCrowdedTenantLeaves(t *testing.T) {
	few, many := &tenant{connections: 5}, &tenant{connections: 200}
	w := &world{capacity: 50_000, tenants: []*tenant{few, many}}
	if w.run(2 * time.Second); !many.turn.Held() {
		t.Fatal("nobody is held")
	}
	few.connections = 0
	if w.run(2 * Tick); many.turn.Held() {
		t.Error("the hold goes on")
	}
}

func TestHeldTenantIsPacedToItsRateAndNeverPastTheLimit(t *testing.T) {
	var turn Turn
	turn.hold(1000)
	began := time.Now()
	now := began
	for range 101 {
		now = now.Add(turn.Wait(now, 10, time.Second))
	}
	if took := now.Sub(began); took < 990*time.Millisecond || took > time.Second {
		t.Errorf("1,000 commands took %v", took)
	}
	if wait := turn.Wait(began, 10, time.Millisecond); wait != time.Millisecond {
		t.Errorf("the wait is %v", wait)
	}
	if turn.hold(0); turn.Held() || turn.Wait(now, 10, time.Second) != 0 {
		t.Error("it still waits once the hold is lifted")
	}
}
