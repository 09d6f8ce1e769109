package service

import (
	"cmp"
	"context"
	"slices"

	"example.com/leasehold/internal/snapshot"
)

// FleetMemory is what becomes of the shared clusters' memory.
type FleetMemory struct {
	Total             PooledMemory    `json:"total"`
	Clusters          []ClusterMemory `json:"clusters" nullable:"false" doc:"By name, without the external ones."`
	Shrinkable        []Shrinkable    `json:"shrinkable" nullable:"false" doc:"The tenants whose memory quotas could be smaller at no cost, those that would free most first, up to the limit."`
	ShrinkableTenants int             `json:"shrinkable_tenants" doc:"How many there are in all."`
	ShrinkableBytes   int64           `json:"shrinkable_bytes" doc:"What they would all free."`
}

// PooledMemory is the memory of one cluster, or of all.
type PooledMemory struct {
	CapacityBytes int64 `json:"capacity_bytes" doc:"The memory quota that it can hold."`
	ReservedBytes int64 `json:"reserved_bytes" doc:"Booked by tenants' quotas."`
	DataBytes     int64 `json:"data_bytes" doc:"Used by tenants' keys, as last measured. A sharded tenant's are divided by its partitions."`
	LentBytes     int64 `json:"lent_bytes" doc:"The part of data_bytes that is borrowed."`
}

// ClusterMemory is one cluster's part of a FleetMemory.
type ClusterMemory struct {
	Cluster string `json:"cluster"`
	PooledMemory
}

// Shrinkable is a tenant that is advised to lower its memory quota.
type Shrinkable struct {
	Tenant         string `json:"tenant"`
	Team           string `json:"team"`
	QuotaBytes     int64  `json:"quota_bytes"`
	SuggestedBytes int64  `json:"suggested_bytes"`
	FreedBytes     int64  `json:"freed_bytes"`
	AdvicePeriod
}

// FleetMemory adds up the shared clusters, and lists at most limit of the tenants that could shrink.
func (s *Service) FleetMemory(ctx context.Context, limit int) (FleetMemory, error) {
	clusters, errClusters := s.Clusters(ctx, PageRequest{Limit: WholeList})
	sizings, err := s.Store.SharedSizings(ctx)
	if err := cmp.Or(errClusters, err); err != nil {
		return FleetMemory{}, err
	}
	fleet := FleetMemory{Clusters: []ClusterMemory{}, Shrinkable: []Shrinkable{}}
	for _, c := range clusters.Items {
		if c.Kind == snapshot.KindExternal {
			continue
		}
		fleet.Clusters = append(fleet.Clusters, ClusterMemory{c.Name, PooledMemory{c.CapacityBytes, c.ReservedBytes, c.DataBytes, c.LentBytes}})
		fleet.Total.CapacityBytes += c.CapacityBytes
		fleet.Total.ReservedBytes += c.ReservedBytes
		fleet.Total.DataBytes += c.DataBytes
		fleet.Total.LentBytes += c.LentBytes
	}
	for _, t := range sizings {
		if smaller, ok := t.SmallerMemory(); ok {
			quota := t.Quota.MemoryBytes
			fleet.Shrinkable = append(fleet.Shrinkable, Shrinkable{t.Name, t.Team, quota, smaller, quota - smaller, advicePeriod(t.Since)})
			fleet.ShrinkableBytes += quota - smaller
		}
	}
	slices.SortFunc(fleet.Shrinkable, func(a, b Shrinkable) int {
		return cmp.Or(cmp.Compare(b.FreedBytes, a.FreedBytes), cmp.Compare(a.Tenant, b.Tenant))
	})
	fleet.ShrinkableTenants = len(fleet.Shrinkable)
	fleet.Shrinkable = fleet.Shrinkable[:min(limit, len(fleet.Shrinkable))]
	return fleet, nil
}
