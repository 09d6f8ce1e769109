package main

import (
	"math"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func bareValkey(t *testing.T, maxMemory int) endpoint {
	t.Helper()
	bare, err := startBare(t.Context(), devtest.Host(t), maxMemory)
	devtest.Check(t, err)
	return bare
}

func TestEachBoundTreatsItsLimitAsItSays(t *testing.T) {
	for b, want := range map[bound][4]bool{atMost: {true, true, false}, atLeast: {false, true, true}, under: {true, false, false}} {
		for i, value := range []float64{1, 2, 3, math.NaN()} {
			if met := (verdict{value: value, bound: b, limit: 2}).met(); met != want[i] {
				t.Errorf("%v, %s 2: met is %v", value, b, met)
			}
		}
	}
}

func TestZipfFollowsTheRanks(t *testing.T) {
	var drawn [10]float64
	draw := zipf(len(drawn), 0.99)
	for range 200_000 {
		drawn[draw()]++
	}
	if got, want := drawn[0]/drawn[9], math.Pow(10, 0.99); math.Abs(got/want-1) > 0.1 {
		t.Errorf("the first is drawn %.2f times as often as the tenth, want %.2f", got, want)
	}
}

func TestACensusCountsOneApplication(t *testing.T) {
	ctx, other := t.Context(), bareValkey(t, 0)
	own := other.nextDoor()
	devtest.Check(t, store(ctx, other, "key:", 5000))
	devtest.Check(t, store(ctx, own, "key:", 1000))
	use, err := newCensus(ctx, own)
	devtest.Check(t, err)
	bytes, err := use.count(ctx)
	devtest.Check(t, err)
	if each := bytes / 1000; each < valueBytes+32 || each > 2*valueBytes {
		t.Errorf("counted %d bytes for each key", each)
	}
}

func TestANeighboursLossesAreSeen(t *testing.T) {
	ctx, bare := t.Context(), bareValkey(t, 0)
	devtest.Check(t, store(ctx, bare, workingPrefix, 100))
	devtest.Check(t, bare.nodes[0].Do(ctx, "DEL", workingPrefix+"7").Error())
	found, err := countPresent(ctx, bare, 100)
	devtest.Check(t, err)
	if found != 99 {
		t.Errorf("found %d keys, want 99", found)
	}

	devtest.Check(t, bare.nodes[0].Do(ctx, "CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1").Error())
	writes := stream{to: bare, perSecond: 100, command: set("new:", counting())}
	devtest.Check(t, writes.during(ctx, lasting(500*time.Millisecond)))
	if writes.served.Load() != 0 || writes.refusals() == nil {
		t.Errorf("a full server served %d writes, and refused %d", writes.served.Load(), writes.refused.Load())
	}
}
