package tenants

import (
	"cmp"
	"context"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/service/migrations"
	"example.com/leasehold/tenantd/store"
)

// shardedNote tells a team that placement chose mode sharded, and what that means for its commands.
const shardedNote = "no standalone cluster that serves has room for it, so its mode is sharded: transactions, scripts and commands on several " +
	"keys, other than MGET, MSET, DEL, UNLINK, EXISTS and TOUCH, get CROSSSLOT unless their keys share a hash tag"

// place chooses a new tenant's mode, clusters and databases. It uses the clusters that the request names, if there are
// any.
func place(ctx context.Context, tx store.Tx, tenant *store.Tenant, request api.NewTenant) (notes []string, err error) {
	clusters, err := fleet.Read(ctx, tx.Reader)
	if err != nil {
		return nil, err
	}
	if err := fleet.CheckNoneStale(ctx, tx.Reader, request.Clusters); err != nil {
		return nil, err
	}
	named := make([]placement.Cluster, len(request.Clusters))
	for i, name := range request.Clusters {
		if named[i], err = clusters.Named("clusters", name); err != nil {
			return nil, err
		}
		if named[i].Kind == snapshot.KindExternal {
			return nil, adopt(ctx, tx, tenant, request, clusters, named[i])
		}
		tenant.Mode = cmp.Or(tenant.Mode, placement.ModeFor(named[i].Kind))
		if kind := placement.KindFor(tenant.Mode); named[i].Kind != kind {
			return nil, refusal.Invalid.FieldErrorf("clusters", "%s is of kind %s, and mode %s needs kind %s", name, named[i].Kind, tenant.Mode, kind)
		}
	}
	if request.Database != nil {
		return nil, refusal.Invalid.FieldErrorf("database", "is only for a tenant on an external cluster")
	}
	var shares []placement.Share
	switch {
	case len(named) > placement.MaxClusters(tenant.Mode):
		return nil, refusal.Invalid.FieldErrorf("clusters", "%s is of kind standalone, so it must be the only cluster", named[0].Name)
	case len(named) > 0:
		shares, err = placement.Spread(named, tenant.Quota.MemoryBytes)
	case tenant.Mode != "":
		shares, err = placement.Choose(clusters, tenant.Mode, tenant.Quota)
	default:
		tenant.Mode, shares, err = placement.ChooseMode(clusters, tenant.Quota)
		if tenant.Mode == snapshot.ModeSharded {
			notes = []string{shardedNote}
		}
	}
	if err != nil {
		return nil, refusal.Conflict.FieldErrorf("quota.memory_bytes", "%v", err)
	}
	assignShares(tenant, fleet.LargestShare(shares), shares)
	return notes, nil
}

// assignShares gives a new tenant its home cluster, its partition table, and a database for each share.
func assignShares(tenant *store.Tenant, home string, shares []placement.Share) {
	tenant.Home = home
	for _, share := range shares {
		if share.Partitions > 0 {
			tenant.Partitions = append(tenant.Partitions, snapshot.Run{Cluster: share.Cluster, Count: share.Partitions})
		}
		tenant.Databases = append(tenant.Databases, store.Database{
			Cluster: share.Cluster, Number: share.Database, Partitions: share.Partitions, UserTag: auth.NewID(),
		})
	}
}

// checkResize checks that a tenant's clusters can hold its new memory quota. old is the quota until now, in bytes.
func checkResize(ctx context.Context, tx store.Tx, tenant store.Tenant, old int64) error {
	quota := tenant.Quota.MemoryBytes
	if quota <= old {
		return nil
	}
	clusters, err := fleet.Read(ctx, tx.Reader)
	if err != nil {
		return err
	}
	tenant.Quota.MemoryBytes = old
	if refused := clusters.Resize(tenant, quota); refused != nil {
		return refusal.Conflict.FieldErrorf("quota.memory_bytes", "%v%s%s",
			refused, migrations.MoveProposal(ctx, tx.Reader, tenant.Name, quota), migrations.ModeProposal(clusters, tenant, quota))
	}
	return nil
}
