package lending

import (
	"testing"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

const mib = 1 << 20

var testQuota = snapshot.Quota{MemoryBytes: 16 * mib, BurstMemoryBytes: 1024 * mib}

func curveOf(readsPerSecond float64, at time.Time, rate func(mebibytes float64) float64) *usage.Curve {
	curve := &usage.Curve{MeasuredAt: at, ReadsPerSecond: readsPerSecond}
	for _, size := range usage.CurveSizes(testQuota.MemoryBytes) {
		curve.Points = append(curve.Points, usage.CurvePoint{MemoryBytes: size, HitRate: rate(float64(size) / mib)})
	}
	return curve
}

// settled lets two tenants fill whatever they are given of 64 MiB, and returns what each has borrowed in the end.
func settled(curves [2]*usage.Curve, borrowed [2]int64, now time.Time) [2]int64 {
	for range 100 {
		bids := map[snapshot.TenantID]Bid{}
		for i, curve := range curves {
			bids[snapshot.TenantID(i)] = NewBid(testQuota, testQuota.MemoryBytes+borrowed[i], curve, now)
		}
		parts, _ := divide(64*mib, bids)
		borrowed = [2]int64{parts[0], parts[1]}
	}
	return borrowed
}

func TestScarceMemoryGoesToWhoeverGainsMostHits(t *testing.T) {
	now := time.Now()
	rising := func(size float64) float64 { return size / 128 }
	full := func(size float64) float64 { return min(size/32, 1) }
	jumping := func(size float64) float64 { return float64(min(int(size)/64, 1)) }
	for name, c := range map[string]struct {
		curves      [2]*usage.Curve
		least, most int64 // that the second gets, in MiB, although the first has it all at the start
	}{
		"it reads more":                {[2]*usage.Curve{curveOf(100, now, rising), curveOf(200, now, rising)}, 64, 64},
		"it reads less":                {[2]*usage.Curve{curveOf(200, now, rising), curveOf(100, now, rising)}, 0, 0},
		"its keys fit in 32 MiB":       {[2]*usage.Curve{curveOf(100, now, rising), curveOf(100, now, full)}, 15, 17},
		"it gains nothing until 64":    {[2]*usage.Curve{curveOf(100, now, rising), curveOf(100, now, jumping)}, 47, 49},
		"the first has fallen idle":    {[2]*usage.Curve{curveOf(1000, now.Add(-10*time.Minute), rising), curveOf(10, now, rising)}, 64, 64},
		"the first has no curve":       {[2]*usage.Curve{nil, curveOf(1, now, rising)}, 64, 64},
		"neither has a curve, so even": {[2]*usage.Curve{nil, {}}, 28, 36},
	} {
		got := settled(c.curves, [2]int64{64 * mib, 0}, now)
		if got[0]+got[1] != 64*mib || got[1] < c.least*mib || got[1] > c.most*mib {
			t.Errorf("%s: they borrow %d and %d MiB", name, got[0]/mib, got[1]/mib)
		}
	}
}

func TestABidStopsAtTheCeilingAndNearWhatIsHeld(t *testing.T) {
	for held, want := range map[int64]int64{8 * mib: 0, 16 * mib: mib, 160 * mib: 154 * mib, 1000 * mib: 1008 * mib, 2000 * mib: 1008 * mib} {
		parts, _ := divide(1<<40, map[snapshot.TenantID]Bid{1: NewBid(testQuota, held, nil, time.Now())})
		if parts[1] != want {
			t.Errorf("a tenant that holds %d MiB asks for %d bytes, want %d", held/mib, parts[1], want)
		}
	}
}
