package budget

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// evictions records the names of evicted holders.
type evictions []string

func (e *evictions) hold(a *Account, name string, grains int) *Holder {
	h := a.Holder(func() { *e = append(*e, name) })
	h.Set(grains * grain)
	return h
}

func TestTenantOverItsBoundLosesItsLargestHolder(t *testing.T) {
	var evicted evictions
	process := NewProcess(1000*grain, 100*grain)
	a, neighbour := process.Open(), process.Open()
	evicted.hold(neighbour, "neighbour", 90)
	a.Holder(nil).Set(45 * grain)
	if a.Tight() {
		t.Error("it is tight below half")
	}
	large := evicted.hold(a, "large", 40)
	if !a.Tight() || evicted != nil {
		t.Errorf("past half it is tight: %v, and evicted %q", a.Tight(), evicted)
	}
	evicted.hold(a, "small", 20)
	large.Set(80 * grain) // its connection has not yet noticed
	if !slices.Equal(evicted, evictions{"large"}) || a.Used() != 65*grain {
		t.Errorf("evicted %q, leaving %d grains", evicted, a.Used()/grain)
	}
}

func TestProcessOverItsBoundTakesFromTheLargestTenant(t *testing.T) {
	var evicted evictions
	process := NewProcess(100*grain, 1000*grain)
	greedy, modest := process.Open(), process.Open()
	evicted.hold(greedy, "greedy's first", 25)
	evicted.hold(greedy, "greedy's second", 24)
	evicted.hold(greedy, "greedy's third", 23)
	h := evicted.hold(modest, "modest", 5)
	if !greedy.Tight() || modest.Tight() {
		t.Errorf("the greedy one is tight: %v, and the modest one: %v", greedy.Tight(), modest.Tight())
	}
	if h.Set(30 * grain); !slices.Equal(evicted, evictions{"greedy's first"}) {
		t.Errorf("evicted %q", evicted)
	}
}

func TestLessThanAGrainIsNotCounted(t *testing.T) {
	a := NewProcess(grain, grain).Open()
	if a.Holder(nil).Set(grain - 1); a.Used() != 0 || a.Tight() {
		t.Errorf("%d bytes are counted", a.Used())
	}
}

func TestRacingHoldersLeaveNothingCounted(t *testing.T) {
	process := NewProcess(150*grain, 100*grain)
	accounts := []*Account{process.Open(), process.Open(), process.Open()}
	var racers sync.WaitGroup
	for i := range 9 {
		racers.Go(func() {
			for range 200 {
				h := accounts[i%len(accounts)].Holder(func() {})
				for range 5 {
					h.Set(rand.IntN(80 * grain))
				}
				h.Close()
			}
		})
	}
	if racers.Wait(); process.used.Load() != 0 || process.users.Load() != 0 {
		t.Errorf("%d bytes are left, for %d tenants", process.used.Load(), process.users.Load())
	}
}
