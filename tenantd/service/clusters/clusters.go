// Package clusters registers Valkey deployments after checking their nodes, and reports on their memory and time.
package clusters

import (
	"cmp"
	"context"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on clusters.
type Service struct {
	*commit.Writer
	Keyring     *provision.Keyring
	Provisioner *provision.Provisioner
}

// Get returns a cluster.
func (s *Service) Get(ctx context.Context, name string) (api.Cluster, error) {
	cluster, err := access.Find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return api.Cluster{}, err
	}
	loads, errLoads := s.Store.Loads(ctx)
	memories, err := s.Store.ClusterMemories(ctx)
	return presentCluster(cluster, loads[cluster.ID], memories[cluster.Name]), cmp.Or(errLoads, err)
}

// List returns clusters by name.
func (s *Service) List(ctx context.Context, page api.PageRequest) (api.Page[api.Cluster], error) {
	loads, errLoads := s.Store.Loads(ctx)
	memories, err := s.Store.ClusterMemories(ctx)
	if err := cmp.Or(errLoads, err); err != nil {
		return api.Page[api.Cluster]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.Cluster, error) { return s.Store.ClusterPage(ctx, p) },
		func(c store.Cluster) string { return c.Name },
		func(c store.Cluster) api.Cluster { return presentCluster(c, loads[c.ID], memories[c.Name]) })
}

func presentCluster(c store.Cluster, load store.Load, memory store.ClusterMemory) api.Cluster {
	nodes := make([]api.Node, len(c.Observed.Nodes))
	var used int64
	for i, n := range c.Observed.Nodes {
		nodes[i] = api.Node{
			NodeLabel: api.NodeLabel(c.Label(n.Addr)), Primary: n.Primary, Problem: n.Problem, Trouble: health.NodeTrouble(c, n),
			UsedBytes: n.UsedBytes, ResidentBytes: n.ResidentBytes, MaxBytes: n.MaxBytes,
		}
		if n.Primary {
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
	return api.Cluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Addrs, Username: c.Username, TLS: c.TLS, Sentinel: presentSentinel(c), Nodes: nodes,
		SeenAt: c.Observed.At, Health: health.Cluster(c),
		Tenants: len(load.Databases), MaxTenants: c.MaxTenants,
		CapacityBytes: capacity, ReservedBytes: load.MemoryBytes, UsedBytes: used, DataBytes: memory.DataBytes, LentBytes: memory.LentBytes,
		StaleRegistry: c.Stale, Unclaimed: c.Observed.Foreign,
		Warnings: c.Observed.Warnings, CreatedAt: c.CreatedAt.UTC(), Revised: revised,
	}
}

// Delete removes a cluster that holds no tenant from the registry, and removes Leasehold's users from the nodes that
// answer. If the registry is stale the users stay, since they may belong to a later registry.
func (s *Service) Delete(ctx context.Context, name string, revisions commit.Revisions) error {
	var cluster store.Cluster
	if err := s.Write(ctx, func(tx store.Tx) (err error) {
		if cluster, err = access.Find(ctx, "cluster", name, tx.Cluster); err != nil {
			return err
		}
		loads, err := tx.Loads(ctx)
		if err := cmp.Or(err, revisions.Check(clusterRevision(cluster))); err != nil {
			return err
		}
		if tenants := len(loads[cluster.ID].Databases); tenants > 0 {
			return refusal.Conflict.Errorf("cluster %s still holds tenants (%d); drain it, or delete them first", name, tenants)
		}
		return cmp.Or(tx.DeleteCluster(ctx, cluster.ID), AuditSettings(ctx, tx, api.DeleteCluster.Action, &cluster, nil))
	}); err != nil || cluster.Stale {
		return err
	}
	if err := s.Provisioner.RemoveUsers(context.WithoutCancel(ctx), cluster); err != nil {
		s.Log.Warn("some nodes of a deleted cluster keep their lh- users", "cluster", name, "error", err)
	}
	return nil
}

// AuditSettings adds an audit entry with a cluster's settings before and after a change. A changed password shows only as
// a changed revision.
func AuditSettings(ctx context.Context, tx store.Tx, action string, before, after *store.Cluster) error {
	type settings struct {
		Kind       snapshot.Kind `json:"kind"`
		Addrs      []string      `json:"addrs"`
		Username   string        `json:"username"`
		TLS        bool          `json:"tls"`
		Sentinel   *api.Sentinel `json:"sentinel,omitempty"`
		Nodes      []store.Label `json:"nodes,omitempty"`
		MaxTenants int           `json:"max_tenants"`
		api.Revised
	}
	state := func(c *store.Cluster) any {
		if c == nil {
			return nil
		}
		return settings{
			Kind: c.Kind, Addrs: c.Addrs, Username: c.Username, TLS: c.TLS, Sentinel: presentSentinel(*c), Nodes: c.Labels,
			MaxTenants: c.MaxTenants, Revised: clusterRevision(*c),
		}
	}
	return audit.Record(ctx, tx, store.Change{
		Action: action, Subject: "cluster/" + cmp.Or(before, after).Name, Before: state(before), After: state(after),
	})
}

func presentSentinel(c store.Cluster) *api.Sentinel {
	if c.Sentinel == nil {
		return nil
	}
	nodes := make([]api.SentinelNode, len(c.Observed.Sentinels))
	for i, n := range c.Observed.Sentinels {
		nodes[i] = api.SentinelNode{Addr: n.Addr, Problem: n.Problem}
	}
	return &api.Sentinel{Name: c.Sentinel.Name, Username: c.Sentinel.Username, Nodes: nodes}
}

func clusterRevision(c store.Cluster) api.Revised {
	return present.Revision(c.ID, c.Addrs, c.Username, c.SealedPassword, c.TLS, c.Sentinel, c.Labels, c.MaxTenants)
}
