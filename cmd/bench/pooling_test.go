package main

import (
	"cmp"
	"math"
	"slices"
	"testing"

	lru "github.com/hashicorp/golang-lru/v2"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestWorkingSetsKeepTheirProportions(t *testing.T) {
	for _, w := range poolWorkloads() {
		if got := float64(w.items()*w.itemBytes()*poolScale) / 1e6; math.Abs(got/float64(w.fullMegabytes)-1) > 0.001 {
			t.Errorf("%s stands for %.0f MB, want %d", w.name, got, w.fullMegabytes)
		}
	}
	if got := summedWorkingSets(poolWorkloads()); math.Abs(float64(got)-426e6) > 1e6 {
		t.Errorf("they add up to %d bytes, want 426 MB", got)
	}
}

func TestALongHistoryLeavesACacheWarm(t *testing.T) {
	const size, reads = 5000, 20_000
	w := poolWorkload{keyBytes: 20, valueBytes: 80, readsPerSecond: 1000, fullMegabytes: 5 * poolScale, exponent: 0.9}
	held, err := lru.New[int, bool](size)
	devtest.Check(t, err)
	for _, read := range longHistory([]poolWorkload{w}, 4*size*w.itemBytes(), 0) {
		held.Add(read.item, true)
	}
	draw := zipf(w.items(), w.exponent)
	hitPercent := func(reads int) float64 {
		found := readCount{reads: reads}
		for range reads {
			item := draw()
			if _, ok := held.Get(item); !ok {
				found.misses++
				held.Add(item, true)
			}
		}
		return found.hitPercent()
	}
	// From cold, or in the wrong order, the first reads hit 12 points less or worse.
	if first, later := hitPercent(reads/2), hitPercent(10*reads); math.Abs(first-later) > 3 {
		t.Errorf("the first reads hit %.1f%%, and later ones %.1f%%", first, later)
	}
}

func TestALongHistoryGoesBackFurtherForAQuietWorkload(t *testing.T) {
	busy := poolWorkload{keyBytes: 20, valueBytes: 80, readsPerSecond: 1_000_000, fullMegabytes: poolScale, exponent: 0.7}
	quiet := busy
	quiet.readsPerSecond = 1
	history := longHistory([]poolWorkload{busy, quiet}, 1000*busy.itemBytes(), 200*busy.itemBytes())
	var items [2]int
	for _, read := range history {
		items[read.workload]++
	}
	if items[0] < 995 || items[0] > 1000 || items[1] != 200 {
		t.Errorf("got %v items, want 1000 and 200", items)
	}
	if !slices.IsSortedFunc(history, func(a, b lastRead) int { return cmp.Compare(b.secondsAgo, a.secondsAgo) }) {
		t.Error("the least recent do not come first")
	}
}

func TestMemoryForTheSameMissesIsInterpolated(t *testing.T) {
	points := []missesAt{{400, 1}, {100, 3}, {50, 7}}
	for percent, want := range map[float64]float64{1: 400, 2: 200, 3: 100, 5: 50 * math.Sqrt2, 7: 50} {
		if got, ok := memoryFor(percent, points); !ok || math.Abs(got-want) > 1e-9 {
			t.Errorf("for %v%%: got %v and %v, want %v", percent, got, ok, want)
		}
	}
	for _, percent := range []float64{0.9, 7.1, math.NaN()} {
		if got, ok := memoryFor(percent, points); ok {
			t.Errorf("for %v%%, which was not measured: got %v", percent, got)
		}
	}
}

func TestOneTenantsLossIsNotHiddenByThePoolsGain(t *testing.T) {
	half := poolCounts{
		{valkeyEach: {1000, 380}, leasehold: {1000, 160}, quotaAlone: {1000, 400}},
		{valkeyEach: {100, 20}, leasehold: {100, 40}, quotaAlone: {100, 25}},
	}
	got := poolResult{halves: [2]poolCounts{half, half}}.verdicts(memoryShares()[0])
	if fewer, worst := got[0], got[1]; math.Abs(fewer.value-50) > 1e-9 || !fewer.met() || worst.value != 15 || worst.met() {
		t.Errorf("got %+v, want 50%% fewer misses and a tenant 15 points down", got)
	}
	if others := half.without(0).total(leasehold); others != (readCount{100, 40}) {
		t.Errorf("without the first: got %+v", others)
	}
}
