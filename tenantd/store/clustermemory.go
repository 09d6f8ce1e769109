package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// ClusterMemory is the memory that tenants use on a cluster, by their latest measurements.
type ClusterMemory struct {
	Cluster string
	// LentBytes is the part of DataBytes that tenants have borrowed.
	DataBytes, LentBytes int64
}

// ClusterMemories divides each tenant's memory among its clusters by its partitions, and
// returns the sums by the cluster's name. The copy that a migration makes is not counted.
func (r Reader) ClusterMemories(ctx context.Context) (map[string]ClusterMemory, error) {
	sums, err := many(ctx, r, "add up what tenants hold", pgx.RowToStructByPos[ClusterMemory], `
		SELECT cluster, round(sum(bytes * count) / 4096)::bigint, round(sum(borrowed * count) / 4096)::bigint
		FROM (
			SELECT partitions, sum((memory->'bytes')::bigint) AS bytes, coalesce(sum((memory->'borrowed_bytes')::bigint), 0) AS borrowed
			FROM tenants JOIN usage_totals ON tenant_id = id WHERE state = 'active' AND memory IS NOT NULL GROUP BY partitions) alike,
			jsonb_to_recordset(partitions) AS run (cluster text, count int)
		GROUP BY cluster`)
	byName := make(map[string]ClusterMemory, len(sums))
	for _, sum := range sums {
		byName[sum.Cluster] = sum
	}
	return byName, err
}
