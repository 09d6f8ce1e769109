package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// trackReservation updates the record of reserved memory, from which monthly reports are made. Call it after changing a
// tenant's state or memory quota. Only an active tenant has an open reservation.
func (tx Tx) trackReservation(ctx context.Context, tenant snapshot.TenantID) error {
	if err := tx.exec(ctx, "end reservation", `
		UPDATE reservations r SET until = clock_timestamp() WHERE tenant_id = $1 AND until = 'infinity'
			AND NOT EXISTS (SELECT FROM tenants WHERE id = $1 AND state = 'active' AND memory_bytes = r.memory_bytes)`, tenant); err != nil {
		return err
	}
	return tx.exec(ctx, "start reservation", `
		INSERT INTO reservations (tenant_id, tenant, team_id, memory_bytes, since)
		SELECT id, name, team_id, memory_bytes, clock_timestamp() FROM tenants WHERE id = $1 AND state = 'active'
		ON CONFLICT DO NOTHING`, tenant)
}

// MonthlyUsage is what one tenant reserved and used in a month.
type MonthlyUsage struct {
	Tenant string
	// Description is empty once the tenant is Deleted.
	Description               string
	Deleted                   bool
	ReservedByteHours         float64
	Counts                    usage.Counts
	PeakMemoryBytes, PeakKeys int64
	PeakBorrowedBytes         int64
	BorrowedByteHours         float64
}

// MonthlyUsages returns the usage of each tenant that a team had at any time in the month that begins at from, by name.
// The counts have no latencies.
func (r Reader) MonthlyUsages(ctx context.Context, team int64, from time.Time) ([]MonthlyUsage, error) {
	return many(ctx, r, "add up a team's usage", func(row pgx.CollectableRow) (a MonthlyUsage, err error) {
		err = scanCounts(row, &a.Counts, &a.PeakMemoryBytes, &a.PeakKeys, &a.Tenant, &a.Description, &a.Deleted, &a.ReservedByteHours,
			&a.PeakBorrowedBytes, &a.BorrowedByteHours)
		return a, err
	}, `SELECT coalesce(operations, 0), coalesce(received_bytes, 0), coalesce(sent_bytes, 0), coalesce(hits, 0), coalesce(misses, 0),
			coalesce(evictions, 0), coalesce(node_micros, 0), refusals, NULL::bigint[], client, coalesce(commands, 0), waits, wait_micros,
			coalesce(peak_memory_bytes, 0), coalesce(peak_keys, 0),
			held.tenant, coalesce(description, ''), coalesce(state = 'deleting', true), byte_hours,
			coalesce(peak_borrowed_bytes, 0), coalesce(borrowed_byte_hours, 0)
		FROM (
			SELECT tenant_id, tenant,
				sum(memory_bytes * extract(epoch FROM least(until, $3, now()) - greatest(since, $2)) / 3600)::float8 AS byte_hours
			FROM reservations WHERE team_id = $1 AND until > $2 AND greatest(since, $2) < least($3, now()) GROUP BY tenant_id, tenant) held
		LEFT JOIN tenants t ON t.id = held.tenant_id
		LEFT JOIN usage_months used ON used.month = $2 AND used.tenant_id = held.tenant_id
		ORDER BY held.tenant, held.tenant_id`, team, from, from.AddDate(0, 1, 0))
}
