package advice

import (
	"fmt"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

const (
	// memoryMargin is the least ratio of a smaller quota to the memory that the tenant needs.
	memoryMargin = 1.25
	// worthShrinkingTo is the largest fraction of the present quota that is worth advising as a smaller one.
	worthShrinkingTo = 0.75
	// roomToGrow is the least ratio of a larger quota to the memory of the keys that cannot be evicted.
	roomToGrow = 1.5
)

// SmallerMemory returns a smaller memory quota that would have cost nothing in the period, if there is one.
func (t Tenant) SmallerMemory() (int64, bool) {
	// A quota is also a limit on each node, so keys that are spread unevenly need more of it.
	size := roundSize(float64(t.need()) * max(1, t.Skew) * memoryMargin)
	return size, t.Measured && !t.Peaks.RefusedMemory && float64(size) <= worthShrinkingTo*float64(t.Quota.MemoryBytes)
}

// need returns the most memory that the tenant needed in the period. The curve assumes that every key can be evicted, so
// the keys that cannot are added to it, up to the most that the tenant ever held.
func (t Tenant) need() int64 {
	needed, unevictable := t.Peaks.NeededBytes, t.unevictable()
	return max(needed, unevictable, min(needed+unevictable, t.Peaks.MemoryBytes))
}

func (t Tenant) unevictable() int64 {
	if t.Eviction == snapshot.EvictNone {
		return t.Peaks.MemoryBytes
	}
	return t.Peaks.UnevictableBytes
}

func (t Tenant) memory(curve Curve) api.Item {
	quota := t.Quota.MemoryBytes
	item := api.Item{Quota: api.QuotaMemory, Kind: api.AdviceKeep, Current: quota}
	if unevictable := t.unevictable(); float64(unevictable) >= nearlyFull*float64(quota) {
		item.Kind, item.Suggested = api.AdviceRaise, roundSize(roomToGrow*float64(unevictable))
		item.Text = fmt.Sprintf("Keys that cannot be evicted reached %s of the %s quota, and writes are refused when they fill it; %s would leave room.",
			units.Size(unevictable), sizeText(quota), sizeText(item.Suggested))
		return item
	}
	// More memory cannot raise the hit rate of a tenant that never evicts.
	if now, known := curve.at(quota); known && t.Eviction != snapshot.EvictNone {
		if larger, ok := curve.worthGrowingTo(now); ok {
			item.Kind, item.Suggested = api.AdviceRaise, roundSize(float64(larger.MemoryBytes))
			then, _ := curve.at(min(item.Suggested, curve[len(curve)-1].MemoryBytes))
			item.QuotaHitRate, item.HitRate = &now, &then
			item.Text = fmt.Sprintf("At %s you would hit %s instead of %s.", sizeText(item.Suggested), percentText(then), percentText(now))
			return item
		}
	}
	if smaller, ok := t.SmallerMemory(); ok {
		item.Kind, item.Suggested = api.AdviceLower, smaller
		item.Text = fmt.Sprintf("%s would do instead of %s: it needed at most %s.", sizeText(smaller), sizeText(quota), units.Size(t.need()))
		return item
	}
	item.Text = fmt.Sprintf("Keep the memory quota of %s: it held up to %s", sizeText(quota), units.Size(t.Peaks.MemoryBytes))
	switch {
	case t.Peaks.RefusedMemory:
		item.Text += ". Some writes were refused for memory; raise it if that goes on."
	case len(curve) == 0:
		item.Text += ", and there is no curve to say whether more would help."
	default:
		item.Text += fmt.Sprintf(", and needed up to %s.", units.Size(t.need()))
	}
	return item
}

// burst returns the advice on borrowing, or false if there is nothing to say.
func (t Tenant) burst(curve Curve) (api.Item, bool) {
	item := api.Item{Quota: api.QuotaBurstMemory, Kind: api.AdviceBorrowing, Current: t.Quota.MemoryCeiling()}
	if t.Eviction == snapshot.EvictNone && item.Current > t.Quota.MemoryBytes {
		item.Kind = api.AdviceCannotBorrow
		item.Text = fmt.Sprintf("The burst of %s has no effect: borrowed memory holds only keys that may be evicted, and the eviction policy is none.",
			sizeText(item.Current))
		return item, true
	}
	item.Text = fmt.Sprintf("It borrows %s, which it gives back when others need it.", units.Size(t.BorrowedBytes))
	alone, knownAlone := curve.at(t.Quota.MemoryBytes)
	held, knownHeld := curve.at(t.HeldBytes)
	if knownAlone && knownHeld {
		item.QuotaHitRate, item.HitRate = &alone, &held
		item.Text += fmt.Sprintf(" You hit %s with the %s that it holds, and would hit %s with the quota alone.",
			percentText(held), units.Size(t.HeldBytes), percentText(alone))
	}
	return item, t.BorrowedBytes > 0
}

// roundSize rounds up to one of 1, 2, 3, 4, 6, 8, 12, 16, 24... MiB.
func roundSize(bytes float64) int64 {
	const mib = 1 << 20
	for size := int64(mib); ; size *= 2 {
		if float64(size) >= bytes || size >= 1<<60 {
			return size
		}
		if between := size + size/2; size > mib && float64(between) >= bytes {
			return between
		}
	}
}

// sizeText gives a quota without a needless decimal.
func sizeText(bytes int64) string { return strings.Replace(units.Size(bytes), ".0 ", " ", 1) }

func percentText(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }
