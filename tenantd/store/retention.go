package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/advice"
)

// Day is the widest step of history. Days are those of UTC.
const Day = 24 * time.Hour

// These say how long usage history is kept by the minute, by the hour and by the day.
const (
	KeepMinutes = 2 * Day
	KeepHours   = 35 * Day
	KeepDays    = 400 * Day
)

const (
	// MaxSlowCommands and MaxRunaways are the most that are kept for a tenant.
	MaxSlowCommands = 128
	MaxRunaways     = 100
	// MaxRefusedCommands is the most refused commands that are kept for a tenant. A command counts once for each reason.
	MaxRefusedCommands = 100
	// MaxFlushes is the most flushes that are kept for a tenant, and MaxAlikeFlushes the most by one client of one database.
	MaxFlushes      = 500
	MaxAlikeFlushes = 100
	// maxSlowSenders is larger than MaxSlowCommands, because a gateway can find a command slow that a node does not.
	maxSlowSenders = 4 * MaxSlowCommands

	// KeepReceipts is how long a create can be retried.
	KeepReceipts = Day

	// KeepCrossTagOperations is how long a command is remembered after its last use across hash tags.
	KeepCrossTagOperations = 7 * Day

	keepAudit = 400 * Day
	// keepTokens is how long an expired token stays listed, so that an owner can see why it has stopped working.
	keepTokens = 30 * Day

	// keepRecent is how long single reports are kept, for present rates, hot keys and counts by command.
	keepRecent       = time.Minute
	keepReporters    = 7 * Day
	keepSlowCommands = 7 * Day
	keepFlushes      = 90 * Day
	keepRunaways     = 30 * Day

	// rollUpRows is the most rows that one statement rolls up. It keeps the statement short even if no tenantd has run for
	// long.
	rollUpRows = 10_000
)

// RollUpAndPrune rolls usage history up into wider steps, and deletes rows that are too old or too many. Any number of tenantds may
// run it at once, since each statement is complete in itself and skips rows that another has locked.
func (s *Store) RollUpAndPrune(ctx context.Context) error {
	const orphaned = `NOT EXISTS (SELECT FROM tenants WHERE id = tenant_id)`
	for _, table := range []string{"faults", "credentials"} {
		if err := s.pruneWrite(ctx, table, `expires_at <= now()`); err != nil {
			return err
		}
	}
	if err := s.retireReports(ctx); err != nil {
		return err
	}
	for _, old := range []struct {
		table, where string
		keep         time.Duration
	}{
		{"audit", `at < now() - $1::interval`, keepAudit},
		{"budget_requests", `decided_at < now() - $1::interval`, keepAudit},
		{"reservations", `until < now() - $1::interval`, KeepDays},
		{"receipts", `created_at < now() - $1::interval`, KeepReceipts},
		{"tokens", `expires_at < now() - $1::interval`, keepTokens},
		{"sessions", `expires_at < now() - $1::interval`, 0},
		{"credential_uses", `used_at < now() - $1::interval AND NOT EXISTS (SELECT FROM credentials WHERE id = credential_id)`, 0},
		{"refused_commands", `at < now() - $1::interval`, 0}, // Release 1384516 writes there during a rolling upgrade.
		{"command_errors", `at < now() - $1::interval OR ` + orphaned, keepSlowCommands},
		{"slow_senders", `at < now() - $1::interval OR ` + orphaned, keepSlowCommands},
		{"flushes", `at < now() - $1::interval OR ` + orphaned, keepFlushes},
		{"cross_tag_operations", `at < now() - $1::interval OR ` + orphaned, KeepCrossTagOperations},
		{"node_time", `start < date_bin('1 minute', now() - $1::interval, 'epoch')`, KeepNodeTime},
		{"usage_reporters", `reported_at < now() - $1::interval`, keepReporters},
		{"usage_history", `width = '1 day' AND start < now() - $1::interval`, KeepDays},
		{"usage_months", `month < now() - $1::interval`, KeepDays},
		{"usage_peaks", `day < now() - $1::interval`, advice.Period + Day},
		{"usage_curves", `measured_at < now() - $1::interval AND ` + orphaned, 0},
		{"usage_totals", `reported_at < now() - $1::interval AND ` + orphaned, KeepDays},
		{"slow_commands", `at < now() - $1::interval OR ` + orphaned, keepSlowCommands},
		{"runaway_scripts", `reported_at < now() - $1::interval OR ` + orphaned, keepRunaways},
	} {
		if err := s.prune(ctx, old.table, old.where, old.keep); err != nil {
			return err
		}
	}
	for _, surplus := range []struct {
		table, where string
		most         int
	}{
		{"runaway_scripts", `outcome <> 'pending' AND ` + olderThanNewest("runaway_scripts"), MaxRunaways},
		{"command_errors", olderThanNewest("command_errors"), MaxRefusedCommands},
		{"slow_senders", olderThanNewest("slow_senders"), maxSlowSenders},
		{"flushes", beyondRank("flushes", flushRank), MaxAlikeFlushes},
		{"flushes", olderThanNewest("flushes"), MaxFlushes},
	} {
		if err := s.prune(ctx, surplus.table, surplus.where, surplus.most); err != nil {
			return err
		}
	}
	if err := s.prune(ctx, "flush_totals", orphaned); err != nil {
		return err
	}
	// A memory measurement names keys, so it is removed with its tenant, although the totals stay.
	if err := s.exec(ctx, "forget deleted tenants' keys", `
		UPDATE usage_totals SET memory = NULL, measured_at = NULL WHERE tenant_id IN (
			SELECT tenant_id FROM usage_totals WHERE memory IS NOT NULL AND `+orphaned+` FOR UPDATE SKIP LOCKED)`); err != nil {
		return err
	}
	if err := s.rollUp(ctx, time.Minute, time.Hour, KeepMinutes); err != nil {
		return err
	}
	return s.rollUp(ctx, time.Hour, Day, KeepHours)
}

// olderThanNewest returns the SQL condition for the rows that are not among their tenant's newest $1.
func olderThanNewest(table string) string {
	return beyondRank(table, `row_number() OVER (PARTITION BY tenant_id ORDER BY at DESC)`)
}

// beyondRank returns the SQL condition for the rows whose rank, given by the window function place, is over $1. It sorts
// only the rows of tenants that have more than $1.
func beyondRank(table, place string) string {
	return `ctid IN (SELECT ctid FROM (
		SELECT ctid, ` + place + ` AS place FROM ` + table + `
		WHERE tenant_id IN (SELECT tenant_id FROM ` + table + ` GROUP BY tenant_id HAVING count(*) > $1)) ranked WHERE place > $1)`
}

// pruneWrite deletes rows that are part of the snapshot, and so needs a write. If no row matches it makes no write, so
// that gateways get no new snapshot.
func (s *Store) pruneWrite(ctx context.Context, table, where string) error {
	rows := ` FROM ` + table + ` WHERE ` + where
	found, err := one(ctx, s.Reader, "look for "+table+" to prune", pgx.RowTo[bool], `SELECT EXISTS (SELECT`+rows+`)`)
	if err == nil && found {
		_, err = s.Write(ctx, func(tx Tx) error { return tx.exec(ctx, "prune "+table, `DELETE`+rows) })
	}
	return err
}

func (s *Store) prune(ctx context.Context, table, where string, args ...any) error {
	return s.exec(ctx, "prune "+table,
		`DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(SELECT ctid FROM `+table+` WHERE `+where+` FOR UPDATE SKIP LOCKED))`, args...)
}

// rollUp adds rows of the width narrow into rows of the width wide, for each wide step that ended more than keep ago. One
// statement both deletes and adds, so two tenantds cannot count a row twice.
func (s *Store) rollUp(ctx context.Context, narrow, wide, keep time.Duration) error {
	for {
		tag, err := s.db.Exec(ctx, `
			WITH moved AS (
				DELETE FROM usage_history WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM usage_history WHERE width = $1 AND start < date_bin($2, now() - $3::interval, 'epoch')
					LIMIT $4 FOR UPDATE SKIP LOCKED))
				RETURNING *)
			INSERT INTO usage_history AS old (tenant_id, start, width, `+countColumns+`, `+peakColumns+`)
			SELECT tenant_id, date_bin($2, start, 'epoch') AS step, $2, `+sumCounts+`, `+maxPeaks+`
			FROM moved GROUP BY tenant_id, step ORDER BY tenant_id, step `+mergeHistory,
			narrow, wide, keep, rollUpRows)
		if err != nil || tag.RowsAffected() == 0 {
			return wrap("roll up usage history", err)
		}
	}
}
