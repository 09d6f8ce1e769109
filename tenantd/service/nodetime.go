package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/tenantd/store"
)

const (
	// topTenants is how many tenants are listed for each node.
	topTenants = 10
	// usualMinutes is how far back they are ranked by default.
	usualMinutes = 5
)

// TopTenantsRequest selects whose node time to rank. Each field is optional.
type TopTenantsRequest struct {
	Node    string `query:"node" doc:"List only this node's, by its address."`
	Minutes int    `query:"minutes" doc:"How far back to look, from 1 to 15. 5 by default."`
}

// TopTenants are those that have taken most of the time of a cluster's nodes.
type TopTenants struct {
	From  time.Time   `json:"from" doc:"Rounded down to a whole minute."`
	To    time.Time   `json:"to"`
	Items []TopTenant `json:"items" nullable:"false" doc:"By node, and then the most node time first. A node has up to 10."`
}

// TopTenant is one tenant's node time on one node.
type TopTenant struct {
	Node       string  `json:"node"`
	Tenant     string  `json:"tenant"`
	Team       string  `json:"team"`
	NodeTimeMS float64 `json:"node_time_ms"`
	Share      float64 `json:"share" doc:"The part of the time between from and to, where 1 is all of it."`
}

// TopTenants ranks the tenants of each of a cluster's nodes by their recent node time.
func (s *Service) TopTenants(ctx context.Context, name string, request TopTenantsRequest) (TopTenants, error) {
	minutes, most := cmp.Or(request.Minutes, usualMinutes), int(store.KeepNodeTime.Minutes())
	if minutes < 1 || minutes > most {
		return TopTenants{}, refuse(Invalid, "minutes must be from 1 to %d; a tenant's usage history goes further back", most)
	}
	cluster, err := find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return TopTenants{}, err
	}
	to := time.Now().UTC()
	from := to.Add(-time.Duration(minutes) * time.Minute).Truncate(time.Minute)
	spent, err := s.Store.TopNodeTimes(ctx, cluster.Name, from, topTenants)
	if err != nil {
		return TopTenants{}, err
	}
	if request.Node != "" {
		// A node that has just left the cluster can still have figures.
		spent = slices.DeleteFunc(spent, func(t store.NodeTime) bool { return t.Node != request.Node })
		if len(spent) == 0 && !slices.Contains(cluster.Observed.Addrs(), request.Node) {
			return TopTenants{}, refuse(NotFound, "cluster %s has no node %.80q", cluster.Name, request.Node)
		}
	}
	return TopTenants{from, to, whole(spent, func(t store.NodeTime) TopTenant {
		return TopTenant{t.Node, t.Tenant, t.Team, fromMicros(t.Micros), float64(t.Micros) / float64(to.Sub(from).Microseconds())}
	}).Items}, nil
}
