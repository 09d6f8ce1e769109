package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
)

const (
	// clockSlack is how far ahead of Postgres's clock a time in a report may be. A later time is cut to this, or it would
	// outrank every newer report.
	clockSlack = time.Minute
	// sameRunawayWindow is the time within which two reports of a killed script, or of a silent node, count as one incident.
	sameRunawayWindow = 5 * time.Second
	// rateLife is how long a gateway's reported rate is added to the other gateways' when a peak is computed. The report's
	// Pause is added to it.
	rateLife = 2 * usage.ReportEvery
	// RateWindow is how long a report counts towards present rates. The report's Pause is added to it.
	RateWindow = 5 * time.Second
	// ConnectionLife is how long a silent gateway's connections count as open. It allows for one lost report of an idle
	// tenant.
	ConnectionLife = 2*usage.RemindEvery + 5*time.Second
	// borrowingLife is the longest time after a report for which a tenant is counted as still borrowing. Gateways report a
	// borrower far more often, so a longer silence is an outage, during which nothing is known.
	borrowingLife = time.Minute
)

// countColumns are the columns for usage.Counts, in the order of scanCounts. The column refusals holds all of
// Counts.Errors.
const countColumns = `operations, received_bytes, sent_bytes, hits, misses, evictions, node_micros, refusals, latency, client, commands, waits, wait_micros`

// monthlyColumns are countColumns without the latencies.
const monthlyColumns = `operations, received_bytes, sent_bytes, hits, misses, evictions, node_micros, refusals, client, commands, waits, wait_micros`

// peakColumns are the peaks in usage_history, in the order of Period's fields. maxPeaks aggregates them.
const (
	peakColumns = `peak_memory_bytes, peak_keys, peak_borrowed_bytes, peak_needed_bytes, peak_unevictable_bytes, peak_ops_per_second, peak_connections`
	maxPeaks    = `max(peak_memory_bytes), max(peak_keys), max(peak_borrowed_bytes), max(peak_needed_bytes), max(peak_unevictable_bytes),
		max(peak_ops_per_second), max(peak_connections)`
)

// These are the assignments for an upsert into a table with the alias old. Adding arrays is slow, so an array of zeros,
// which is the usual case, is skipped.
const (
	addCounts = addMonthlyCounts + `, latency = add_each(old.latency, excluded.latency)`

	addMonthlyCounts = `
	operations = old.operations + excluded.operations,
	received_bytes = old.received_bytes + excluded.received_bytes, sent_bytes = old.sent_bytes + excluded.sent_bytes,
	hits = old.hits + excluded.hits, misses = old.misses + excluded.misses, evictions = old.evictions + excluded.evictions,
	node_micros = old.node_micros + excluded.node_micros,
	refusals = CASE WHEN 0 = ALL (excluded.refusals) THEN old.refusals ELSE add_each(old.refusals, excluded.refusals) END,
	client = CASE WHEN 0 = ALL (excluded.client) THEN old.client ELSE add_each(old.client, excluded.client) END,
	commands = old.commands + excluded.commands,
	waits = CASE WHEN 0 = ALL (excluded.waits) THEN old.waits ELSE add_each(old.waits, excluded.waits) END,
	wait_micros = CASE WHEN 0 = ALL (excluded.waits) THEN old.wait_micros ELSE add_each(old.wait_micros, excluded.wait_micros) END`

	raiseMonthlyPeaks = `
	peak_memory_bytes = greatest(old.peak_memory_bytes, excluded.peak_memory_bytes), peak_keys = greatest(old.peak_keys, excluded.peak_keys),
	peak_borrowed_bytes = greatest(old.peak_borrowed_bytes, excluded.peak_borrowed_bytes)`

	raiseSizingPeaks = `
	peak_needed_bytes = greatest(old.peak_needed_bytes, excluded.peak_needed_bytes),
	peak_unevictable_bytes = greatest(old.peak_unevictable_bytes, excluded.peak_unevictable_bytes),
	peak_ops_per_second = greatest(old.peak_ops_per_second, excluded.peak_ops_per_second),
	peak_connections = greatest(old.peak_connections, excluded.peak_connections)`

	mergeHistory = `ON CONFLICT (tenant_id, start, width) DO UPDATE SET ` + addCounts + `, ` + raiseMonthlyPeaks + `, ` + raiseSizingPeaks
)

// recordReport stores a report. It is one statement, so the report counts wholly or not at all, and a paused tenantd holds
// no lock. The first part, fresh, yields no row unless the report's serial number is new, and every other part depends on
// it. Counts go into the minute in which they arrive.
//
// Two reports cannot deadlock: each locks its gateway, then the totals in order of tenant id, and a tenant's other rows
// only after that tenant's totals. Each OFFSET 0 keeps the planner from reading a whole table.
//
// The memory that a tenant needs comes from its hit-rate curve. While the curve is too old, the need is what the tenant
// holds. Before the first curve the need is 0, or filling a cache would count as needing all of it. The need is never more
// than the tenant holds, unless it is evicting. A curve with too little traffic keeps the previous need, since every
// restart of a gateway produces such a curve.
//
// A script that could not be killed becomes pending again at each later report, so that the reconciler looks for it. The
// exception is one that was confirmed, while the tenant's scripts are still off. The reconciler does nothing about a slow
// command or a silent node, so a report of either never replaces a pending script.
const recordReport = `
	WITH fresh AS (
		INSERT INTO usage_reporters AS old (gateway, serial, reported_at) VALUES ($1, $2, now())
		ON CONFLICT (gateway) DO UPDATE SET serial = $2, reported_at = now() WHERE old.serial < $2
		RETURNING gateway
	), news AS (
		SELECT t.tenant_id, t.tenant, team_id, teams.name AS team, report,
			coalesce(c.operations, 0) AS operations,
			coalesce(c.received_bytes, 0) AS received_bytes, coalesce(c.sent_bytes, 0) AS sent_bytes,
			coalesce(c.hits, 0) AS hits, coalesce(c.misses, 0) AS misses, coalesce(c.evictions, 0) AS evictions,
			coalesce(c.node_micros, 0) AS node_micros,
			coalesce(c.commands, 0) AS commands, coalesce(c.waits, '{}') AS waits, coalesce(c.wait_micros, '{}') AS wait_micros,
			coalesce(c.errors, '{}') AS refusals, coalesce(c.latency, '{}') AS latency, coalesce(c.client, '{}') AS client,
			coalesce((report->'pause')::float8, 0) * interval '1 s' AS pause, ($6::jsonb->(t.tenant_id::text))::bigint AS needed
		FROM fresh, jsonb_array_elements($3) AS report
			CROSS JOIN LATERAL (
				SELECT tenant_id, tenant, team_id FROM reservations
				WHERE tenant_id = (report->'id')::bigint AND until > now() - interval '1 minute' LIMIT 1) t
			JOIN teams ON teams.id = team_id,
			jsonb_to_record(report->'counts') AS c (operations bigint, received_bytes bigint, sent_bytes bigint, hits bigint, misses bigint, evictions bigint,
				node_micros bigint, commands bigint, errors bigint[], waits bigint[], wait_micros bigint[], latency bigint[], client bigint[])
	), totals AS (
		INSERT INTO usage_totals AS old (tenant_id, tenant, team_id, team, reported_at, ` + countColumns + `, measured_at, memory, loads)
		SELECT tenant_id, tenant, team_id, team, now(), ` + countColumns + `,
			CASE WHEN report ? 'memory' THEN least((report->'memory'->>'measured_at')::timestamptz, now() + $4) END, report->'memory',
			ARRAY[(hashtextextended($1, 0), ceil(operations / greatest((report->'seconds')::float8, 1)), now() + $7 + pause,
				(report->'connections')::bigint, now() + $8)::gateway_load]
		FROM news ORDER BY tenant_id
		ON CONFLICT (tenant_id) DO UPDATE SET reported_at = now(), ` + addCounts + `,
			measured_at = greatest(old.measured_at, excluded.measured_at),
			memory = CASE WHEN excluded.measured_at >= coalesce(old.measured_at, '-infinity') THEN excluded.memory ELSE old.memory END,
			loads = ARRAY(SELECT l FROM unnest(old.loads) l WHERE l.gateway <> hashtextextended($1, 0) AND l.connections_until > now()) || excluded.loads,
			last_borrowed_byte_hours = coalesce((old.memory->'borrowed_bytes')::float8, 0)
				* date_part('epoch', greatest(least(now() - old.reported_at, $9), '0')) / 3600
		RETURNING tenant_id, memory - '{big_keys, fullest}'::text[] AS memory, loads, last_borrowed_byte_hours
	), present AS (
		SELECT tenant_id, ` + countColumns + `, last_borrowed_byte_hours, held AS peak_memory_bytes, coalesce((memory->'keys')::bigint, 0) AS peak_keys,
			coalesce((memory->'borrowed_bytes')::bigint, 0) AS peak_borrowed_bytes,
			CASE WHEN by_curve IS NULL THEN 0 WHEN evictions > 0 THEN by_curve ELSE least(by_curve, held) END AS peak_needed_bytes,
			coalesce((memory->'unevictable_bytes')::bigint, 0) AS peak_unevictable_bytes, peak_ops_per_second, peak_connections,
			refusals[$11::int + 1] > 0 IS TRUE AS refused_memory, refusals[$12::int + 1] > 0 IS TRUE AS refused_ops,
			refusals[$13::int + 1] > 0 IS TRUE AS refused_connections
		FROM totals JOIN news USING (tenant_id),
			LATERAL (SELECT coalesce((memory->'bytes')::bigint, 0) AS held,
				coalesce(needed, (
					SELECT CASE WHEN needed_at > now() - $10::interval THEN needed_bytes ELSE coalesce((memory->'bytes')::bigint, 0) END
					FROM usage_curves WHERE tenant_id = news.tenant_id AND needed_at IS NOT NULL)) AS by_curve OFFSET 0) m,
			LATERAL (SELECT coalesce(sum(ops_per_second) FILTER (WHERE ops_until > now()), 0)::bigint AS peak_ops_per_second,
				sum(connections)::bigint AS peak_connections FROM unnest(loads)) l
	), history AS (
		INSERT INTO usage_history AS old (tenant_id, start, width, ` + countColumns + `, ` + peakColumns + `)
		SELECT tenant_id, date_bin('1 minute', now(), 'epoch'), '1 minute', ` + countColumns + `, ` + peakColumns + `
		FROM present ` + mergeHistory + `
	), months AS (
		INSERT INTO usage_months AS old (month, tenant_id, ` + monthlyColumns + `, peak_memory_bytes, peak_keys, peak_borrowed_bytes, borrowed_byte_hours)
		SELECT date_trunc('month', now(), 'UTC'), tenant_id, ` + monthlyColumns + `, peak_memory_bytes, peak_keys, peak_borrowed_bytes, last_borrowed_byte_hours
		FROM present
		ON CONFLICT (month, tenant_id) DO UPDATE SET ` + addMonthlyCounts + `, ` + raiseMonthlyPeaks + `,
			borrowed_byte_hours = old.borrowed_byte_hours + excluded.borrowed_byte_hours
	), peaks AS (
		INSERT INTO usage_peaks AS old (tenant_id, day, peak_memory_bytes, peak_needed_bytes, peak_unevictable_bytes, peak_ops_per_second, peak_connections,
			refused_memory, refused_ops, refused_connections)
		SELECT tenant_id, date_bin('1 day', now(), 'epoch'), peak_memory_bytes, peak_needed_bytes, peak_unevictable_bytes, peak_ops_per_second, peak_connections,
			refused_memory, refused_ops, refused_connections
		FROM present p WHERE NOT EXISTS ( -- most reports raise no peak, and write nothing
			SELECT FROM usage_peaks WHERE tenant_id = p.tenant_id AND day = date_bin('1 day', now(), 'epoch')
				AND peak_memory_bytes >= p.peak_memory_bytes AND peak_needed_bytes >= p.peak_needed_bytes AND peak_unevictable_bytes >= p.peak_unevictable_bytes
				AND peak_ops_per_second >= p.peak_ops_per_second AND peak_connections >= p.peak_connections
				AND refused_memory >= p.refused_memory AND refused_ops >= p.refused_ops AND refused_connections >= p.refused_connections OFFSET 0)
		ON CONFLICT (tenant_id, day) DO UPDATE SET peak_memory_bytes = greatest(old.peak_memory_bytes, excluded.peak_memory_bytes), ` + raiseSizingPeaks + `,
			refused_memory = old.refused_memory OR excluded.refused_memory, refused_ops = old.refused_ops OR excluded.refused_ops,
			refused_connections = old.refused_connections OR excluded.refused_connections
	), curves AS (
		INSERT INTO usage_curves AS old (tenant_id, measured_at, curve, needed_bytes, needed_at)
		SELECT tenant_id, at, report->'curve', needed, CASE WHEN needed IS NOT NULL THEN at END
		FROM totals JOIN news USING (tenant_id), least((report->'curve'->>'measured_at')::timestamptz, now() + $4) AS at
		WHERE report ? 'curve'
		ON CONFLICT (tenant_id) DO UPDATE SET measured_at = excluded.measured_at, curve = excluded.curve,
			needed_bytes = coalesce(excluded.needed_bytes, old.needed_bytes), needed_at = coalesce(excluded.needed_at, old.needed_at)
		WHERE excluded.measured_at >= old.measured_at
	), recent AS (
		INSERT INTO usage_recent (tenant_id, gateway, serial, reported_at, report)
		SELECT tenant_id, $1, $2, now(), (report - '{runaways, refused, cross_tag, credentials, curve, slow, flushes}'::text[]) #- '{memory, big_keys}' #- '{memory, fullest}'
		FROM news
	), used AS (
		INSERT INTO credential_uses (credential_id, used_at)
		SELECT c.id, now() FROM totals JOIN news USING (tenant_id),
			LATERAL (SELECT id FROM credentials WHERE tenant_id = news.tenant_id AND report->'credentials' ? id OFFSET 0) c
		WHERE NOT EXISTS (SELECT FROM credential_uses WHERE credential_id = c.id AND used_at > now() - interval '5 s' OFFSET 0)
		ON CONFLICT (credential_id) DO UPDATE SET used_at = now()
	), refused AS (
		INSERT INTO command_errors AS old (tenant_id, command, reason, count, at, code, message, client, senders, more_senders)
		SELECT DISTINCT ON (tenant_id, command, reason) tenant_id, command, reason, sum(count) OVER (PARTITION BY tenant_id, command, reason),
			now(), code, message, coalesce(r.client, ''),
			(SELECT coalesce(jsonb_agg(describe_sender(tenant_id, sender, now())), '[]') FROM jsonb_array_elements(senders) AS sender), more_senders IS TRUE
		FROM totals JOIN news USING (tenant_id),
			jsonb_to_recordset(report->'refused') AS r (command text, reason text, code text, count bigint, message text, client text, senders jsonb, more_senders boolean)
		WHERE reason <> ''
		ON CONFLICT (tenant_id, command, reason) DO UPDATE
		SET count = old.count + excluded.count, at = now(), code = excluded.code, message = excluded.message, client = excluded.client,
			senders = latest_senders(excluded.senders || old.senders, $14::int + 1), more_senders = old.more_senders OR excluded.more_senders
	), slow AS (
		INSERT INTO slow_senders (tenant_id, at, command, key, microseconds, sender)
		SELECT tenant_id, least(at, now() + $4), command, decode(key, 'base64'), micros, describe_sender(tenant_id, sender, at)
		FROM news, jsonb_to_recordset(report->'slow') AS r (at timestamptz, command text, key text, micros bigint, sender jsonb)
	), flushed AS (
		INSERT INTO flushes (tenant_id, at, command, database, failed, count, sender)
		SELECT tenant_id, least(at, now() + $4), command, database, failed, count, describe_sender(tenant_id, sender, at)
		FROM news, jsonb_to_recordset(report->'flushes') AS r (at timestamptz, command text, database int, failed boolean, count bigint, sender jsonb)
	), flush_total AS (
		INSERT INTO flush_totals AS old (tenant_id, count)
		SELECT tenant_id, sum(count) + coalesce(max((report->'more_flushes')::bigint), 0)
		FROM totals JOIN news USING (tenant_id), jsonb_to_recordset(report->'flushes') AS r (count bigint)
		GROUP BY tenant_id
		ON CONFLICT (tenant_id) DO UPDATE SET count = old.count + excluded.count
	), cross_tag AS (
		INSERT INTO cross_tag_operations AS old (tenant_id, command, splittable, count, at)
		SELECT tenant_id, command, splittable IS TRUE, sum(count), now()
		FROM totals JOIN news USING (tenant_id),
			jsonb_to_recordset(report->'cross_tag') AS r (command text, splittable boolean, count bigint)
		GROUP BY tenant_id, command, splittable IS TRUE
		ON CONFLICT (tenant_id, command, splittable) DO UPDATE SET count = old.count + excluded.count, at = now()
	)
	INSERT INTO runaway_scripts AS old (tenant_id, cluster, node, sha, killed, command, at, reported_at, outcome)
	SELECT tenant_id, cluster, node, sha, killed, coalesce(max(command), ''), least(max(at), now() + $4), now(),
		CASE WHEN killed THEN 'killed' WHEN every(silent IS TRUE) THEN 'silent' WHEN max(command) <> '' THEN 'ended' ELSE 'pending' END
	FROM totals JOIN news USING (tenant_id),
		jsonb_to_recordset(report->'runaways') AS r (cluster text, node text, sha text, command text, silent boolean, killed boolean, at timestamptz)
	WHERE EXISTS (SELECT FROM databases d JOIN clusters c ON c.id = cluster_id WHERE d.tenant_id = news.tenant_id AND c.name = cluster OFFSET 0)
	GROUP BY tenant_id, cluster, node, sha, killed
	ON CONFLICT (tenant_id, cluster, node, sha, killed) DO UPDATE SET at = excluded.at, reported_at = now(), outcome = excluded.outcome
	WHERE CASE
		WHEN old.outcome = 'pending' AND excluded.outcome <> 'pending' THEN false
		WHEN old.outcome = 'silent' AND excluded.outcome = 'pending' THEN true
		WHEN old.outcome IN ('killed', 'silent') AND excluded.outcome = old.outcome THEN excluded.at > old.at + $5
		WHEN old.outcome IN ('failed_over', 'needs_restart')
			THEN excluded.at > old.at AND (SELECT (policy->'scripts')::boolean FROM tenants WHERE id = old.tenant_id)
		ELSE excluded.at > old.at END
	RETURNING ` + runawayColumns

// RecordReport stores a report, unless it or a later one from the same gateway has been stored. It skips tenants that have
// not been active in the last minute. It takes no lock on the registry, and makes no new version. It returns the runaways
// that were new or changed.
func (s *Store) RecordReport(ctx context.Context, report usage.Report) ([]Runaway, error) {
	select {
	case s.reporting <- struct{}{}:
		defer func() { <-s.reporting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return many(ctx, s.Reader, "record usage", pgx.RowToStructByPos[Runaway], recordReport,
		report.Gateway, report.Serial, report.Tenants, clockSlack, sameRunawayWindow,
		neededByCurves(report), rateLife, ConnectionLife, borrowingLife, advice.CurveLife, int(usage.MemoryQuota), int(usage.OpsQuota), int(usage.ConnectionQuota),
		usage.MaxSenders)
}

// neededByCurves returns the memory that each tenant needs, for the tenants that have a usable curve in a report.
func neededByCurves(report usage.Report) map[snapshot.TenantID]int64 {
	needed := map[snapshot.TenantID]int64{}
	for _, t := range report.Tenants {
		if c := t.Curve; c != nil && len(c.Points) > 0 && !c.Provisional && time.Since(c.MeasuredAt) < advice.CurveLife {
			needed[t.ID] = max(advice.Curve(c.Points).Needed(), c.OtherUsesBytes)
		}
	}
	return needed
}
