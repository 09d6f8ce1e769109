package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/placement"
)

const sumCounts = `coalesce(sum(operations), 0)::bigint, coalesce(sum(received_bytes), 0)::bigint, coalesce(sum(sent_bytes), 0)::bigint,
	coalesce(sum(hits), 0)::bigint, coalesce(sum(misses), 0)::bigint, coalesce(sum(evictions), 0)::bigint,
	coalesce(sum(node_micros), 0)::bigint, sum_each(refusals), sum_each(latency), sum_each(client),
	coalesce(sum(commands), 0)::bigint, sum_each(waits), sum_each(wait_micros)`

// scanCounts reads a row that has countColumns, and then the rest. A stored
// array may have been written when there were fewer reasons, or more.
func scanCounts(row pgx.CollectableRow, c *usage.Counts, rest ...any) error {
	var failures, latency, client, waits, waitMicros []int64
	err := row.Scan(append([]any{
		&c.Operations, &c.ReceivedBytes, &c.SentBytes, &c.Hits, &c.Misses, &c.Evictions, &c.NodeMicros, &failures, &latency, &client,
		&c.Commands, &waits, &waitMicros,
	}, rest...)...)
	copy(c.Errors[:], failures)
	copy(c.Waits[:], waits)
	copy(c.WaitMicros[:], waitMicros)
	copy(c.Latency[:], latency)
	copy(c.Client[:], client)
	return err
}

// Totals is all that has been counted for a tenant, and the latest measurement of its memory.
type Totals struct {
	Counts usage.Counts
	Memory usage.Memory
}

// Totals returns a tenant's totals, which are zero before its first report.
func (r Reader) Totals(ctx context.Context, tenant snapshot.TenantID) (Totals, error) {
	totals, err := one(ctx, r, "read usage", func(row pgx.CollectableRow) (t Totals, err error) {
		err = scanCounts(row, &t.Counts, &t.Memory)
		return t, err
	}, `SELECT `+countColumns+`, coalesce(memory, '{}') FROM usage_totals WHERE tenant_id = $1`, tenant)
	if errors.Is(err, ErrNotFound) {
		return Totals{}, nil
	}
	return totals, err
}

// TotalCounts returns the total counts of some tenants. A tenant that has never been reported has no entry.
func (r Reader) TotalCounts(ctx context.Context, tenants []snapshot.TenantID) (map[snapshot.TenantID]usage.Counts, error) {
	all := make(map[snapshot.TenantID]usage.Counts, len(tenants))
	_, err := many(ctx, r, "read usage", func(row pgx.CollectableRow) (id snapshot.TenantID, err error) {
		var counts usage.Counts
		err = scanCounts(row, &counts, &id)
		all[id] = counts
		return id, err
	}, `SELECT `+countColumns+`, tenant_id FROM usage_totals WHERE tenant_id = ANY ($1)`, tenants)
	return all, err
}

// RecentReport is what one gateway reported of a tenant a short while ago.
type RecentReport struct {
	Gateway string
	Age     time.Duration
	Report  usage.Tenant
}

// RecentReports returns a tenant's reports that are no older than age, which can be at most keepRecent. They are grouped
// by gateway, and each gateway's newest comes first.
func (r Reader) RecentReports(ctx context.Context, tenant snapshot.TenantID, age time.Duration) ([]RecentReport, error) {
	return many(ctx, r, "read recent usage", pgx.RowToStructByPos[RecentReport], `
		SELECT gateway, now() - reported_at, report FROM usage_recent
		WHERE tenant_id = $1 AND reported_at > now() - $2::interval ORDER BY gateway, serial DESC`, tenant, age)
}

// UsageSummary is the part of a tenant's usage that lists show.
type UsageSummary struct {
	MemoryBytes, BorrowedMemoryBytes, Keys int64
	MeasuredAt                             *time.Time
	OpsPerSecond                           float64
}

// UsageSummaries returns a summary for each of some tenants, in the same order. Rates come from the reports that are no
// older than age plus their Pause.
func (r Reader) UsageSummaries(ctx context.Context, tenants []snapshot.TenantID, age time.Duration) ([]UsageSummary, error) {
	return many(ctx, r, "read tenants' use", pgx.RowToStructByPos[UsageSummary], `
		SELECT coalesce((memory->'bytes')::bigint, 0), coalesce((memory->'borrowed_bytes')::bigint, 0), coalesce((memory->'keys')::bigint, 0), measured_at,
			(SELECT coalesce(sum(rate), 0) FROM (
				SELECT sum((report->'counts'->'operations')::float8) / nullif(sum((report->'seconds')::float8), 0) AS rate
				FROM usage_recent WHERE tenant_id = id
					AND reported_at > now() - $2::interval - coalesce((report->'pause')::float8, 0) * interval '1 s' GROUP BY gateway) gateways)
		FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, place) LEFT JOIN usage_totals ON tenant_id = id ORDER BY place`, tenants, age)
}

// Period is a tenant's usage in one step of its history.
type Period struct {
	Start                     time.Time
	Counts                    usage.Counts
	PeakMemoryBytes, PeakKeys int64

	PeakBorrowedBytes, PeakNeededBytes, PeakUnevictableBytes int64
	PeakOpsPerSecond, PeakConnections                        int64
}

// History returns the steps, counted from from, in which a tenant was reported.
func (r Reader) History(ctx context.Context, tenant snapshot.TenantID, from, to time.Time, step time.Duration) ([]Period, error) {
	return many(ctx, r, "read usage history", func(row pgx.CollectableRow) (p Period, err error) {
		err = scanCounts(row, &p.Counts, &p.Start, &p.PeakMemoryBytes, &p.PeakKeys,
			&p.PeakBorrowedBytes, &p.PeakNeededBytes, &p.PeakUnevictableBytes, &p.PeakOpsPerSecond, &p.PeakConnections)
		return p, err
	}, `SELECT `+sumCounts+`, date_bin($4, start, $2) AS step, `+maxPeaks+`
		FROM usage_history WHERE tenant_id = $1 AND start >= $2 AND start < $3 GROUP BY step ORDER BY step`,
		tenant, from, to, step)
}

const selectPrimaries = `SELECT id, name, jsonb_array_length(jsonb_path_query_array(observed, '$.nodes[*] ? (@.primary == true)')) AS primaries FROM clusters`

// NodeUsage is the memory that a tenant uses on its fullest node of a cluster, as last measured.
type NodeUsage struct {
	ClusterID int64
	placement.NodeUsage
}

// NodeUsages returns what tenants use on their fullest nodes, where that is above an even share of their reservation.
// Smaller values do not matter to placement, since no cap is below an even share.
func (r Reader) NodeUsages(ctx context.Context) ([]NodeUsage, error) {
	return many(ctx, r, "read what tenants hold", pgx.RowToStructByPos[NodeUsage], `
		WITH c AS MATERIALIZED (`+selectPrimaries+`)
		SELECT c.id, t.id, t.memory_bytes, d.partitions, max(f.bytes)
		FROM usage_totals u CROSS JOIN jsonb_to_recordset(memory->'fullest') AS f (cluster text, bytes bigint)
			JOIN tenants t ON t.id = u.tenant_id
			JOIN c ON c.name = f.cluster
			JOIN databases d ON d.tenant_id = t.id AND d.cluster_id = c.id
		WHERE f.bytes > t.memory_bytes / 4096 * d.partitions / greatest(primaries, 1)
		GROUP BY c.id, t.id, d.partitions`)
}

// Borrowing returns those of the given tenants that had borrowed memory at their latest measurement.
func (r Reader) Borrowing(ctx context.Context, tenants []snapshot.TenantID) ([]snapshot.TenantID, error) {
	return many(ctx, r, "list the tenants that borrow", pgx.RowTo[snapshot.TenantID],
		`SELECT tenant_id FROM usage_totals WHERE tenant_id = ANY ($1) AND memory ? 'borrowed_bytes'`, tenants)
}
