package clusters

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const maxMaxTenants = 16383

func changesAccess(patch api.ClusterPatch) bool {
	return patch.Addrs != nil || patch.Username != nil || patch.Password != nil || patch.TLS != nil || patch.Sentinel != nil
}

// Register checks a deployment and adds it to the registry.
func (s *Service) Register(ctx context.Context, request api.NewCluster, retry commit.Retry) (api.Cluster, error) {
	var c check.Checker
	c.Name("name", request.Name)
	check.OneOf(&c, "kind", request.Kind, snapshot.KindCluster, snapshot.KindStandalone, snapshot.KindExternal)
	cluster := s.patchCluster(&c,
		store.Cluster{Name: request.Name, Kind: request.Kind, MaxTenants: placement.DefaultMaxTenants, UserTag: auth.NewID()},
		api.ClusterPatch{Addrs: request.Addrs, Username: &request.Username, Password: &request.Password, TLS: &request.TLS, Sentinel: sentinelPatch(request.Sentinel), Nodes: request.Nodes, MaxTenants: request.MaxTenants})
	if err := c.Err(); err != nil {
		return api.Cluster{}, err
	}
	if version, again, err := commit.EarlierResult[int64](ctx, s.Store.Reader, retry); err != nil {
		return api.Cluster{}, err
	} else if again {
		return s.awaitApplied(ctx, cluster.Name, version)
	}
	if err := access.CheckUnused(ctx, "cluster", cluster.Name, s.Store.Cluster); err != nil {
		return api.Cluster{}, err
	}
	deployment, err := s.inspect(ctx, cluster)
	if err != nil {
		return api.Cluster{}, err
	}
	cluster.Observed = observationOf(cluster, deployment)
	if err := checkLabels(request.Nodes, cluster.Observed); err != nil {
		return api.Cluster{}, err
	}
	version, _, err := commit.WriteOnce(ctx, s.Writer, retry, func(tx store.Tx) (int64, error) {
		if err := cmp.Or(access.CheckUnused(ctx, "cluster", cluster.Name, tx.Cluster), checkDistinct(ctx, tx.Reader, cluster, deployment)); err != nil {
			return 0, err
		}
		if err := tx.InsertCluster(ctx, cluster); err != nil {
			return 0, err
		}
		stored, err := tx.Cluster(ctx, cluster.Name)
		return tx.Version, cmp.Or(err, AuditSettings(ctx, tx, "create", nil, &stored))
	})
	if err != nil {
		return api.Cluster{}, err
	}
	registered, err := s.awaitApplied(ctx, cluster.Name, version)
	// tenantd may have made a setting by now, which the node's configuration file still lacks.
	for _, warning := range slices.Concat(deployment.Warnings, deployment.Advisories) {
		if !slices.Contains(registered.Warnings, warning) {
			registered.Warnings = append(registered.Warnings, warning)
		}
	}
	return registered, err
}

// Update changes a cluster. A new way to reach it is checked as at
// registration, and must lead to the same data.
func (s *Service) Update(ctx context.Context, name string, patch api.ClusterPatch, revisions commit.Revisions) (api.Cluster, error) {
	old, err := access.Find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return api.Cluster{}, err
	}
	var c check.Checker
	cluster := s.patchCluster(&c, old, patch)
	if err := c.Err(); err != nil {
		return api.Cluster{}, err
	}
	var deployment survey.Deployment
	if changesAccess(patch) {
		if deployment, err = s.inspect(ctx, cluster); err != nil {
			return api.Cluster{}, err
		}
		cluster.Observed = observationOf(cluster, deployment)
	}
	if err := checkLabels(patch.Nodes, cluster.Observed); err != nil {
		return api.Cluster{}, err
	}
	version, err := s.Store.Write(ctx, func(tx store.Tx) error {
		current, err := access.Find(ctx, "cluster", name, tx.Cluster)
		if err != nil {
			return err
		}
		if current.ID != old.ID || changesAccess(patch) && !sameAccess(current, old) {
			return refusal.Conflict.Errorf("cluster %s was changed meanwhile; try again", name)
		}
		if err := revisions.Check(clusterRevision(current)); err != nil {
			return err
		}
		settings := s.patchCluster(&c, current, patch)
		if patch.Nodes == nil && changesAccess(patch) {
			settings.Labels = readdressLabels(current, cluster.Observed)
		}
		if err := tx.UpdateClusterSettings(ctx, settings); err != nil {
			return err
		}
		if changesAccess(patch) {
			if err := cmp.Or(checkDistinct(ctx, tx.Reader, cluster, deployment), s.checkSameDeployment(ctx, tx, current, deployment)); err != nil {
				return err
			}
			if err := tx.UpdateClusterAccess(ctx, cluster); err != nil {
				return err
			}
		}
		stored, err := tx.Cluster(ctx, name)
		return cmp.Or(err, AuditSettings(ctx, tx, "update", &current, &stored))
	})
	if err != nil {
		return api.Cluster{}, err
	}
	return s.awaitApplied(ctx, name, version)
}

func sameAccess(a, b store.Cluster) bool {
	return slices.Equal(a.Addrs, b.Addrs) && a.Username == b.Username && a.TLS == b.TLS && slices.Equal(a.SealedPassword, b.SealedPassword) &&
		reflect.DeepEqual(a.Sentinel, b.Sentinel)
}

// awaitApplied returns a changed cluster once its nodes and the gateways
// have caught up, or had time to.
func (s *Service) awaitApplied(ctx context.Context, name string, version int64) (api.Cluster, error) {
	if _, err := s.AwaitUsers(ctx, []string{name}, version); err != nil {
		return api.Cluster{}, err
	}
	// Publishing the cluster to gateways was a write of its own.
	version, err := s.Store.Version(ctx)
	if err != nil {
		return api.Cluster{}, err
	}
	s.Feed.AwaitGateways(ctx, version)
	return s.Get(ctx, name)
}

// patchCluster returns a cluster with a patch applied, and checks the result.
func (s *Service) patchCluster(c *check.Checker, cluster store.Cluster, patch api.ClusterPatch) store.Cluster {
	was := cluster
	if patch.Addrs != nil {
		cluster.Addrs = patch.Addrs
	}
	if len(cluster.Addrs) == 0 || len(cluster.Addrs) > survey.MaxNodes {
		c.Fail("addrs", "must hold from 1 to %d addresses", survey.MaxNodes)
	}
	for i, addr := range cluster.Addrs {
		c.Addr(fmt.Sprintf("addrs[%d]", i), addr)
	}
	check.Assign(&cluster.Username, patch.Username)
	cluster.Username = cmp.Or(cluster.Username, "default")
	c.Word("username", cluster.Username)
	if patch.Password != nil {
		cluster.SealedPassword = s.Keyring.SealPassword(cluster.Name, *patch.Password)
	}
	check.Assign(&cluster.TLS, patch.TLS)
	// Nodes keep their addresses until the way to reach them changes.
	if !slices.Equal(cluster.Addrs, was.Addrs) || cluster.TLS != was.TLS {
		cluster.Observed.Hostnames = engine.Hostnames(cluster.Addrs)
	}
	cluster.Sentinel = s.patchSentinel(c, cluster, patch.Sentinel)
	check.Assign(&cluster.MaxTenants, patch.MaxTenants)
	c.Between("max_tenants", int64(cluster.MaxTenants), 0, maxMaxTenants)
	if patch.Nodes != nil {
		cluster.Labels = make([]store.Label, len(patch.Nodes))
		labelled := map[string]bool{}
		for i, node := range patch.Nodes {
			if labelled[node.Addr] {
				c.Fail(fmt.Sprintf("nodes[%d].addr", i), "is given twice; put a node's zone and rack in one entry")
			}
			labelled[node.Addr] = true
			c.Addr(fmt.Sprintf("nodes[%d].addr", i), node.Addr)
			c.Word(fmt.Sprintf("nodes[%d].zone", i), node.Zone)
			c.Word(fmt.Sprintf("nodes[%d].rack", i), node.Rack)
			cluster.Labels[i] = store.Label(node)
		}
	}
	return cluster
}

// checkLabels refuses a label that would apply to nothing.
func checkLabels(labels []api.NodeLabel, seen store.Observation) error {
	var c check.Checker
	addrs := seen.Addrs()
	for i, label := range labels {
		if !slices.Contains(addrs, label.Addr) {
			c.Fail(fmt.Sprintf("nodes[%d].addr", i), "must be the address by which the cluster knows a node, such as %s", addrs[0])
		}
	}
	return c.Err()
}
