package clusters

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	// topTenantsPerNode is how many tenants are listed for each node.
	topTenantsPerNode = 10
	// defaultMinutes is how many minutes of node time are ranked unless the request says otherwise.
	defaultMinutes = 5
)

// TopTenants ranks the tenants of each of a cluster's nodes by their recent node time.
func (s *Service) TopTenants(ctx context.Context, name string, request api.TopTenantsRequest) (api.TopTenants, error) {
	minutes, most := cmp.Or(request.Minutes, defaultMinutes), int(store.KeepNodeTime.Minutes())
	if minutes < 1 || minutes > most {
		return api.TopTenants{}, refusal.Invalid.Errorf("minutes must be from 1 to %d; a tenant's usage history goes further back", most)
	}
	cluster, err := access.Find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return api.TopTenants{}, err
	}
	to := time.Now().UTC()
	from := to.Add(-time.Duration(minutes) * time.Minute).Truncate(time.Minute)
	spent, err := s.Store.TopNodeTimes(ctx, cluster.Name, from, topTenantsPerNode)
	if err != nil {
		return api.TopTenants{}, err
	}
	if request.Node != "" {
		// A node that has just left the cluster can still have figures.
		spent = slices.DeleteFunc(spent, func(t store.NodeTime) bool { return t.Node != request.Node })
		if len(spent) == 0 && !slices.Contains(cluster.Observed.Addrs(), request.Node) {
			return api.TopTenants{}, refusal.NotFound.Errorf("cluster %s has no node %.80q", cluster.Name, request.Node)
		}
	}
	return api.TopTenants{From: from, To: to, Items: present.Whole(spent, func(t store.NodeTime) api.TopTenant {
		return api.TopTenant{
			Node: t.Node, Tenant: t.Tenant, Team: t.Team, NodeTimeMS: present.Milliseconds(t.Micros),
			Share: float64(t.Micros) / float64(to.Sub(from).Microseconds()),
		}
	}).Items}, nil
}
