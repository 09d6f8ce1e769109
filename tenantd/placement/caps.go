package placement

import (
	"sort"

	"example.com/leasehold/internal/snapshot"
)

// Holding is what a tenant keeps on its fullest node of a cluster.
type Holding struct {
	Tenant       snapshot.TenantID
	QuotaBytes   int64
	Partitions   int
	FullestBytes int64
}

// Headroom returns a node's usable memory over the tenants' even shares of it,
// or 0 if nothing is reserved.
func (c Cluster) Headroom() float64 {
	if c.ReservedBytes == 0 {
		return 0
	}
	// A node with no usable memory must not look like one with no cap.
	return max(1, c.usable(len(c.Assigned))) * float64(max(1, c.Primaries)) / float64(c.ReservedBytes)
}

// excessOverCaps returns the memory that tenants hold above their caps, as the quota
// that would reserve as much on each node. Nothing says which node is a
// tenant's fullest, so they are all taken to be the same one.
func (c Cluster) excessOverCaps(tenants int, reserved int64) (bytes int64) {
	usable := max(0, c.usable(tenants))
	for _, h := range c.Holdings {
		part := float64(Reservation(h.QuotaBytes, h.Partitions)) / float64(max(1, reserved))
		limit := int64(min(float64(h.QuotaBytes), part*usable))
		bytes = min(bytes+max(0, h.FullestBytes-limit), MaxMemoryBytes)
	}
	return bytes * int64(c.Primaries)
}

// fits reports whether the cluster has the capacity for a number of tenants
// that reserve so much, besides what they would then hold above their caps.
func (c Cluster) fits(tenants int, reserved int64) bool {
	return reserved+c.excessOverCaps(tenants, reserved) <= c.capacity(tenants)
}

// largestFitting returns most if that fits. Otherwise it returns a size that fits
// while one more byte does not, or else least.
func largestFitting(least, most int64, fits func(int64) bool) int64 {
	if most <= least || fits(most) {
		return max(least, most)
	}
	return least + int64(sort.Search(int(most-least), func(more int) bool { return !fits(least + int64(more) + 1) }))
}
