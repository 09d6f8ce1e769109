package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Mark is a version at which a cluster's databases changed hands or users. The schema's
// triggers record each, and package provision says what they are for. 0 is none.
type Mark int64

// LatestMark returns the mark that a cluster's nodes should bear.
func (r Reader) LatestMark(ctx context.Context, clusterID int64) (Mark, error) {
	return one(ctx, r, "read the cluster's mark", pgx.RowTo[Mark],
		`SELECT coalesce(max(version), 0) FROM marks WHERE cluster_id = $1`, clusterID)
}

// KnowsMark reports whether the registry accounts for a mark on one of a cluster's nodes.
func (r Reader) KnowsMark(ctx context.Context, clusterID int64, mark Mark) (bool, error) {
	return one(ctx, r, "look up a node's mark", pgx.RowTo[bool], `
		SELECT EXISTS (SELECT FROM marks WHERE version = $2) OR $2 <= (SELECT recovered_mark FROM registry)
			OR $2 <= (SELECT coalesce(max(recovered_mark), 0) FROM clusters WHERE id = $1)`, clusterID, mark)
}

// StaleClusters returns those of the names, which may be any text, whose clusters are Stale.
func (r Reader) StaleClusters(ctx context.Context, names []string) ([]string, error) {
	stale, err := many(ctx, r, "look for stale clusters", pgx.RowTo[string], `SELECT name FROM clusters WHERE stale ORDER BY name`)
	return slices.DeleteFunc(stale, func(name string) bool { return !slices.Contains(names, name) }), err
}

// Displace gives up all of a tenant's databases, unwiped, and its migration. The tenant is
// suspended and created anew on the same clusters, so each number is kept only if it is empty.
func (tx Tx) Displace(ctx context.Context, t Tenant, reason string) error {
	if err := tx.exec(ctx, "give up the tenant's databases", `
		WITH abandoned AS (DELETE FROM migrations WHERE tenant_id = $1 AND active),
			extra AS (DELETE FROM extra_databases WHERE tenant_id = $1)
		DELETE FROM databases WHERE tenant_id = $1 AND cluster_id IN (SELECT id FROM clusters WHERE name <> ALL($2))`,
		t.ID, append(t.Clusters(), t.Home)); err != nil {
		return err
	}
	if err := tx.exec(ctx, "reserve new databases", `
		UPDATE databases d SET ready = false, user_tag = `+newTag+`, `+clearMigration("$2")+` WHERE tenant_id = $1`, t.ID, t.Partitions); err != nil {
		return err
	}
	if err := tx.execOne(ctx, "suspend tenant",
		`UPDATE tenants SET state = 'creating', state_version = $2, epoch = epoch + 1, suspended = $3 WHERE id = $1`,
		t.ID, tx.Version, reason); err != nil {
		return err
	}
	return tx.trackReservation(ctx, t.ID)
}

// Abandon gives up a tenant's databases on some clusters without wiping them, and
// removes the tenant if they were its last.
func (tx Tx) Abandon(ctx context.Context, tenant snapshot.TenantID, clusters ...string) error {
	if err := tx.exec(ctx, "give up databases",
		`DELETE FROM databases WHERE tenant_id = $1 AND cluster_id IN (SELECT id FROM clusters WHERE name = ANY($2))`, tenant, clusters); err != nil {
		return err
	}
	return tx.removeIfNoDatabases(ctx, tenant)
}
