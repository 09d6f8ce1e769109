package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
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
	SeenAt        time.Time     `json:"seen_at,omitzero" doc:"When tenantd last recorded what it saw of the nodes."`
	Health        health.Health `json:"health" doc:"Down while any keys have no node, and degraded while a node is missing but all keys are served."`
	Tenants       int           `json:"tenants"`
	MaxTenants    int           `json:"max_tenants"`
	CapacityBytes int64         `json:"capacity_bytes" doc:"The memory quota that it can hold in all."`
	ReservedBytes int64         `json:"reserved_bytes"`
	UsedBytes     int64         `json:"used_bytes" doc:"By the primaries that answer."`
	DataBytes     int64         `json:"data_bytes" doc:"Tenants' keys, as last measured. A sharded tenant's are divided by its partitions."`
	LentBytes     int64         `json:"lent_bytes" doc:"The part of data_bytes that tenants have borrowed."`
	StaleRegistry bool          `json:"stale_registry" doc:"Its nodes have seen a later registry than this one, so tenantd changes nothing there until it is recovered."`
	Unclaimed     []int         `json:"unclaimed_databases,omitempty" doc:"Those that are in use, but by no tenant of this registry. They are neither handed out nor wiped."`
	Warnings      []string      `json:"warnings,omitempty" doc:"What needs an admin, such as settings that should be changed."`
	CreatedAt     time.Time     `json:"created_at"`
	Revised
}

// Measured reports whether every primary answers, so that UsedBytes covers the whole cluster.
func (c Cluster) Measured() bool {
	return !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Primary && n.Problem != "" })
}

// NodesUp counts the nodes that have no problem.
func (c Cluster) NodesUp() (up int) {
	for _, node := range c.Nodes {
		if node.Problem == "" {
			up++
		}
	}
	return up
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
	Primary       bool        `json:"primary" doc:"Whether it takes writes for a share of the keys."`
	Problem       string      `json:"problem,omitempty" doc:"Why tenantd cannot manage it."`
	Trouble       health.Kind `json:"trouble,omitempty" enum:"shard_lost,failing_over,failed_over,replica_down,node_unmanaged" doc:"What that problem means for the cluster."`
	UsedBytes     int64       `json:"used_bytes" doc:"Its used_memory, a few seconds ago. 0 while it has a problem."`
	ResidentBytes int64       `json:"resident_bytes" doc:"Its used_memory_rss, likewise."`
	MaxBytes      int64       `json:"max_bytes" doc:"Its maxmemory, likewise."`
}

func presentCluster(c store.Cluster, load store.Load, memory store.ClusterMemory) Cluster {
	nodes := make([]Node, len(c.Observed.Nodes))
	var used int64
	for i, n := range c.Observed.Nodes {
		if nodes[i] = (Node{NodeLabel(c.Label(n.Addr)), n.Primary, n.Problem, health.NodeTrouble(c, n), n.UsedBytes, n.ResidentBytes, n.MaxBytes}); n.Primary {
			used += n.UsedBytes
		}
	}
	capacity, revised := c.ForPlanning(load).Capacity(), clusterRevision(c)
	if c.External() {
		capacity, load.MemoryBytes, c.MaxTenants = 0, 0, 1
	}
	if c.Stale {
		c.Observed.Warnings = append([]string{provision.StaleWarning(c.Name)}, c.Observed.Warnings...)
	}
	return Cluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Addrs, Username: c.Username, TLS: c.TLS, Sentinel: presentSentinel(c), Nodes: nodes,
		SeenAt: c.Observed.At, Health: health.Cluster(c),
		Tenants: len(load.Databases), MaxTenants: c.MaxTenants,
		CapacityBytes: capacity, ReservedBytes: load.MemoryBytes, UsedBytes: used, DataBytes: memory.DataBytes, LentBytes: memory.LentBytes,
		StaleRegistry: c.Stale, Unclaimed: c.Observed.Foreign,
		Warnings: c.Observed.Warnings, CreatedAt: c.CreatedAt.UTC(), Revised: revised,
	}
}

func clusterRevision(c store.Cluster) Revised {
	return revise(c.ID, c.Addrs, c.Username, c.SealedPassword, c.TLS, c.Sentinel, c.Labels, c.MaxTenants)
}

// auditCluster records a cluster's settings. Of its passwords, only the revision
// shows a change.
func auditCluster(ctx context.Context, tx store.Tx, action string, before, after *store.Cluster) error {
	type settings struct {
		Kind       snapshot.Kind `json:"kind"`
		Addrs      []string      `json:"addrs"`
		Username   string        `json:"username"`
		TLS        bool          `json:"tls"`
		Sentinel   *Sentinel     `json:"sentinel,omitempty"`
		Nodes      []store.Label `json:"nodes,omitempty"`
		MaxTenants int           `json:"max_tenants"`
		Revised
	}
	state := func(c *store.Cluster) any {
		if c == nil {
			return nil
		}
		return settings{c.Kind, c.Addrs, c.Username, c.TLS, presentSentinel(*c), c.Labels, c.MaxTenants, clusterRevision(*c)}
	}
	return audit(ctx, tx, store.Change{Action: "cluster." + action, Subject: "cluster/" + cmp.Or(before, after).Name, Before: state(before), After: state(after)})
}

// Cluster returns a cluster.
func (s *Service) Cluster(ctx context.Context, name string) (Cluster, error) {
	cluster, err := find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return Cluster{}, err
	}
	loads, errLoads := s.Store.Loads(ctx)
	memories, err := s.Store.ClusterMemories(ctx)
	return presentCluster(cluster, loads[cluster.ID], memories[cluster.Name]), cmp.Or(errLoads, err)
}

// Clusters lists clusters by name.
func (s *Service) Clusters(ctx context.Context, page PageRequest) (Page[Cluster], error) {
	loads, errLoads := s.Store.Loads(ctx)
	memories, err := s.Store.ClusterMemories(ctx)
	if err := cmp.Or(errLoads, err); err != nil {
		return Page[Cluster]{}, err
	}
	return list(page, func(p store.Page) ([]store.Cluster, error) { return s.Store.ClusterPage(ctx, p) },
		func(c store.Cluster) string { return c.Name },
		func(c store.Cluster) Cluster { return presentCluster(c, loads[c.ID], memories[c.Name]) })
}

// DeleteCluster forgets a cluster that holds no tenant, and removes
// Leasehold's users from those of its nodes that answer, unless they are a later registry's.
func (s *Service) DeleteCluster(ctx context.Context, name string) error {
	var cluster store.Cluster
	if err := s.write(ctx, func(tx store.Tx) (err error) {
		if cluster, err = find(ctx, "cluster", name, tx.Cluster); err != nil {
			return err
		}
		loads, err := tx.Loads(ctx)
		if err := cmp.Or(err, clusterRevision(cluster).check(ctx)); err != nil {
			return err
		}
		if tenants := len(loads[cluster.ID].Databases); tenants > 0 {
			return refuse(Conflict, "cluster %s still holds tenants (%d); drain it, or delete them first", name, tenants)
		}
		return cmp.Or(tx.DeleteCluster(ctx, cluster.ID), auditCluster(ctx, tx, "delete", &cluster, nil))
	}); err != nil || cluster.Stale {
		return err
	}
	if err := s.Provisioner.Vacate(context.WithoutCancel(ctx), cluster); err != nil {
		s.Log.Warn("some nodes of a deleted cluster keep their lh- users", "cluster", name, "error", err)
	}
	return nil
}
