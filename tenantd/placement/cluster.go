package placement

import (
	"slices"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

const (
	// DefaultMaxTenants is how many tenants a cluster takes unless told otherwise.
	DefaultMaxTenants = 256

	// dataFraction of maxmemory is for data. The rest is for clients' and replication buffers, and for the
	// moment in which a table of very small keys doubles.
	dataFraction = 0.85
	// slack is how far a tenant's use can exceed its quota between two measurements.
	slack = 1.1
	// overshoot is how far real memory can exceed the quotas. It is slack, and another tenth by which the
	// engine's tables can exceed what is charged for them.
	overshoot = 1.2
	// In cluster mode a database has tables for each slot that holds a key. They take up to slotTableBytes for
	// each slot beyond what is charged, and in all at most maxSlotTableRatio times the quota. On a node with
	// many small tenants that is more than overshoot allows for.
	slotTableBytes, maxSlotTableRatio = 215, 2.4
	// skew allows for keys that spread unevenly. It is how far above its even share a sharded tenant can go on
	// one node of a fully booked cluster. Tenants' extra databases may use this margin up, so that even such a
	// cluster has room for some.
	skew = 1.08
	// overflowFraction of maxmemory is shared by the tenants that pass their cap on a node. It comes out of
	// the room for buffers. That is safe because the other tenants then hold less there than they could.
	overflowFraction = 0.06

	// A database in use costs this many bytes on each node, even when empty.
	clusterDatabaseBytes    = 900_000
	standaloneDatabaseBytes = 10_000

	// nodeOps is roughly how many operations one node serves in a second. rateWeight is the most that quotas
	// of operations add to a cluster's score, in which full memory counts 1. They thus only break near ties.
	nodeOps    = 100_000
	rateWeight = 0.1
)

// Cluster is what planning needs to know about a cluster.
type Cluster struct {
	Name      string
	Kind      snapshot.Kind
	Primaries int
	// NodeMemory is the smallest maxmemory among the nodes.
	NodeMemory int64
	// Databases is how many the nodes have, counting database 0.
	Databases  int
	MaxTenants int
	// Degraded clusters are chosen only when no others will do.
	Degraded bool
	// Stale clusters are never chosen, since what they hold is not known.
	Stale bool

	// These are database numbers. Assigned has each tenant's database 0, and Extra the tenants' other
	// databases. Foreign has those that are in use, but not by a tenant.
	Assigned, Extra, Foreign []int
	// ReservedBytes and ReservedOps add up the tenants' shares of their quotas.
	ReservedBytes, ReservedOps int64
	// NodeUsages has an entry for each tenant whose memory has been measured.
	NodeUsages []NodeUsage
}

// Capacity returns how much memory quota the cluster can hold in all, given
// the databases that it has in use.
func (c Cluster) Capacity() int64 { return c.capacity(len(c.Assigned)) }

func (c Cluster) capacity(tenants int) int64 {
	bookable := c.usable(tenants)
	if c.Kind == snapshot.KindCluster {
		bookable /= skew
	}
	return max(0, int64(bookable)) * int64(c.Primaries)
}

// Overflow returns how much tenants may keep on one node above their caps, between them.
func (c Cluster) Overflow() int64 {
	if c.Kind != snapshot.KindCluster {
		return 0
	}
	return int64(overflowFraction * float64(c.NodeMemory))
}

// usable returns how many bytes, as gateways meter them, one node can hold for so many tenants together.
func (c Cluster) usable(tenants int) float64 {
	overhead := int64(snapshot.FirstTenantDatabase+tenants+len(c.Extra)) * c.databaseBytes()
	free := dataFraction*float64(c.NodeMemory) - float64(overhead)
	if c.Kind != snapshot.KindCluster {
		return free / overshoot
	}
	tables := float64((tenants + len(c.Extra)) * slotTableBytes * keyhash.Slots / max(1, c.Primaries))
	return min(free/overshoot, skew*max((free-tables)/slack, free/(slack+maxSlotTableRatio)))
}

func (c Cluster) databaseBytes() int64 {
	if c.Kind == snapshot.KindCluster {
		return clusterDatabaseBytes
	}
	return standaloneDatabaseBytes
}

// room returns the memory quota that one more tenant could have here.
func (c Cluster) room() int64 {
	tenants := len(c.Assigned) + 1
	return largestFitting(0, c.unreserved(), func(bytes int64) bool { return c.fits(tenants, c.ReservedBytes+bytes) })
}

// unreserved returns what room would return if no tenant were above its cap.
func (c Cluster) unreserved() int64 {
	return max(0, c.capacity(len(c.Assigned)+1)-c.ReservedBytes)
}

// partitionsFor returns how many partitions of a new tenant fit here.
func (c Cluster) partitionsFor(quota int64) int {
	return int(min(c.room(), quota) * keyhash.Partitions / quota)
}

// acceptsTenant reports whether the cluster can take one more tenant of any size.
func (c Cluster) acceptsTenant() bool {
	free := len(c.Assigned)+len(c.Extra)+len(c.Foreign) < c.Databases-snapshot.FirstTenantDatabase
	if !free { // the lists may overlap
		_, free = c.FreeDatabase()
	}
	return free && !c.Stale && len(c.Assigned) < c.MaxTenants
}

// FreeDatabase returns the lowest database that a tenant can be given. Low
// numbers go first because a node never gets a used database's overhead back.
func (c Cluster) FreeDatabase() (number int, ok bool) {
	taken := slices.Concat(c.Assigned, c.Extra, c.Foreign)
	slices.Sort(taken)
	number = snapshot.FirstTenantDatabase
	for _, used := range taken {
		if used == number {
			number++
		}
	}
	return number, number < c.Databases
}

// AddExtra takes a database for a tenant that already has one here, and returns its number. Its error is a
// *Refusal.
//
// It keeps enough numbers free for the cluster to reach MaxTenants, up to half of all numbers. In cluster
// mode, where a database is costly, it also refuses one whose overhead would cut into reserved memory.
func (c *Cluster) AddExtra() (number int, err error) {
	number, free := c.FreeDatabase()
	if !free || snapshot.FirstTenantDatabase+max(len(c.Assigned), min(c.MaxTenants, c.Databases/2))+len(c.Extra)+len(c.Foreign) >= c.Databases {
		return 0, &Refusal{Reason: "cluster " + c.Name + " has no database to spare; an admin can give its nodes more, or lower its max_tenants"}
	}
	if c.Kind == snapshot.KindCluster && float64(c.ReservedBytes) > c.usable(len(c.Assigned)+1)*float64(c.Primaries) {
		return 0, &Refusal{Reason: "cluster " + c.Name + " has no memory left for another database; an admin can move tenants off it"}
	}
	c.Extra = append(slices.Clip(c.Extra), number)
	return number, nil
}

// overheadExceeds reports whether the tenant's database would cost each node more than
// the tenant's share of that node.
func (c Cluster) overheadExceeds(quota int64) bool {
	return quota < int64(c.Primaries)*c.databaseBytes()
}

// score says how loaded the cluster would be with the whole tenant on it.
func (c Cluster) score(quota snapshot.Quota) float64 {
	memory := float64(c.ReservedBytes+quota.MemoryBytes) / float64(max(1, c.capacity(len(c.Assigned)+1)))
	ops := float64(c.ReservedOps + quota.OpsPerSecond)
	return memory + rateWeight*ops/(ops+float64(c.Primaries)*nodeOps)
}

// Reservation returns the part of a memory quota that some of the tenant's
// partitions reserve.
func Reservation(quota int64, partitions int) int64 {
	return (quota*int64(partitions) + keyhash.Partitions - 1) / keyhash.Partitions
}
