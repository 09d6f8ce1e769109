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

const sumCounts = `sum(operations)::bigint, sum(received_bytes)::bigint, sum(sent_bytes)::bigint,
	sum(hits)::bigint, sum(misses)::bigint, sum(evictions)::bigint, sum_each(refusals), sum_each(latency), sum_each(client)`

// scanCounts reads a row that has countColumns, and then the rest. A stored
// array may have been written when there were fewer reasons, or more.
func scanCounts(row pgx.CollectableRow, c *usage.Counts, rest ...any) error {
	var refusals, latency, client []int64
	err := row.Scan(append([]any{&c.Operations, &c.ReceivedBytes, &c.SentBytes, &c.Hits, &c.Misses, &c.Evictions, &refusals, &latency, &client}, rest...)...)
	copy(c.Refusals[:], refusals)
	copy(c.Latency[:], latency)
	copy(c.Client[:], client)
	return err
}

// Totals is all that has been counted for a tenant, and its latest reading.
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

// Recent is what one gateway reported of a tenant a short while ago.
type Recent struct {
	Gateway string
	Age     time.Duration
	Report  usage.Tenant
}

// RecentReports returns a tenant's reports that are no older than age, which is
// a minute at most. Each gateway's are together, newest first.
func (r Reader) RecentReports(ctx context.Context, tenant snapshot.TenantID, age time.Duration) ([]Recent, error) {
	return many(ctx, r, "read recent usage", pgx.RowToStructByPos[Recent], `
		SELECT gateway, now() - reported_at, report FROM usage_recent
		WHERE tenant_id = $1 AND reported_at > now() - $2::interval ORDER BY gateway, serial DESC`, tenant, age)
}

// Period is a tenant's usage in one step of its history.
type Period struct {
	Start                     time.Time
	Counts                    usage.Counts
	PeakMemoryBytes, PeakKeys int64
}

// History returns the steps, counted from from, in which a tenant was reported.
func (r Reader) History(ctx context.Context, tenant snapshot.TenantID, from, to time.Time, step time.Duration) ([]Period, error) {
	return many(ctx, r, "read usage history", func(row pgx.CollectableRow) (p Period, err error) {
		err = scanCounts(row, &p.Counts, &p.Start, &p.PeakMemoryBytes, &p.PeakKeys)
		return p, err
	}, `SELECT `+sumCounts+`, date_bin($4, start, $2) AS step, max(peak_memory_bytes), max(peak_keys)
		FROM usage_history WHERE tenant_id = $1 AND start >= $2 AND start < $3 GROUP BY step ORDER BY step`,
		tenant, from, to, step)
}

// Holding is a tenant's memory on its fullest node of a cluster, as last measured.
type Holding struct {
	ClusterID int64
	placement.Holding
}

// Holdings returns the holdings of every tenant that has been measured.
func (r Reader) Holdings(ctx context.Context) ([]Holding, error) {
	return many(ctx, r, "read what tenants hold", pgx.RowToStructByPos[Holding], `
		SELECT c.id, t.id, t.memory_bytes, d.partitions, max(f.bytes)
		FROM usage_totals u CROSS JOIN jsonb_to_recordset(memory->'fullest') AS f (cluster text, bytes bigint)
			JOIN tenants t ON t.id = u.tenant_id
			JOIN clusters c ON c.name = f.cluster
			JOIN databases d ON d.tenant_id = t.id AND d.cluster_id = c.id
		GROUP BY c.id, t.id, d.partitions`)
}

// UsedBytes returns the memory of every tenant that has been measured.
func (r Reader) UsedBytes(ctx context.Context) (map[snapshot.TenantID]int64, error) {
	type use struct {
		Tenant snapshot.TenantID
		Bytes  int64
	}
	uses, err := many(ctx, r, "read what tenants use", pgx.RowToStructByPos[use],
		`SELECT tenant_id, (memory->'bytes')::bigint FROM usage_totals WHERE memory IS NOT NULL`)
	byTenant := make(map[snapshot.TenantID]int64, len(uses))
	for _, u := range uses {
		byTenant[u.Tenant] = u.Bytes
	}
	return byTenant, err
}
