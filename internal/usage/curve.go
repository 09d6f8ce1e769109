package usage

import (
	"math"
	"time"
)

// CurvePoints is the number of sizes in a Curve: three for each doubling, from a quarter of the memory quota to eight times it.
const CurvePoints = 16

// QuotaPoint is the place of the quota itself among those sizes.
const QuotaPoint = 6

// CurveSizes returns the sizes for a memory quota, in rising order.
func CurveSizes(quota int64) (sizes [CurvePoints]int64) {
	for i := range sizes {
		sizes[i] = int64(math.Round(float64(quota) * math.Exp2(float64(i)/3-2)))
	}
	return sizes
}

// Curve is the hit rate that a tenant's recent reads would have had with other amounts of
// memory, if the least recently used keys were evicted.
type Curve struct {
	MeasuredAt     time.Time `json:"measured_at"`
	ReadsPerSecond float64   `json:"reads_per_second"`
	// Points are at the CurveSizes of the quota that the tenant had then, and their hit
	// rates never fall. There are none where there was too little traffic to tell.
	Points []CurvePoint `json:"points,omitempty"`
	// OtherUsesBytes is the least size, up to the quota, at which the commands that are neither hits nor misses would
	// find their keys nearly as often as with the quota. Those are scripts, GETEX, INCR, SISMEMBER and the like.
	OtherUsesBytes int64 `json:"other_uses_bytes,omitempty"`
	// Provisional says that many reads were of keys last used before sampling began, so that the smaller sizes are partly guessed.
	Provisional bool `json:"provisional,omitempty"`
}

// CurvePoint is a hit rate, from 0 to 1, at one size.
type CurvePoint struct {
	MemoryBytes int64   `json:"memory_bytes"`
	HitRate     float64 `json:"hit_rate"`
}
