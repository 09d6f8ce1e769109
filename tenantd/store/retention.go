package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/advice"
)

// Day is the widest step of history. Days are those of UTC.
const Day = 24 * time.Hour

// How long history is kept at each width.
const (
	KeepMinutes = 2 * Day
	KeepHours   = 35 * Day
	KeepDays    = 400 * Day
)

const (
	// MaxSlowCommands and MaxRunaways are the most that are kept for a tenant.
	MaxSlowCommands = 128
	MaxRunaways     = 100
	// MaxRefusedCommands is likewise, and counts a command once for each reason.
	MaxRefusedCommands = 100
	// MaxFlushes is likewise. Of one client's flushes of one database, MaxAlikeFlushes are kept.
	MaxFlushes      = 500
	MaxAlikeFlushes = 100
	// maxSlowSenders allows for commands that a gateway finds slow, and a node does not.
	maxSlowSenders = 4 * MaxSlowCommands

	// KeepReceipts is how long a create can be retried.
	KeepReceipts = Day

	// KeepCrossTagOperations is how long a command is remembered after its last use across hash tags.
	KeepCrossTagOperations = 7 * Day

	keepAudit = 400 * Day
	// keepTokens lets an owner see why a token has stopped working.
	keepTokens = 30 * Day

	keepRecent       = time.Minute
	keepReporters    = 7 * Day
	keepSlowCommands = 7 * Day
	keepFlushes      = 90 * Day
	keepRunaways     = 30 * Day

	// rollUpRows keeps each statement short, however long no tenantd has run.
	rollUpRows = 10_000
)

// Tidy rolls history up, and prunes whatever is past its time or its bound.
// Any number of tenantds may do so at once: each statement is complete in
// itself, and passes over rows that another has locked.
func (s *Store) Tidy(ctx context.Context) error {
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
		{"refused_commands", `at < now() - $1::interval`, 0}, // Only a tenantd of an earlier release writes there.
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
	// A reading names keys, which go with their tenant.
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

// olderThanNewest selects the rows that are not among their tenant's newest $1.
func olderThanNewest(table string) string {
	return beyondRank(table, `row_number() OVER (PARTITION BY tenant_id ORDER BY at DESC)`)
}

// beyondRank selects the rows whose place, among some of their tenant's, is over $1. It sorts only those of tenants that have so many.
func beyondRank(table, place string) string {
	return `ctid IN (SELECT ctid FROM (
		SELECT ctid, ` + place + ` AS place FROM ` + table + `
		WHERE tenant_id IN (SELECT tenant_id FROM ` + table + ` GROUP BY tenant_id HAVING count(*) > $1)) ranked WHERE place > $1)`
}

// pruneWrite deletes some of the registry's rows. Where there are none, the registry
// keeps its version, and gateways get no new snapshot.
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

// rollUp moves the counts in narrow rows into each wide one that ended more
// than keep ago.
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
