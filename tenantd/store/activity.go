package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Activity is as much of a tenant's usage as lists, metrics and its health need.
type Activity struct {
	// Totals has no big keys.
	Totals
	// Connections leaves out those of gateways that are known to have died.
	Connections  int64
	OpsPerSecond float64
	// Recent has the commands, hits, misses, errors and waits of the last few seconds.
	Recent usage.Counts
}

// Activities returns the activity of each of some tenants, in their order. A report is recent while it is no older
// than age and its pause. Only reports with errors or waits are decoded, since a fleet has thousands of others.
func (r Reader) Activities(ctx context.Context, tenants []snapshot.TenantID, age time.Duration) ([]Activity, error) {
	return many(ctx, r, "read tenants' activity", func(row pgx.CollectableRow) (a Activity, err error) {
		var (
			commands, hits, misses int64
			troubled               []usage.Counts
		)
		err = scanCounts(row, &a.Counts, &a.Memory, &a.Connections, &a.OpsPerSecond, &commands, &hits, &misses, &troubled)
		for i := range troubled {
			a.Recent.Add(&troubled[i], 1)
		}
		a.Recent.Commands, a.Recent.Hits, a.Recent.Misses = commands, hits, misses
		return a, err
	}, `
		WITH dead AS MATERIALIZED (SELECT hashtextextended(id, 0) AS gateway FROM gateways WHERE NOT `+heardLately+`)
		SELECT total.*, coalesce(u.memory - '{big_keys, fullest}'::text[], '{}'),
			(SELECT coalesce(sum(connections), 0)::bigint FROM unnest(u.loads) l WHERE connections_until > now() AND l.gateway NOT IN (TABLE dead)),
			recent.*
		FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, place) LEFT JOIN usage_totals u ON u.tenant_id = id,
			LATERAL (SELECT `+sumCounts+` FROM usage_totals WHERE tenant_id = id) total,
			LATERAL (
				SELECT coalesce(sum(operations / seconds), 0), coalesce(sum(commands), 0)::bigint, coalesce(sum(hits), 0)::bigint, coalesce(sum(misses), 0)::bigint,
					jsonb_path_query_array(jsonb_agg(troubled) FILTER (WHERE troubled IS NOT NULL), '$[*][*]')
				FROM (
					SELECT nullif(sum((report->'seconds')::float8), 0) AS seconds, sum((counts->'operations')::float8) AS operations,
						sum((counts->'commands')::bigint) AS commands, sum((counts->'hits')::bigint) AS hits, sum((counts->'misses')::bigint) AS misses,
						jsonb_agg(counts - 'latency') FILTER (WHERE counts ?| '{errors, waits}') AS troubled
					FROM usage_recent, LATERAL (SELECT report->'counts' AS counts) c
					WHERE tenant_id = id AND reported_at > now() - $2::interval - $3::interval
						AND reported_at > now() - $2::interval - coalesce((report->'pause')::float8, 0) * interval '1 s'
					GROUP BY gateway) gateways) recent
		ORDER BY place`, tenants, age, usage.MaxPause)
}
