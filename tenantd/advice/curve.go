package advice

import (
	"math"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// CurveLife is how long a hit-rate curve is taken to describe a tenant's traffic.
	CurveLife = time.Hour
	// negligibleLoss is the fall in hit rate that counts as no cost.
	negligibleLoss = 0.005
	// worthwhileGain is the least rise in hit rate for which more memory is advised.
	worthwhileGain = 0.02
	// enoughOfGain is the fraction of the possible rise in hit rate that advice aims for. The rest takes the most memory.
	enoughOfGain = 2.0 / 3
)

// Curve is the points of a usage.Curve: all of them, or none.
type Curve []usage.CurvePoint

// Needed returns the memory that the curve's traffic needs. If more memory would help, that is the size to grow to.
// Otherwise it is the smallest size that hits nearly as often as the quota did. The curve must have points.
func (c Curve) Needed() int64 {
	quota := c[usage.QuotaPoint]
	if larger, ok := c.worthGrowingTo(quota.HitRate); ok {
		return larger.MemoryBytes
	}
	return c.firstReaching(quota.HitRate - negligibleLoss).MemoryBytes
}

// worthGrowingTo returns the smallest point that has most of what can be gained over a hit rate.
func (c Curve) worthGrowingTo(from float64) (usage.CurvePoint, bool) {
	possible := c[len(c)-1].HitRate - from
	if possible < worthwhileGain {
		return usage.CurvePoint{}, false
	}
	return c.firstReaching(from + max(worthwhileGain, enoughOfGain*possible)), true
}

// firstReaching returns the smallest point that has at least a hit rate, or else the largest point.
func (c Curve) firstReaching(hitRate float64) usage.CurvePoint {
	for _, point := range c {
		if point.HitRate >= hitRate {
			return point
		}
	}
	return c[len(c)-1]
}

// at interpolates the hit rate at a size. It reports false for one outside the curve.
func (c Curve) at(bytes int64) (float64, bool) {
	i := slices.IndexFunc(c, func(p usage.CurvePoint) bool { return p.MemoryBytes >= bytes })
	switch {
	case i >= 0 && c[i].MemoryBytes == bytes:
		return c[i].HitRate, true
	case i <= 0:
		return 0, false
	}
	below, above := c[i-1], c[i]
	part := math.Log(float64(bytes)/float64(below.MemoryBytes)) / math.Log(float64(above.MemoryBytes)/float64(below.MemoryBytes))
	return below.HitRate + part*(above.HitRate-below.HitRate), true
}
