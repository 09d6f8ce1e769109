// Package fleet reads all clusters in the form that package placement needs, and checks requests against them.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// Clusters is every cluster, as placement sees it.
type Clusters []placement.Cluster

// Named returns the cluster with a name. If there is none, the refusal blames the given request field.
func (f Clusters) Named(field, name string) (placement.Cluster, error) {
	index := slices.IndexFunc(f, func(c placement.Cluster) bool { return c.Name == name })
	if index < 0 {
		return placement.Cluster{}, refusal.Invalid.FieldErrorf(field, "there is no cluster named %.80q", name)
	}
	return f[index], nil
}

// Resize checks whether a tenant's clusters can hold a new memory quota, and changes nothing. It returns the refusal of
// the cluster that is furthest short, or nil.
func (f Clusters) Resize(tenant store.Tenant, quota int64) (worst *placement.Refusal) {
	for _, db := range tenant.Databases {
		cluster, _ := f.Named("", db.Cluster) // A database's cluster always exists.
		if cluster.Kind == snapshot.KindExternal || db.Leaving || quota <= tenant.Quota.MemoryBytes {
			continue
		}
		err := placement.Resize(cluster, tenant.ID, db.Partitions, tenant.Quota.MemoryBytes, quota)
		if refused, ok := errors.AsType[*placement.Refusal](err); ok && (worst == nil || refused.Shortfall > worst.Shortfall) {
			worst = refused
		}
	}
	return worst
}

// Read returns every cluster, with what tenants have reserved and what they use on it.
func Read(ctx context.Context, r store.Reader) (Clusters, error) {
	clusters, err := r.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	loads, err := r.Loads(ctx)
	if err != nil {
		return nil, err
	}
	holdings, err := r.NodeUsages(ctx)
	held := map[int64][]placement.NodeUsage{}
	for _, h := range holdings {
		held[h.ClusterID] = append(held[h.ClusterID], h.NodeUsage)
	}
	f := make(Clusters, len(clusters))
	for i, c := range clusters {
		f[i] = c.ForPlanning(loads[c.ID])
		f[i].NodeUsages = held[c.ID]
	}
	return f, err
}

// LargestShare returns the name of the cluster that has the most partitions.
func LargestShare(shares []placement.Share) string {
	return slices.MaxFunc(shares, func(a, b placement.Share) int { return cmp.Compare(a.Partitions, b.Partitions) }).Cluster
}

// CheckNoneStale refuses work on a cluster that is marked stale, since tenantd does not change such a cluster's nodes.
func CheckNoneStale(ctx context.Context, r store.Reader, clusters []string) error {
	stale, err := r.StaleClusters(ctx, clusters)
	if len(stale) > 0 {
		return refusal.Conflict.Errorf("%s", provision.StaleWarning(stale[0]))
	}
	return err
}
