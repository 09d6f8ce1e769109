package main

import (
	"cmp"
	"context"
	"crypto/rand"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	registry "example.com/leasehold/tenantd/store"
)

// register stores the fleet as a tenantd would have once its nodes were ready, and returns
// the tenants' ids.
func (f *fleet) register(ctx context.Context, db *registry.Store) ([]snapshot.TenantID, error) {
	team, err := db.Write(ctx, func(tx registry.Tx) error {
		err := tx.InsertTeam(ctx, registry.Team{Name: "all"})
		for _, pool := range f.pools {
			err = cmp.Or(err, tx.PutPool(ctx, registry.Pool{Name: pool.Name, URL: "redis://" + pool.Name + ".invalid"}))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	leases, err := f.registerClusters(ctx, db)
	if err != nil {
		return nil, err
	}
	ids := make([]snapshot.TenantID, len(f.tenants))
	for i, t := range f.tenants {
		p := t.placement()
		stored := registry.Tenant{Name: t.name, TeamID: team, Mode: snapshot.ModeSharded, Quota: t.quota, Home: p.Home, Partitions: p.Partitions, Pools: []string{f.pools[t.pool].Name}}
		for _, share := range t.shares {
			stored.Databases = append(stored.Databases, registry.Database{Cluster: share.Cluster, Number: share.Database, Partitions: share.Partitions, UserTag: auth.NewID()})
		}
		if _, err := db.Write(ctx, func(tx registry.Tx) (err error) {
			if ids[i], err = tx.InsertTenant(ctx, stored); err != nil {
				return err
			}
			for _, d := range stored.Databases {
				err = cmp.Or(err, tx.MarkReady(ctx, leases[d.Cluster], registry.Resident{Tenant: ids[i], Database: d.Number, UserTag: d.UserTag}))
			}
			return cmp.Or(err, addCredential(ctx, tx, ids[i]))
		}); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (f *fleet) registerClusters(ctx context.Context, db *registry.Store) (map[string]registry.Lease, error) {
	leases := map[string]registry.Lease{}
	for _, c := range f.clusters {
		seen := registry.Observation{NodeMemory: c.NodeMemory, Databases: c.Databases}
		for _, addr := range f.views[c.Name].Primaries {
			seen.Nodes = append(seen.Nodes, registry.Node{ID: rand.Text(), Addr: addr, Primary: true, UsedBytes: c.NodeMemory / 2, MaxBytes: c.NodeMemory})
		}
		if _, err := db.Write(ctx, func(tx registry.Tx) error {
			leases[c.Name] = registry.Lease{ClusterID: tx.Version}
			return cmp.Or(
				tx.InsertCluster(ctx, registry.Cluster{Name: c.Name, Kind: c.Kind, Addrs: seen.Addrs()[:1], SealedPassword: []byte{}, MaxTenants: c.MaxTenants, UserTag: auth.NewID()}),
				tx.Publish(ctx, leases[c.Name], seen, true))
		}); err != nil {
			return nil, err
		}
	}
	return leases, nil
}

func addCredential(ctx context.Context, tx registry.Tx, tenant snapshot.TenantID) error {
	_, err := tx.InsertCredential(ctx, registry.Credential{ID: auth.NewID(), Tenant: tenant, SecretHash: snapshot.HashSecret(rand.Text())})
	return err
}
