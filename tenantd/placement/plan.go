package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
)

// MaxMemoryBytes is the largest quota that the arithmetic here can take.
const MaxMemoryBytes = 1 << 50

// aboveCaps explains why less is free than capacity and reservations suggest.
const aboveCaps = ", counting what tenants hold on one node above the caps that they would have"

// Share is a tenant's part of one cluster.
type Share struct {
	Cluster    string
	Database   int
	Partitions int
}

// Refusal says why a tenant does not fit.
type Refusal struct {
	Reason string
	// Shortfall is how much of the memory quota does not fit.
	Shortfall int64
}

func (r *Refusal) Error() string {
	if r.Shortfall == 0 {
		return r.Reason
	}
	return fmt.Sprintf("%s: short by %s (%d bytes)", r.Reason, units.Size(r.Shortfall), r.Shortfall)
}

// KindFor returns the kind of cluster that holds tenants of a mode.
func KindFor(mode snapshot.Mode) snapshot.Kind {
	if mode == snapshot.ModeSingle {
		return snapshot.KindStandalone
	}
	return snapshot.KindCluster
}

// ModeFor returns the mode of the tenants on a kind of shared cluster.
func ModeFor(kind snapshot.Kind) snapshot.Mode {
	if kind == snapshot.KindStandalone {
		return snapshot.ModeSingle
	}
	return snapshot.ModeSharded
}

// MaxClusters returns how many clusters a tenant of a mode can span.
func MaxClusters(mode snapshot.Mode) int {
	if mode == snapshot.ModeSingle {
		return 1
	}
	return snapshot.MaxClustersPerTenant
}

// Choose places a tenant on the least loaded cluster that holds all of it, or else on the fewest clusters
// that hold it together. It avoids clusters where the database's overhead would exceed the quota, and avoids
// degraded ones even more. Its error is a *Refusal.
func Choose(clusters []Cluster, mode snapshot.Mode, quota snapshot.Quota) ([]Share, error) {
	kind, bytes := KindFor(mode), quota.MemoryBytes
	suitable := filter(clusters, func(c Cluster) bool { return c.Kind == kind })
	if len(suitable) == 0 {
		return nil, &Refusal{fmt.Sprintf("mode %s needs a cluster of kind %s, and none is registered", mode, kind), bytes}
	}
	open := filter(suitable, Cluster.acceptsTenant)
	if len(open) == 0 {
		return nil, &Refusal{fmt.Sprintf("every cluster of kind %s has reached its max_tenants, has no free database or is waiting to be recovered", kind), bytes}
	}
	healthy := filter(open, func(c Cluster) bool { return !c.Degraded })
	proportionate := filter(healthy, func(c Cluster) bool { return !c.overheadExceeds(bytes) })

	var chosen []Cluster
	for _, candidates := range [][]Cluster{proportionate, healthy, open} {
		chosen = pick(candidates, quota, MaxClusters(mode))
		if partitionsFor(chosen, bytes) >= keyhash.Partitions {
			return divide(chosen, bytes), nil
		}
	}
	return nil, tooLarge(chosen, bytes)
}

// ChooseMode is Choose for a tenant that asks for no mode. It prefers single, which restricts no command,
// unless only sharded has room on healthy clusters.
func ChooseMode(clusters []Cluster, quota snapshot.Quota) (snapshot.Mode, []Share, error) {
	var nearest *Refusal
	for _, candidates := range [][]Cluster{filter(clusters, func(c Cluster) bool { return !c.Degraded }), clusters} {
		nearest = nil
		for _, mode := range []snapshot.Mode{snapshot.ModeSingle, snapshot.ModeSharded} {
			shares, err := Choose(candidates, mode, quota)
			refusal, refused := errors.AsType[*Refusal](err)
			if !refused {
				return mode, shares, nil
			}
			// The refusal to report is the one with the smallest shortfall, among the kinds of cluster that
			// exist.
			registered := slices.ContainsFunc(clusters, func(c Cluster) bool { return c.Kind == KindFor(mode) })
			if registered && (nearest == nil || refusal.Shortfall <= nearest.Shortfall) {
				nearest = refusal
			}
		}
	}
	return "", nil, cmp.Or(nearest, &Refusal{"a tenant needs a cluster of kind standalone or cluster, and none is registered", quota.MemoryBytes})
}

// Spread places a tenant on every one of the given clusters. Its error is a *Refusal.
func Spread(clusters []Cluster, quota int64) ([]Share, error) {
	for _, c := range clusters {
		if !c.acceptsTenant() {
			return nil, &Refusal{fmt.Sprintf("cluster %s has reached its max_tenants or has no free database", c.Name), quota / int64(len(clusters))}
		}
	}
	if partitionsFor(clusters, quota) < keyhash.Partitions {
		return nil, tooLarge(clusters, quota)
	}
	for _, c := range clusters {
		if c.partitionsFor(quota) == 0 {
			return nil, &Refusal{fmt.Sprintf("cluster %s has no room for any part of the tenant", c.Name), Reservation(quota, 1) - c.room()}
		}
	}
	return divide(clusters, quota), nil
}

// LedgerHost returns a share with no partitions, on the shared cluster that has the
// fewest tenants. It is the home of a tenant whose keys are on an external cluster.
// Its error is a *Refusal.
func LedgerHost(clusters []Cluster) (Share, error) {
	open := filter(clusters, func(c Cluster) bool { return c.Kind != snapshot.KindExternal && c.acceptsTenant() && !c.Degraded })
	if len(open) == 0 {
		return Share{}, &Refusal{Reason: "the tenant's ledger needs a shared cluster that is healthy and can take a tenant, and there is none"}
	}
	host := slices.MinFunc(open, func(a, b Cluster) int { return cmp.Compare(len(a.Assigned), len(b.Assigned)) })
	number, _ := host.FreeDatabase()
	return Share{Cluster: host.Name, Database: number}, nil
}

// Resize checks that a cluster can hold its partitions of a tenant whose
// memory quota changes. Its error is a *Refusal.
func Resize(c Cluster, tenant snapshot.TenantID, partitions int, from, to int64) error {
	held := Reservation(from, partitions)
	c.NodeUsages = slices.Clone(c.NodeUsages)
	own := slices.IndexFunc(c.NodeUsages, func(h NodeUsage) bool { return h.Tenant == tenant })
	most := largestFitting(from, to, func(quota int64) bool {
		if own >= 0 {
			c.NodeUsages[own].QuotaBytes = quota
		}
		growth := Reservation(quota, partitions) - held
		return growth == 0 || c.fits(len(c.Assigned), c.ReservedBytes+growth)
	})
	if most >= to {
		return nil
	}
	free := Reservation(most, partitions) - held
	reason := fmt.Sprintf("cluster %s would have to reserve %s more and has %s free", c.Name, units.SizeAtLeast(Reservation(to, partitions)-held), units.SizeAtMost(free))
	if free < c.Capacity()-c.ReservedBytes {
		reason += aboveCaps
	}
	return &Refusal{reason, to - most}
}

// pick returns the clusters to use, or the roomiest if even they fall short.
func pick(candidates []Cluster, quota snapshot.Quota, limit int) []Cluster {
	bytes := quota.MemoryBytes
	if whole := filter(candidates, func(c Cluster) bool { return c.room() >= bytes }); len(whole) > 0 {
		return []Cluster{slices.MinFunc(whole, func(a, b Cluster) int { return cmp.Compare(a.score(quota), b.score(quota)) })}
	}
	var chosen []Cluster
	for _, c := range slices.SortedStableFunc(slices.Values(candidates), func(a, b Cluster) int { return cmp.Compare(b.room(), a.room()) }) {
		if len(chosen) == limit || c.room() == 0 || partitionsFor(chosen, bytes) >= keyhash.Partitions {
			break
		}
		chosen = append(chosen, c)
	}
	return chosen
}

// divide shares out the partitions in proportion to the clusters' primaries, as far as each has room.
// Together the clusters must have room for all.
func divide(clusters []Cluster, quota int64) []Share {
	limits := make([]int, len(clusters))
	for i, c := range clusters {
		limits[i] = c.partitionsFor(quota)
	}
	return divideWithin(clusters, limits)
}

// divideWithin is divide, given the most partitions that each cluster can take.
func divideWithin(clusters []Cluster, limits []int) []Share {
	shares := make([]Share, len(clusters))
	for i, c := range clusters {
		number, _ := c.FreeDatabase()
		shares[i] = Share{Cluster: c.Name, Database: number}
	}
	if len(shares) == 1 {
		shares[0].Partitions = keyhash.Partitions
		return shares
	}
	for range keyhash.Partitions {
		best := -1
		for i, c := range clusters {
			if shares[i].Partitions < limits[i] &&
				(best < 0 || shares[i].Partitions*clusters[best].Primaries < shares[best].Partitions*c.Primaries) {
				best = i
			}
		}
		shares[best].Partitions++
	}
	return shares
}

func tooLarge(clusters []Cluster, quota int64) *Refusal {
	var room, unreserved int64
	names := make([]string, len(clusters))
	for i, c := range clusters {
		room, unreserved = room+c.room(), unreserved+c.unreserved()
		names[i] = c.Name
	}
	// Room is taken in whole partitions, so a little less than all of it fits.
	most := largestFitting(0, min(room, quota), func(bytes int64) bool { return partitionsFor(clusters, bytes) >= keyhash.Partitions })
	if len(clusters) == 0 {
		return &Refusal{"no cluster has memory left to reserve", quota}
	}
	reason := fmt.Sprintf("a memory quota of %s does not fit in the %s free on %s", units.SizeAtLeast(quota), units.SizeAtMost(room), strings.Join(names, ", "))
	if room < unreserved {
		reason += aboveCaps
	}
	return &Refusal{reason, quota - most}
}

func partitionsFor(clusters []Cluster, quota int64) (count int) {
	for _, c := range clusters {
		count += c.partitionsFor(quota)
	}
	return count
}

func filter(clusters []Cluster, keep func(Cluster) bool) []Cluster {
	return slices.DeleteFunc(slices.Clone(clusters), func(c Cluster) bool { return !keep(c) })
}
