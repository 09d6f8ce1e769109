package lending

import (
	"cmp"
	"math"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// gainHalfLife is how quickly a hit-rate curve loses its weight in bids, once its tenant has stopped reading.
const gainHalfLife = 30 * time.Second

// Bid is a tenant's request for the idle memory of one node. The node's hash stores it as JSON.
type Bid struct {
	// Borrowed is the bytes that the tenant has borrowed on the node.
	Borrowed int64 `json:"borrowed,omitempty"`
	// Steps add up to all that the tenant would like to borrow, including Borrowed. The highest gain comes first.
	Steps []Step `json:"steps,omitempty"`
	// Growth is the bytes that the tenant's largest collection on the node would add by doubling its hash table.
	// Tenants that do not borrow post this too, so that room is kept for it.
	Growth int64 `json:"growth,omitempty"`
}

// Step is an amount of memory, and the hits a second that each byte of it would bring.
type Step struct {
	Bytes int64   `json:"bytes"`
	Gain  float32 `json:"gain"`
}

// NewBid returns the bid of a tenant that holds held bytes in all. It asks for only a sixteenth more than that, so
// memory changes hands only as fast as it can be filled. curve may be nil.
func NewBid(quota snapshot.Quota, held int64, curve *usage.Curve, now time.Time) Bid {
	bid := Bid{Borrowed: max(0, held-quota.MemoryBytes)}
	wanted := min(held+held/16, quota.MemoryCeiling()) - quota.MemoryBytes
	if wanted <= 0 {
		return bid
	}
	for _, step := range valueSteps(quota, curve, now) {
		step.Bytes = min(step.Bytes, wanted)
		if step.Bytes > 0 {
			bid.Steps, wanted = append(bid.Steps, step), wanted-step.Bytes
		}
	}
	return bid
}

// valueSteps returns the steps from the quota to the most that the tenant may hold. A step that gains more than
// the one before is merged with it. So a tenant whose hit rate jumps at some size bids that gain for all the
// memory that it needs to get there.
func valueSteps(quota snapshot.Quota, curve *usage.Curve, now time.Time) (steps []Step) {
	// A step that brings no known hits is worth less the further it is above the quota, so that equal tenants get equal parts.
	const least = 1e-15
	for from := quota.MemoryBytes; from < quota.MemoryCeiling(); {
		to := min(int64(float64(from)*math.Cbrt(2))+1, quota.MemoryCeiling())
		hits := hitsAt(curve, to, now) - hitsAt(curve, from, now)
		step := Step{to - from, float32(hits/float64(to-from) + least*float64(quota.MemoryBytes)/float64(from))}
		for last := len(steps) - 1; last >= 0 && steps[last].Gain <= step.Gain; last-- {
			both := steps[last].Bytes + step.Bytes
			step = Step{both, (steps[last].Gain*float32(steps[last].Bytes) + step.Gain*float32(step.Bytes)) / float32(both)}
			steps = steps[:last]
		}
		steps, from = append(steps, step), to
	}
	return steps
}

// hitsAt returns the hits a second that the tenant would have with size bytes. Past the curve's end, each doubling
// is assumed to bring half as much as the one before.
func hitsAt(curve *usage.Curve, size int64, now time.Time) float64 {
	if curve == nil || len(curve.Points) < usage.CurvePoints {
		return 0
	}
	points := curve.Points
	rate := points[0].HitRate
	for i, to := range points[1:] {
		from := points[i]
		part := float64(size-from.MemoryBytes) / float64(to.MemoryBytes-from.MemoryBytes)
		rate += min(max(part, 0), 1) * (to.HitRate - from.HitRate)
	}
	if last, half := points[len(points)-1], points[len(points)-4]; size > last.MemoryBytes {
		missed := 1 - last.HitRate
		rate += min(last.HitRate-half.HitRate, missed) * (1 - float64(last.MemoryBytes)/float64(size))
	}
	return rate * curve.ReadsPerSecond * math.Exp2(-max(now.Sub(curve.MeasuredAt), 0).Seconds()/gainHalfLife.Seconds())
}

// Part returns the bid for a node that has the fraction part of the tenant's bytes.
func (b Bid) Part(part float64) Bid {
	scaled := Bid{Borrowed: int64(part * float64(b.Borrowed))}
	for _, step := range b.Steps {
		scaled.Steps = append(scaled.Steps, Step{int64(math.Ceil(part * float64(step.Bytes))), step.Gain})
	}
	return scaled
}

// Empty reports whether the bid makes no difference to anyone.
func (b Bid) Empty() bool { return b.Borrowed == 0 && len(b.Steps) == 0 && b.Growth == 0 }

// divide gives memory to the steps that gain most. It returns each tenant's bytes, and the bytes that nobody has
// asked for.
func divide(memory int64, bids map[snapshot.TenantID]Bid) (parts map[snapshot.TenantID]int64, left int64) {
	type offer struct {
		Step
		tenant snapshot.TenantID
	}
	var offers []offer
	for tenant, bid := range bids {
		for _, step := range bid.Steps {
			offers = append(offers, offer{step, tenant})
		}
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Or(cmp.Compare(b.Gain, a.Gain), cmp.Compare(a.tenant, b.tenant)) })
	parts, left = make(map[snapshot.TenantID]int64, len(bids)), max(memory, 0)
	for _, o := range offers {
		given := min(o.Bytes, left)
		parts[o.tenant], left = parts[o.tenant]+given, left-given
	}
	return parts, left
}
