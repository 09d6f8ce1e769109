package clusters

import (
	"cmp"
	"context"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/present"
)

// Memory adds up the memory of the shared clusters, and returns at most limit tenants whose quota could be smaller.
func (s *Service) Memory(ctx context.Context, limit int) (api.FleetMemory, error) {
	clusters, errClusters := s.List(ctx, api.PageRequest{Limit: present.WholeList})
	sizings, err := s.Store.SharedSizings(ctx)
	if err := cmp.Or(errClusters, err); err != nil {
		return api.FleetMemory{}, err
	}
	fleet := api.FleetMemory{Clusters: []api.ClusterMemory{}, Shrinkable: []api.Shrinkable{}}
	for _, c := range clusters.Items {
		if c.Kind == snapshot.KindExternal {
			continue
		}
		fleet.Clusters = append(fleet.Clusters, api.ClusterMemory{
			Cluster:      c.Name,
			PooledMemory: api.PooledMemory{CapacityBytes: c.CapacityBytes, ReservedBytes: c.ReservedBytes, DataBytes: c.DataBytes, LentBytes: c.LentBytes},
		})
		fleet.Total.CapacityBytes += c.CapacityBytes
		fleet.Total.ReservedBytes += c.ReservedBytes
		fleet.Total.DataBytes += c.DataBytes
		fleet.Total.LentBytes += c.LentBytes
	}
	for _, t := range sizings {
		if smaller, ok := t.SmallerMemory(); ok {
			quota := t.Quota.MemoryBytes
			fleet.Shrinkable = append(fleet.Shrinkable, api.Shrinkable{
				Tenant: t.Name, Team: t.Team, QuotaBytes: quota, SuggestedBytes: smaller, FreedBytes: quota - smaller, AdvicePeriod: present.AdvicePeriod(t.Since),
			})
			fleet.ShrinkableBytes += quota - smaller
		}
	}
	slices.SortFunc(fleet.Shrinkable, func(a, b api.Shrinkable) int {
		return cmp.Or(cmp.Compare(b.FreedBytes, a.FreedBytes), cmp.Compare(a.Tenant, b.Tenant))
	})
	fleet.ShrinkableTenants = len(fleet.Shrinkable)
	fleet.Shrinkable = fleet.Shrinkable[:min(limit, len(fleet.Shrinkable))]
	return fleet, nil
}
