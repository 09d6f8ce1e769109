package placement

import (
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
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
		if !t.hasDatabase(c.Name) && !c.open() {
			return nil, nil, &Refusal{Reason: fmt.Sprintf("cluster %s has reached its max_tenants or has no free database", c.Name)}
		}
		bytes := min(quota, c.room()+Reservation(t.QuotaBytes, t.Partitions.Count(c.Name)))
		if limits[i] = int(bytes * keyhash.Partitions / quota); limits[i] == 0 {
			return nil, nil, &Refusal{fmt.Sprintf("cluster %s has no room for any part of the tenant", c.Name), Reservation(quota, 1) - bytes}
		}
		names[i], room, partitions = c.Name, room+bytes, partitions+limits[i]
	}
	if partitions < keyhash.Partitions {
		reason := fmt.Sprintf("a memory quota of %s does not fit in the %s that the tenant can have on %s", size(quota), size(room), strings.Join(names, ", "))
		return nil, nil, &Refusal{reason, Reservation(quota, keyhash.Partitions-partitions)}
	}
	shares := divideWithin(clusters, limits)
	return shares, reassign(t.Partitions, shares), nil
}

// reassign returns a table with the given shares. Each cluster keeps its first
// partitions, so none both loses and gains.
func reassign(table snapshot.PartitionTable, shares []Share) (next snapshot.PartitionTable) {
	owners, wanted := table.Expand(), make(map[string]int, len(shares))
	for _, share := range shares {
		wanted[share.Cluster] = share.Partitions
	}
	for i, owner := range owners {
		if wanted[owner] == 0 {
			owners[i] = ""
		} else {
			wanted[owner]--
		}
	}
	for _, owner := range owners {
		if owner == "" {
			owner = shares[slices.IndexFunc(shares, func(s Share) bool { return wanted[s.Cluster] > 0 })].Cluster
			wanted[owner]--
		}
		if len(next) == 0 || next[len(next)-1].Cluster != owner {
			next = append(next, snapshot.Run{Cluster: owner})
		}
		next[len(next)-1].Count++
	}
	return next
}
