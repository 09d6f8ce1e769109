package placement

import (
	"sort"

	"example.com/leasehold/internal/snapshot"
)

// NodeUsage is how much memory a tenant uses on its fullest node of a cluster.
type NodeUsage struct {
	Tenant       snapshot.TenantID
	QuotaBytes   int64
	Partitions   int
	FullestBytes int64
}

// Headroom returns the factor by which a tenant may exceed its even share of a node. It is the nodes' usable
// memory divided by all that is reserved, or 0 if nothing is reserved.
func (c Cluster) Headroom() float64 {
	if c.ReservedBytes == 0 {
		return 0
	}
	// 0 would mean no cap, so a node without usable memory counts as having one byte.
	return max(1, c.usable(len(c.Assigned))) * float64(max(1, c.Primaries)) / float64(c.ReservedBytes)
}

// excessOverCaps returns how much memory tenants would hold above their caps if so much were reserved. It
// counts that excess on every node, because it is not known which node is each tenant's fullest, and they may
// all be the same one.
func (c Cluster) excessOverCaps(tenants int, reserved int64) (bytes int64) {
	usable := max(0, c.usable(tenants))
	for _, h := range c.NodeUsages {
		part := float64(Reservation(h.QuotaBytes, h.Partitions)) / float64(max(1, reserved))
		limit := int64(min(float64(h.QuotaBytes), part*usable))
		bytes = min(bytes+max(0, h.FullestBytes-limit), MaxMemoryBytes)
	}
	return bytes * int64(c.Primaries)
}

// fits reports whether the cluster can hold so many tenants with so much reserved, in addition to what they
// would then hold above their caps.
func (c Cluster) fits(tenants int, reserved int64) bool {
	return reserved+c.excessOverCaps(tenants, reserved) <= c.capacity(tenants)
}

// largestFitting returns most if that fits. Otherwise it returns a size that fits while one more byte does
// not, or least if it finds none.
func largestFitting(least, most int64, fits func(int64) bool) int64 {
	if most <= least || fits(most) {
		return max(least, most)
	}
	return least + int64(sort.Search(int(most-least), func(more int) bool { return !fits(least + int64(more) + 1) }))
}
