package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
)

// Curve returns a tenant's latest hit-rate curve, or the zero value if it has none.
func (r Reader) Curve(ctx context.Context, tenant snapshot.TenantID) (usage.Curve, error) {
	curve, err := one(ctx, r, "read the hit-rate curve", func(row pgx.CollectableRow) (c usage.Curve, err error) {
		var measuredAt time.Time
		err = row.Scan(&c, &measuredAt)
		c.MeasuredAt = measuredAt
		return c, err
	}, `SELECT curve, measured_at FROM usage_curves WHERE tenant_id = $1`, tenant)
	if errors.Is(err, ErrNotFound) {
		return usage.Curve{}, nil
	}
	return curve, err
}

// Sizing is the input for advice on a tenant's quotas, apart from its hit-rate curve.
type Sizing struct {
	Name, Team string
	// Since is the start of the period that the peaks cover.
	Since time.Time
	advice.Tenant
}

// onSharedClusters is the SQL condition that the tenant t is not on an external cluster.
const onSharedClusters = `t.partitions->0->>'cluster' NOT IN (SELECT name FROM clusters WHERE kind = 'external')`

// selectSizings returns the query for the tenants that a condition on tenant_id selects. An idle tenant may have no report
// in the period, so its latest measurement counts as a peak too. A tenant that was never used is never measured. It counts
// as empty once it is as old as the period, unless it was adopted or has moved, since either can bring keys without a
// client.
func selectSizings(condition string) string {
	return `
		WITH c AS MATERIALIZED (` + selectPrimaries + `),
		peaks AS (
			SELECT tenant_id, max(peak_memory_bytes) AS held, max(peak_needed_bytes) AS needed, max(peak_unevictable_bytes) AS unevictable,
				max(peak_ops_per_second) AS ops, max(peak_connections) AS connections,
				bool_or(refused_memory) AS refused_memory, bool_or(refused_ops) AS refused_ops, bool_or(refused_connections) AS refused_connections
			FROM usage_peaks WHERE day >= date_bin('1 day', now() - $1::interval, 'epoch') AND ` + condition + ` GROUP BY tenant_id),
		spread AS (
			SELECT tenant_id, max(f.bytes::float8 * primaries * 4096 / d.partitions) AS if_all_were_fullest
			FROM usage_totals CROSS JOIN jsonb_to_recordset(memory->'fullest') AS f (cluster text, bytes bigint)
				JOIN databases d USING (tenant_id) JOIN c ON c.id = d.cluster_id AND c.name = f.cluster
			WHERE d.partitions > 0 AND ` + condition + ` GROUP BY tenant_id)
		SELECT t.name, team, greatest(coalesce(peaks_since, created_at), date_bin('1 day', now() - $1::interval, 'epoch')),
			memory_bytes, burst_memory_bytes, ops_per_second, t.connections, policy->>'eviction',
			memory IS NOT NULL OR peaks_since IS NULL AND created_at < now() - $1::interval AND epoch = 1 AND ` + onSharedClusters + `,
			m.bytes, m.borrowed, coalesce(if_all_were_fullest / nullif(m.bytes - m.borrowed, 0), 1),
			greatest(held, m.bytes), coalesce(nullif(needed, 0), greatest(held, m.bytes)), greatest(unevictable, (memory->'unevictable_bytes')::bigint, 0),
			coalesce(ops, 0), coalesce(peaks.connections, 0), refused_memory IS TRUE, refused_ops IS TRUE, refused_connections IS TRUE
		FROM (SELECT tenants.id AS tenant_id, teams.name AS team, tenants.* FROM tenants JOIN teams ON teams.id = team_id) t
			LEFT JOIN (SELECT tenant_id, peaks_since, memory FROM usage_totals) u USING (tenant_id)
			LEFT JOIN peaks USING (tenant_id) LEFT JOIN spread USING (tenant_id),
			LATERAL (SELECT coalesce((memory->'bytes')::bigint, 0) AS bytes, coalesce((memory->'borrowed_bytes')::bigint, 0) AS borrowed) m
		WHERE ` + condition
}

func scanSizing(row pgx.CollectableRow) (s Sizing, err error) {
	q, p := &s.Quota, &s.Peaks
	err = row.Scan(&s.Name, &s.Team, &s.Since, &q.MemoryBytes, &q.BurstMemoryBytes, &q.OpsPerSecond, &q.Connections, (*string)(&s.Eviction),
		&s.Measured, &s.HeldBytes, &s.BorrowedBytes, &s.Skew,
		&p.MemoryBytes, &p.NeededBytes, &p.UnevictableBytes, &p.OpsPerSecond, &p.Connections, &p.RefusedMemory, &p.RefusedOps, &p.RefusedConnections)
	return s, err
}

// Sizing returns one tenant's Sizing.
func (r Reader) Sizing(ctx context.Context, tenant snapshot.TenantID) (Sizing, error) {
	return one(ctx, r, "read a tenant's peaks", scanSizing, selectSizings(`tenant_id = $2`), advice.Period, tenant)
}

// SharedSizings returns the Sizing of every active tenant on a shared cluster, in no order.
func (r Reader) SharedSizings(ctx context.Context) ([]Sizing, error) {
	return many(ctx, r, "read tenants' peaks", scanSizing, selectSizings(`true`)+` AND state = 'active' AND `+onSharedClusters, advice.Period)
}
