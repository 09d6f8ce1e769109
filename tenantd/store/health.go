package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

// HealthInput is what a tenant's health depends on. It is small, so that thousands can be read for one page.
type HealthInput struct {
	ID        snapshot.TenantID
	Name      string
	State     api.TenantState
	Suspended string
	// Clusters are those that hold the tenant's keys. The slice is shared between tenants, so the caller must not change it.
	Clusters, Pools []string
	ReadsReplicas   bool

	// UnevictableBytes is the memory of the keys that the tenant's present policy would not evict.
	UnevictableBytes, MemoryQuota int64
	// Connections leaves out those of gateways that are known to have died.
	Connections, ConnectionQuota int64
	// Recent has the commands, hits, misses, errors and waits of the last few seconds.
	Recent usage.Counts
}

// HealthInputs returns the input for each tenant that a filter selects, by name. Recent adds up the reports that are no
// older than age plus their Pause. It leaves out a report that covers a long time, as one does after an outage of tenantd.
// Only reports with errors or waits are decoded.
func (r Reader) HealthInputs(ctx context.Context, f TenantFilter, age time.Duration) ([]HealthInput, error) {
	clusters := map[string][]string{} // Most tenants have one of a few partition tables.
	return many(ctx, r, "read tenants' vitals", func(row pgx.CollectableRow) (v HealthInput, err error) {
		var (
			table                  string
			commands, hits, misses int64
			withErrors             []usage.Counts
		)
		if err := row.Scan((*int64)(&v.ID), &v.Name, (*string)(&v.State), &v.Suspended, &table, &v.Pools, &v.ReadsReplicas,
			&v.UnevictableBytes, &v.MemoryQuota, &v.Connections, &v.ConnectionQuota, &commands, &hits, &misses, &withErrors); err != nil {
			return v, err
		}
		for i := range withErrors {
			v.Recent.Add(&withErrors[i], 1)
		}
		v.Recent.Commands, v.Recent.Hits, v.Recent.Misses = commands, hits, misses
		if clusters[table] == nil {
			var partitions snapshot.PartitionTable
			err = json.Unmarshal([]byte(table), &partitions)
			clusters[table] = partitions.Clusters()
		}
		v.Clusters = clusters[table]
		return v, err
	}, `
		WITH dead AS MATERIALIZED (SELECT hashtextextended(id, 0) AS gateway FROM gateways WHERE NOT `+heardLately+`)
		SELECT t.id, name, state, suspended, partitions, pools, coalesce(policy->>'read_from', 'primary') <> 'primary',
			coalesce(CASE policy->>'eviction' WHEN 'none' THEN memory->'bytes' WHEN 'volatile-lru' THEN memory->'unevictable_bytes' END, '0')::bigint, memory_bytes,
			(SELECT coalesce(sum(l.connections), 0)::bigint FROM unnest(loads) l WHERE connections_until > now() AND l.gateway NOT IN (TABLE dead)), t.connections,
			recent.*
		FROM tenants t LEFT JOIN usage_totals u ON u.tenant_id = t.id, LATERAL (
			SELECT coalesce(sum((counts->'commands')::bigint), 0)::bigint, coalesce(sum((counts->'hits')::bigint), 0)::bigint,
				coalesce(sum((counts->'misses')::bigint), 0)::bigint, jsonb_agg(counts - 'latency') FILTER (WHERE counts ?| '{errors, waits}')
			FROM usage_recent r, LATERAL (SELECT report->'counts' AS counts) c
			WHERE r.tenant_id = t.id AND u.reported_at > now() - $6::interval - $7::interval AND r.reported_at > now() - $6::interval - $7::interval
				AND r.reported_at > now() - $6::interval - coalesce((report->'pause')::float8, 0) * interval '1 s'
				AND (report->'seconds')::float8 * interval '1 s' <= $6::interval + $7::interval) recent
		WHERE `+tenantMatches+` ORDER BY name`, append(f.arguments(), age, usage.MaxPause)...)
}
