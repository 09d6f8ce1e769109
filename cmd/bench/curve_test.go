package main

import (
	"math"
	"slices"
	"testing"

	"github.com/google/pprof/profile"

	"example.com/leasehold/internal/usage"
)

func TestACurveIsReadOnlyAtItsPoints(t *testing.T) {
	var curve []usage.CurvePoint
	for i, size := range usage.CurveSizes(curveQuota) {
		curve = append(curve, usage.CurvePoint{MemoryBytes: size, HitRate: float64(i) / 16})
	}
	for size, want := range map[int]float64{curveQuota / 2: 18.75, curveQuota: 37.5, 2 * curveQuota: 56.25, 4 * curveQuota: 75} {
		if got := hitPercentAt(curve, size); got != want {
			t.Errorf("at %d bytes: got %v, want %v", size, got, want)
		}
	}
	if got := hitPercentAt(nil, curveQuota); !math.IsNaN(got) {
		t.Errorf("without a curve: got %v", got)
	}
}

func TestMixedSizesAreMostlySmallAndFixedByItem(t *testing.T) {
	sizes := make([]float64, 50_000)
	for item := range sizes {
		if sizes[item] = float64(mixedBytes(item)); sizes[item] != float64(mixedBytes(item)) {
			t.Fatalf("item %d changed its size", item)
		}
	}
	slices.Sort(sizes)
	if middle, topTenth := median(sizes), sum(sizes[len(sizes)*9/10:])/sum(sizes); math.Abs(middle-200) > 10 || math.Abs(topTenth-0.5) > 0.05 {
		t.Errorf("the median is %v bytes, and the biggest tenth hold %.2f of all", middle, topTenth)
	}
}

func TestTheCurveIsChargedForWhatItCalls(t *testing.T) {
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "alloc_space"}, {Type: "inuse_space"}}}
	add := func(value int64, stack ...string) {
		location := new(profile.Location)
		for _, name := range stack {
			location.Line = append(location.Line, profile.Line{Function: &profile.Function{Name: name}})
		}
		p.Sample = append(p.Sample, &profile.Sample{Location: []*profile.Location{location}, Value: []int64{1000, value}})
	}
	add(90, gatewayPackages+"hotkey.(*Tracker).See", gatewayPackages+"loop.(*Loop).run")
	if part, _ := curvesPart(p, "inuse_space"); !math.IsNaN(part) {
		t.Errorf("with none of the curve's samples: got %v, which could meet a target", part)
	}
	add(10, "runtime.mallocgc", curvePackage+".inner", curvePackage+".Outer", gatewayPackages+"loop.(*Loop).run")
	if part, all := curvesPart(p, "inuse_space"); part != 10 || all != 100 {
		t.Errorf("got %v of %v, want 10 of 100", part, all)
	}
}
