package service

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// Cluster is a registered deployment. It never includes the password.
type Cluster struct {
	Name          string        `json:"name"`
	Kind          snapshot.Kind `json:"kind" enum:"cluster,standalone,external"`
	Addrs         []string      `json:"addrs" nullable:"false" doc:"The addresses that it was registered with."`
	Username      string        `json:"username"`
	TLS           bool          `json:"tls"`
	Sentinel      *Sentinel     `json:"sentinel,omitempty"`
	Nodes         []Node        `json:"nodes" nullable:"false" doc:"Every node known."`
	Tenants       int           `json:"tenants"`
	MaxTenants    int           `json:"max_tenants"`
	CapacityBytes int64         `json:"capacity_bytes" doc:"The memory quota that it can hold in all."`
	ReservedBytes int64         `json:"reserved_bytes"`
	Warnings      []string      `json:"warnings,omitempty" doc:"Settings that should be changed."`
	CreatedAt     time.Time     `json:"created_at"`
}

// NodeLabel says where a node runs.
type NodeLabel struct {
	Addr string `json:"addr"`
	Zone string `json:"zone,omitempty"`
	Rack string `json:"rack,omitempty"`
}

// Node is a member of a cluster.
type Node struct {
	NodeLabel
	Primary bool   `json:"primary" doc:"Whether it takes writes for a share of the keys."`
	Problem string `json:"problem,omitempty" doc:"Why tenantd cannot manage it."`
}

func presentCluster(c store.Cluster, load store.Load) Cluster {
	nodes := make([]Node, len(c.Observed.Nodes))
	for i, n := range c.Observed.Nodes {
		nodes[i] = Node{NodeLabel{Addr: n.Addr}, n.Primary, n.Problem}
		if at := slices.IndexFunc(c.Labels, func(l store.Label) bool { return l.Addr == n.Addr }); at >= 0 {
			nodes[i].NodeLabel = NodeLabel(c.Labels[at])
		}
	}
	capacity := c.ForPlanning(load).Capacity()
	if c.External() {
		capacity, load.MemoryBytes, c.MaxTenants = 0, 0, 1
	}
	return Cluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Addrs, Username: c.Username, TLS: c.TLS, Sentinel: presentSentinel(c), Nodes: nodes,
		Tenants: len(load.Databases), MaxTenants: c.MaxTenants,
		CapacityBytes: capacity, ReservedBytes: load.MemoryBytes,
		Warnings: c.Observed.Warnings, CreatedAt: c.CreatedAt.UTC(),
	}
}

// Cluster returns a cluster.
func (s *Service) Cluster(ctx context.Context, name string) (Cluster, error) {
	cluster, err := find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return Cluster{}, err
	}
	loads, err := s.Store.Loads(ctx)
	return presentCluster(cluster, loads[cluster.ID]), err
}

// Clusters lists clusters by name.
func (s *Service) Clusters(ctx context.Context, page PageRequest) (Page[Cluster], error) {
	loads, err := s.Store.Loads(ctx)
	if err != nil {
		return Page[Cluster]{}, err
	}
	return list(page, func(p store.Page) ([]store.Cluster, error) { return s.Store.ClusterPage(ctx, p) },
		func(c store.Cluster) string { return c.Name },
		func(c store.Cluster) Cluster { return presentCluster(c, loads[c.ID]) })
}

// DeleteCluster forgets a cluster that holds no tenant, and removes
// Leasehold's users from those of its nodes that answer.
func (s *Service) DeleteCluster(ctx context.Context, name string) error {
	var cluster store.Cluster
	if err := s.write(ctx, func(tx store.Tx) (err error) {
		if cluster, err = find(ctx, "cluster", name, tx.Cluster); err != nil {
			return err
		}
		loads, err := tx.Loads(ctx)
		if err != nil {
			return err
		}
		if tenants := len(loads[cluster.ID].Databases); tenants > 0 {
			return refuse(Conflict, "cluster %s still holds tenants (%d); drain it, or delete them first", name, tenants)
		}
		return tx.DeleteCluster(ctx, cluster.ID)
	}); err != nil {
		return err
	}
	if err := s.Provisioner.Vacate(context.WithoutCancel(ctx), cluster); err != nil {
		s.Log.Warn("some nodes of a deleted cluster keep their lh- users", "cluster", name, "error", err)
	}
	return nil
}
