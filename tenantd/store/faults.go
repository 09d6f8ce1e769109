package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Fault is a fault rule, which delays or fails commands on purpose.
type Fault struct {
	snapshot.Fault
	// TenantName, TeamID and Team are zero for a rule that names no tenant.
	TenantName string
	TeamID     int64
	Team       string
	CreatedAt  time.Time
}

const selectFaults = `
	SELECT f.id, f.kind, expires_at, percent, latency_ms, coalesce(tenant_id, 0), coalesce(c.name, ''), node, zone, rack, command,
		coalesce(t.name, ''), coalesce(team_id, 0), coalesce(teams.name, ''), f.created_at
	FROM faults f LEFT JOIN clusters c ON c.id = cluster_id LEFT JOIN tenants t ON t.id = tenant_id LEFT JOIN teams ON teams.id = team_id `

// Faults returns every rule. It includes expired ones that have not been pruned, so that one version of the registry
// always gives the same result.
func (r Reader) Faults(ctx context.Context) ([]Fault, error) {
	return many(ctx, r, "list faults", pgx.RowToStructByPos[Fault], selectFaults+`ORDER BY f.id`)
}

// LiveFault returns the rule with an id, unless it has expired.
func (r Reader) LiveFault(ctx context.Context, id string) (Fault, error) {
	return one(ctx, r, "read fault", pgx.RowToStructByPos[Fault], selectFaults+`WHERE f.id = $1 AND expires_at > now()`, id)
}

// LiveFaultPage returns one page of the rules that have not expired, by id.
func (r Reader) LiveFaultPage(ctx context.Context, scope Scope, page Page) ([]Fault, error) {
	return many(ctx, r, "list faults", pgx.RowToStructByPos[Fault],
		selectFaults+`WHERE f.id > $1 AND ($3::bigint[] IS NULL OR team_id = ANY ($3)) AND expires_at > now() ORDER BY f.id LIMIT $2`,
		page.After, page.Limit, scope.ids())
}

// CountLiveFaults counts the rules on a team's tenants or, where team is empty,
// those that name no tenant.
func (r Reader) CountLiveFaults(ctx context.Context, team string) (int, error) {
	return one(ctx, r, "count faults", pgx.RowTo[int],
		`SELECT count(*) FROM (`+selectFaults+`WHERE coalesce(teams.name, '') = $1 AND expires_at > now()) live`, team)
}

// InsertFault adds a rule that expires after a duration, and returns it as stored.
func (tx Tx) InsertFault(ctx context.Context, f snapshot.Fault, duration time.Duration) (Fault, error) {
	if err := tx.exec(ctx, "add fault", `
		INSERT INTO faults (id, kind, percent, latency_ms, tenant_id, cluster_id, node, zone, rack, command, expires_at)
		VALUES ($1, $2, $3, $4, nullif($5::bigint, 0), (SELECT id FROM clusters WHERE name = $6), $7, $8, $9, $10, now() + $11::interval)`,
		f.ID, f.Kind, f.Percent, f.LatencyMS, f.Tenant, f.Cluster, f.Node, f.Zone, f.Rack, f.Command, duration); err != nil {
		return Fault{}, err
	}
	return tx.LiveFault(ctx, f.ID)
}

// DeleteFault removes a rule.
func (tx Tx) DeleteFault(ctx context.Context, id string) error {
	return tx.execOne(ctx, "delete fault", `DELETE FROM faults WHERE id = $1`, id)
}
