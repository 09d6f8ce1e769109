package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// state is a migration at one version of the registry.
type state struct {
	store.Migration
	version  int64
	tenant   store.Tenant
	clusters []mover.Cluster
	// stale is not nil if one of the clusters has seen a later registry than this one.
	stale error
}

// staleError names a cluster that has seen a later registry.
type staleError string

func (e staleError) Error() string { return provision.StaleWarning(string(e)) }

// load reads the migration into d.state, unless the registry's version is unchanged.
func (d *driver) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	version, err := d.Store.Version(ctx)
	if err != nil || version == d.version {
		return err
	}
	s, err := readState(ctx, d.Store, d.Keyring, d.lease.Migration)
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && !s.Active:
		return store.ErrLeaseLost
	case err == nil:
		d.state = s
	}
	return err
}

func readState(ctx context.Context, registry *store.Store, keyring *provision.Keyring, id string) (s state, err error) {
	s.version, err = registry.Read(ctx, func(r store.Reader) (err error) {
		if s.Migration, err = r.Migration(ctx, id); err != nil {
			return err
		}
		if s.tenant, err = r.TenantByID(ctx, s.Tenant); err != nil {
			return err
		}
		for _, db := range s.tenant.Databases {
			if db.Leaving {
				continue
			}
			cluster, err := r.Cluster(ctx, db.Cluster)
			if err != nil {
				return err
			}
			if cluster.Stale {
				s.stale = staleError(cluster.Name)
			}
			described, err := s.describeCluster(keyring, db, cluster)
			if err != nil {
				return err
			}
			s.clusters = append(s.clusters, described)
		}
		return nil
	})
	return s, err
}

func (s state) describeCluster(keyring *provision.Keyring, db store.Database, c store.Cluster) (mover.Cluster, error) {
	described, err := adminCluster(keyring, c)
	users := keyring.Database(s.Tenant, db)
	described.Databases, described.AllDatabases, described.Mover = s.tenant.Numbers(db), db.Whole, keyring.Mover(s.Tenant, c.ID, s.MoverTag)
	described.Users = []string{users.ReadWrite.Name, users.ReadOnly.Name, users.Housekeeping.Name}
	return described, err
}

// adminCluster returns what is needed to reach a cluster as its admin.
func adminCluster(keyring *provision.Keyring, c store.Cluster) (mover.Cluster, error) {
	admin, err := keyring.Admin(c)
	// Nodes that answer are tried first. A standalone cluster keeps its order, since its primary must come
	// first.
	nodes := slices.Clone(c.Observed.Nodes)
	if c.Shape() == snapshot.KindCluster {
		slices.SortStableFunc(nodes, func(a, b store.Node) int { return len(a.Problem) - len(b.Problem) })
	}
	return mover.Cluster{
		Name: c.Name, ClusterMode: c.Shape() == snapshot.KindCluster, External: c.External(), Addrs: store.Observation{Nodes: nodes}.Addrs(), Admin: admin,
	}, err
}

// CheckServing fails unless every primary of a cluster serves now.
func CheckServing(ctx context.Context, keyring *provision.Keyring, c store.Cluster) error {
	reached, err := adminCluster(keyring, c)
	if err == nil {
		_, err = mover.ReadPrimaries(ctx, reached)
	}
	return err
}

func (s state) cluster(name string) mover.Cluster {
	return s.clusters[slices.IndexFunc(s.clusters, func(c mover.Cluster) bool { return c.Name == name })]
}

// servingClusters returns the clusters to which gateways send the tenant's commands, and which a switch must
// therefore fence. With the strategy ttl, that includes the follower's.
func (s state) servingClusters() []mover.Cluster {
	leader, follower := s.Sides()
	return slices.DeleteFunc(slices.Clone(s.clusters), func(c mover.Cluster) bool {
		return leader.Partitions.Count(c.Name) == 0 && (s.Strategy != api.StrategyTTL || follower.Partitions.Count(c.Name) == 0)
	})
}

func (s state) limits() mover.Limits {
	return mover.Limits{Keys: s.Settings.KeysPerSecond, Bytes: s.Settings.BytesPerSecond}
}

// write runs change in a transaction, on the migration as the registry now has it, and returns the new
// version. It fails with store.ErrLeaseLost if the driver no longer holds the lease.
func (d *driver) write(ctx context.Context, change func(context.Context, store.Tx, store.Migration) error) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	return d.Store.Write(ctx, func(tx store.Tx) error {
		m, err := tx.LeasedMigration(ctx, d.lease)
		if err != nil {
			return err
		}
		return change(ctx, tx, m)
	})
}

// awaitUsers waits until package provision has applied a version of the registry to every node that answers.
// It returns a staleError if that will not happen because the registry is stale.
func (d *driver) awaitUsers(ctx context.Context, version int64) error {
	const timeout = 15 * time.Second
	names := make([]string, len(d.clusters))
	for i, c := range d.clusters {
		names[i] = c.Name
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := d.Store.Await(ctx, func() (bool, error) {
		behind, err := d.Store.ClustersBehind(ctx, names, version)
		if behind == 0 || err != nil {
			return err == nil, err
		}
		stale, err := d.Store.StaleClusters(ctx, names)
		if len(stale) > 0 {
			err = staleError(stale[0])
		}
		return false, err
	}); err != nil {
		return fmt.Errorf("wait for the nodes to get their users: %w", err)
	}
	return nil
}
