package feed

import (
	"slices"

	"example.com/leasehold/internal/snapshot"
)

// lending says which pools must know of each tenant that borrows memory. Any gateway that writes to a cluster
// must be able to take borrowed memory back there, since the borrower's own gateways may all be down. So a
// borrower is in the snapshot of every pool that serves a tenant of its clusters. Its credentials are left
// out, so that its clients cannot sign in there.
type lending struct {
	// clusters are those that have a borrower.
	clusters map[string]bool
	// pools has, for each borrower, the sorted names of the pools that serve any tenant of its clusters.
	pools map[snapshot.TenantID][]string
}

func lendingOf(tenants map[snapshot.TenantID]*tenantEntry) lending {
	l := lending{clusters: map[string]bool{}, pools: map[snapshot.TenantID][]string{}}
	writers := map[string][]string{}
	for _, t := range tenants {
		for _, cluster := range t.clusters {
			writers[cluster] = union(writers[cluster], t.pools)
		}
	}
	for id, t := range tenants {
		if t.withoutCredentials == nil {
			continue
		}
		for _, cluster := range t.clusters {
			l.clusters[cluster], l.pools[id] = true, union(l.pools[id], writers[cluster])
		}
	}
	return l
}

// union adds to a sorted list the names that it lacks.
func union(sorted, more []string) []string {
	for _, name := range more {
		if at, found := slices.BinarySearch(sorted, name); !found {
			sorted = slices.Insert(sorted, at, name)
		}
	}
	return sorted
}

// changedSince returns the borrowers whose list of pools differs from that in old.
func (l lending) changedSince(old lending) (changed []snapshot.TenantID) {
	for id, pools := range l.pools {
		if !slices.Equal(pools, old.pools[id]) {
			changed = append(changed, id)
		}
	}
	return changed
}
