package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Mark is a version at which a cluster's databases changed owner or users. The schema's triggers record each. Nodes keep
// their cluster's latest, so that a registry which has lost it can be found stale. 0 means none.
type Mark int64

// LatestMark returns the mark that a cluster's nodes should have.
func (r Reader) LatestMark(ctx context.Context, clusterID int64) (Mark, error) {
	return one(ctx, r, "read the cluster's mark", pgx.RowTo[Mark],
		`SELECT coalesce(max(version), 0) FROM marks WHERE cluster_id = $1`, clusterID)
}

// KnowsMark reports whether a mark that was found on a node is in the registry, or has been accounted for by a recovery.
func (r Reader) KnowsMark(ctx context.Context, clusterID int64, mark Mark) (bool, error) {
	return one(ctx, r, "look up a node's mark", pgx.RowTo[bool], `
		SELECT EXISTS (SELECT FROM marks WHERE version = $2) OR $2 <= (SELECT recovered_mark FROM registry)
			OR $2 <= (SELECT coalesce(max(recovered_mark), 0) FROM clusters WHERE id = $1)`, clusterID, mark)
}

// StaleClusters returns those of the names whose clusters are Stale. The names may be any text.
func (r Reader) StaleClusters(ctx context.Context, names []string) ([]string, error) {
	stale, err := many(ctx, r, "look for stale clusters", pgx.RowTo[string], `SELECT name FROM clusters WHERE stale ORDER BY name`)
	return slices.DeleteFunc(stale, func(name string) bool { return !slices.Contains(names, name) }), err
}
