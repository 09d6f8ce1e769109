package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// fleet is every cluster, as placement sees it.
type fleet []placement.Cluster

func readFleet(ctx context.Context, tx store.Tx) (fleet, error) {
	clusters, err := tx.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	loads, err := tx.Loads(ctx)
	if err != nil {
		return nil, err
	}
	holdings, err := tx.Holdings(ctx)
	held := map[int64][]placement.Holding{}
	for _, h := range holdings {
		held[h.ClusterID] = append(held[h.ClusterID], h.Holding)
	}
	f := make(fleet, len(clusters))
	for i, c := range clusters {
		f[i] = c.ForPlanning(loads[c.ID])
		f[i].Holdings = held[c.ID]
	}
	return f, err
}

func (f fleet) named(name string) (placement.Cluster, error) {
	index := slices.IndexFunc(f, func(c placement.Cluster) bool { return c.Name == name })
	if index < 0 {
		return placement.Cluster{}, refuseField(Invalid, "clusters", "there is no cluster named %.80q", name)
	}
	return f[index], nil
}

// place gives a new tenant its placement: on the named clusters, if any.
func place(ctx context.Context, tx store.Tx, tenant *store.Tenant, names []string) error {
	clusters, err := readFleet(ctx, tx)
	if err != nil {
		return err
	}
	named := make([]placement.Cluster, len(names))
	for i, name := range names {
		if named[i], err = clusters.named(name); err != nil {
			return err
		}
		if kind := placement.KindFor(tenant.Mode); named[i].Kind != kind {
			return refuseField(Invalid, "clusters", "%s is of kind %s, and mode %s needs kind %s", name, named[i].Kind, tenant.Mode, kind)
		}
	}
	var shares []placement.Share
	if len(named) > 0 {
		shares, err = placement.Spread(named, tenant.Quota.MemoryBytes)
	} else {
		shares, err = placement.Choose(clusters, tenant.Mode, tenant.Quota)
	}
	if err != nil {
		return refuseField(Conflict, "quota.memory_bytes", "%v", err)
	}
	tenant.Home = slices.MaxFunc(shares, func(a, b placement.Share) int { return cmp.Compare(a.Partitions, b.Partitions) }).Cluster
	for _, share := range shares {
		tenant.Partitions = append(tenant.Partitions, snapshot.Run{Cluster: share.Cluster, Count: share.Partitions})
		tenant.Databases = append(tenant.Databases, store.Database{
			Cluster: share.Cluster, Number: share.Database, Partitions: share.Partitions, UserTag: auth.NewID(),
		})
	}
	return nil
}

// checkResize checks that a tenant's clusters can hold its new memory quota.
func checkResize(ctx context.Context, tx store.Tx, tenant store.Tenant, old int64) error {
	if tenant.Quota.MemoryBytes <= old {
		return nil
	}
	clusters, err := readFleet(ctx, tx)
	if err != nil {
		return err
	}
	var worst *placement.Refusal
	for _, db := range tenant.Databases {
		cluster, err := clusters.named(db.Cluster)
		if err != nil {
			return err
		}
		err = placement.Resize(cluster, tenant.ID, db.Partitions, old, tenant.Quota.MemoryBytes)
		if refusal, ok := errors.AsType[*placement.Refusal](err); ok && (worst == nil || refusal.Shortfall > worst.Shortfall) {
			worst = refusal
		}
	}
	if worst != nil {
		return refuseField(Conflict, "quota.memory_bytes", "%v", worst)
	}
	return nil
}
