package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Sender is the client behind a command.
type Sender struct {
	usage.Sender
	// Description is the description that the client's credential had at the time.
	Description string `json:"description"`
	// At is when the client last sent the command.
	At time.Time `json:"at"`
}

// RefusedCommand counts the times that a command failed for one reason, and describes the last of them.
type RefusedCommand struct {
	Command, Reason       string
	Count                 int64
	At                    time.Time
	Code, Message, Client string
	// Senders has the latest clients first. MoreSenders is true if there have been others.
	Senders     []Sender
	MoreSenders bool
}

// RefusedCommands returns a tenant's refused commands, the latest first.
func (r Reader) RefusedCommands(ctx context.Context, tenant snapshot.TenantID) ([]RefusedCommand, error) {
	return many(ctx, r, "list refused commands", pgx.RowToStructByPos[RefusedCommand], `
		SELECT command, reason, count, at, code, message, client, latest_senders(senders, $3), more_senders OR jsonb_array_length(senders) > $3
		FROM command_errors WHERE tenant_id = $1 ORDER BY at DESC, count DESC, command, reason LIMIT $2`, tenant, MaxRefusedCommands, usage.MaxSenders)
}

// SlowSender is a slow command as a gateway saw it.
type SlowSender struct {
	At           time.Time
	Command      string
	Key          []byte
	Microseconds int64
	Sender       Sender
}

// SlowSenders returns who sent a tenant's latest slow commands, newest first.
func (r Reader) SlowSenders(ctx context.Context, tenant snapshot.TenantID) ([]SlowSender, error) {
	return many(ctx, r, "list the senders of slow commands", pgx.RowToStructByPos[SlowSender],
		`SELECT at, command, key, microseconds, sender FROM slow_senders WHERE tenant_id = $1 ORDER BY at DESC LIMIT $2`, tenant, maxSlowSenders)
}

// Flush is a stored usage.Flush.
type Flush struct {
	At       time.Time
	Command  string
	Database int
	Failed   bool
	Count    int64
	Sender   Sender
}

// flushRank is the SQL that numbers one client's flushes of one database, from the newest. Only MaxAlikeFlushes of them
// are kept, or a client that flushes in a loop would push out every other client's records.
const flushRank = `row_number() OVER (
	PARTITION BY tenant_id, command, database, regexp_replace(sender->>'address', ':\d+$', ''), sender->'name', sender->'credential' ORDER BY at DESC)`

// Flushes returns the flushes that are kept for a tenant, newest first, and the number that the tenant has ever had.
func (r Reader) Flushes(ctx context.Context, tenant snapshot.TenantID) (flushes []Flush, total int64, err error) {
	flushes, err = many(ctx, r, "list flushes", func(row pgx.CollectableRow) (f Flush, err error) {
		err = row.Scan(&f.At, &f.Command, &f.Database, &f.Failed, &f.Count, &f.Sender, &total)
		return f, err
	}, `SELECT at, command, database, failed, kept.count, sender, flush_totals.count
		FROM (SELECT *, `+flushRank+` AS place FROM flushes WHERE tenant_id = $1) kept JOIN flush_totals USING (tenant_id)
		WHERE place <= $2 ORDER BY at DESC LIMIT $3`, tenant, MaxAlikeFlushes, MaxFlushes)
	if err == nil && len(flushes) == 0 {
		total, err = one(ctx, r, "count flushes", pgx.RowTo[int64], `SELECT coalesce(max(count), 0) FROM flush_totals WHERE tenant_id = $1`, tenant)
	}
	return flushes, total, err
}
