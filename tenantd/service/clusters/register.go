package clusters

import (
	"cmp"
	"context"
	"reflect"
	"slices"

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

// Register checks a deployment and adds it to the registry.
func (s *Service) Register(ctx context.Context, request api.NewCluster, retry commit.Retry) (api.Cluster, error) {
	var c check.Checker
	c.Name("name", request.Name)
	check.OneOf(&c, "kind", request.Kind, snapshot.KindCluster, snapshot.KindStandalone, snapshot.KindExternal)
	cluster := s.patchCluster(&c,
		store.Cluster{Name: request.Name, Kind: request.Kind, MaxTenants: placement.DefaultMaxTenants, UserTag: auth.NewID()},
		api.ClusterPatch{
			Addrs: request.Addrs, Username: &request.Username, Password: &request.Password, TLS: &request.TLS,
			Sentinel: sentinelPatch(request.Sentinel), Nodes: request.Nodes, MaxTenants: request.MaxTenants,
		})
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
		return tx.Version, cmp.Or(err, AuditSettings(ctx, tx, api.RegisterCluster.Action, nil, &stored))
	})
	if err != nil {
		return api.Cluster{}, err
	}
	registered, err := s.awaitApplied(ctx, cluster.Name, version)
	// Keep the survey's warnings. tenantd may have corrected a setting by now, but the node's configuration file still lacks
	// it.
	for _, warning := range slices.Concat(deployment.Warnings, deployment.Advisories) {
		if !slices.Contains(registered.Warnings, warning) {
			registered.Warnings = append(registered.Warnings, warning)
		}
	}
	return registered, err
}

// Update changes a cluster. New addresses or passwords are checked as at registration, and must lead to the same data.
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
		return cmp.Or(err, AuditSettings(ctx, tx, api.UpdateCluster.Action, &current, &stored))
	})
	if err != nil {
		return api.Cluster{}, err
	}
	return s.awaitApplied(ctx, name, version)
}

// changesAccess reports whether a patch changes how tenantd reaches the cluster.
func changesAccess(patch api.ClusterPatch) bool {
	return patch.Addrs != nil || patch.Username != nil || patch.Password != nil || patch.TLS != nil || patch.Sentinel != nil
}

func sameAccess(a, b store.Cluster) bool {
	return slices.Equal(a.Addrs, b.Addrs) && a.Username == b.Username && a.TLS == b.TLS && slices.Equal(a.SealedPassword, b.SealedPassword) &&
		reflect.DeepEqual(a.Sentinel, b.Sentinel)
}

// awaitApplied waits until nodes and gateways have applied a version, or have had time to, and then returns the cluster.
func (s *Service) awaitApplied(ctx context.Context, name string, version int64) (api.Cluster, error) {
	if _, err := s.AwaitUsers(ctx, []string{name}, version); err != nil {
		return api.Cluster{}, err
	}
	// The reconciler published the cluster to gateways in a later write, so wait for the latest version.
	version, err := s.Store.Version(ctx)
	if err != nil {
		return api.Cluster{}, err
	}
	s.Feed.AwaitGateways(ctx, version)
	return s.Get(ctx, name)
}
