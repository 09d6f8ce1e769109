package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// KeepNodeTime is how long tenants' node time is kept for each node.
const KeepNodeTime = 15 * time.Minute

// reportedNodes joins each row of usage_recent with the nodes in its report.
const reportedNodes = `jsonb_to_recordset(report->'nodes') AS n (cluster text, node text, micros bigint)`

// retireReports deletes the reports that are older than keepRecent, and adds their node time to the table node_time. It is
// one statement, so each microsecond is in exactly one of the two tables.
func (s *Store) retireReports(ctx context.Context) error {
	return s.exec(ctx, "retire reports", `
		WITH retired AS (
			DELETE FROM usage_recent WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM usage_recent WHERE reported_at < now() - $1::interval FOR UPDATE SKIP LOCKED))
			RETURNING tenant_id, reported_at, report)
		INSERT INTO node_time AS old (cluster, node, start, tenant_id, micros)
		SELECT cluster, node, date_bin('1 minute', reported_at, 'epoch'), tenant_id, sum(micros)
		FROM retired, `+reportedNodes+` GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
		ON CONFLICT (cluster, node, start, tenant_id) DO UPDATE SET micros = old.micros + excluded.micros`, keepRecent)
}

// NodeTime is one tenant's node time on one node.
type NodeTime struct {
	Node, Tenant, Team string
	Micros             int64
}

// TopNodeTimes returns, for each of a cluster's nodes, the few tenants with the most node time since a time, which must be
// a whole minute. It includes tenants that have been deleted.
func (r Reader) TopNodeTimes(ctx context.Context, cluster string, since time.Time, few int) ([]NodeTime, error) {
	return many(ctx, r, "rank tenants by node time", pgx.RowToStructByPos[NodeTime], `
		SELECT node, tenant, team, micros FROM (
			SELECT node, tenant_id, sum(micros)::bigint AS micros,
				row_number() OVER (PARTITION BY node ORDER BY sum(micros) DESC, tenant_id) AS place
			FROM (
				SELECT node, tenant_id, micros FROM node_time WHERE cluster = $1 AND start >= $2
				UNION ALL
				SELECT node, tenant_id, micros FROM usage_recent, `+reportedNodes+`
				WHERE report ? 'nodes' AND cluster = $1 AND reported_at >= $2) spent
			GROUP BY node, tenant_id) ranked
		JOIN usage_totals USING (tenant_id) WHERE place <= $3 ORDER BY node, place`, cluster, since, few)
}
