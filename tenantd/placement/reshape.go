package placement

import (
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
)

// Tenant is what planning needs to know about a tenant that has a place.
type Tenant struct {
	Name       string
	Mode       snapshot.Mode
	Home       string
	Partitions snapshot.PartitionTable
	// QuotaBytes is what it has reserved, and UsedBytes what it was last measured at.
	QuotaBytes, UsedBytes int64
}

func (t Tenant) hasDatabase(cluster string) bool {
	return cluster == t.Home || t.Partitions.Count(cluster) > 0
}

// Reshape spreads a tenant over exactly the given clusters, so that a memory quota
// would fit there, and moves as few partitions as those shares allow. The tenant
// holds its present reservations meanwhile. Its error is a *Refusal.
func Reshape(t Tenant, clusters []Cluster, quota int64) ([]Share, snapshot.PartitionTable, error) {
	limits, names := make([]int, len(clusters)), make([]string, len(clusters))
	var room int64
	var partitions int
	for i, c := range clusters {
		if !t.hasDatabase(c.Name) && !c.acceptsTenant() {
			return nil, nil, &Refusal{Reason: fmt.Sprintf("cluster %s has reached its max_tenants or has no free database", c.Name)}
		}
		bytes := min(quota, c.room()+Reservation(t.QuotaBytes, t.Partitions.Count(c.Name)))
		limits[i] = int(bytes * keyhash.Partitions / quota)
		if limits[i] == 0 {
			return nil, nil, &Refusal{fmt.Sprintf("cluster %s has no room for any part of the tenant", c.Name), Reservation(quota, 1) - bytes}
		}
		names[i], room, partitions = c.Name, room+bytes, partitions+limits[i]
	}
	if partitions < keyhash.Partitions {
		reason := fmt.Sprintf("a memory quota of %s does not fit in the %s that the tenant can have on %s", units.SizeAtLeast(quota), units.SizeAtMost(room), strings.Join(names, ", "))
		return nil, nil, &Refusal{reason, Reservation(quota, keyhash.Partitions-partitions)}
	}
	shares := divideWithin(clusters, limits)
	return shares, reassign(t.Partitions, shares), nil
}

// reassign returns a table with the given shares. Each cluster keeps its first
// partitions, so none both loses and gains.
func reassign(table snapshot.PartitionTable, shares []Share) (next snapshot.PartitionTable) {
	kept, gained := make(map[string]int, len(shares)), slices.Clone(shares)
	for i, share := range shares {
		kept[share.Cluster] = min(share.Partitions, table.Count(share.Cluster))
		gained[i].Partitions -= kept[share.Cluster]
	}
	give := func(cluster string, count int) {
		if last := len(next) - 1; last >= 0 && next[last].Cluster == cluster {
			next[last].Count += count
		} else if count > 0 {
			next = append(next, snapshot.Run{Cluster: cluster, Count: count})
		}
	}
	for _, run := range table {
		stay := min(run.Count, kept[run.Cluster])
		kept[run.Cluster] -= stay
		give(run.Cluster, stay)
		for i, leaving := 0, run.Count-stay; leaving > 0; i++ {
			taken := min(leaving, gained[i].Partitions)
			gained[i].Partitions, leaving = gained[i].Partitions-taken, leaving-taken
			give(gained[i].Cluster, taken)
		}
	}
	return next
}
