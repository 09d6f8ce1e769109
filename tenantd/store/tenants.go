package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
)

// Tenant is a keyspace and its placement.
type Tenant struct {
	ID          snapshot.TenantID
	Name        string
	Description string
	TeamID      int64
	Team        string
	Mode        snapshot.Mode
	// NextMode is the mode that a migration under way will give the tenant. It is empty if the mode is not changing.
	NextMode snapshot.Mode
	State    api.TenantState
	// StateVersion is the registry version that the nodes must apply before the tenant can leave State.
	StateVersion int64
	Quota        snapshot.Quota
	Policy       snapshot.Policy
	// Suspended says why an admin suspended it, and ScriptsSuspended why an admin or
	// tenantd turned its scripts off. Each is empty if that has not happened.
	Suspended, ScriptsSuspended string
	// Epoch rises whenever the tenant's backend users are replaced, as at a switch.
	Epoch int64
	// Home is the cluster that holds the tenant's ledger.
	Home       string
	Partitions snapshot.PartitionTable
	// Databases are in the order of their clusters' names.
	Databases []Database
	// Pools are the pools whose gateways serve the tenant. Its connection URL is the first pool's.
	Pools     []string
	CreatedAt time.Time
}

// Database is a tenant's part of one cluster.
type Database struct {
	Cluster    string `json:"cluster"`
	Number     int    `json:"number"`
	Partitions int    `json:"partitions"`
	// UserTag makes the names of its users unique.
	UserTag string `json:"user_tag"`
	// Ready is true once the database has been found empty and its users exist.
	Ready bool `json:"ready"`
	// Leaving is true for a database that a migration has left behind, until it is wiped.
	Leaving bool `json:"leaving"`
	// Extra are the tenant's other databases there, by index.
	Extra []Extra `json:"extra"`
	// Whole is true if the tenant has adopted every database of an external cluster, each under its own number.
	Whole bool `json:"whole"`
}

// Clusters names the clusters that hold the tenant's keys. It can have databases on
// others: for a migration, or for the ledger of an external cluster's tenant.
func (t Tenant) Clusters() []string { return t.Partitions.Clusters() }

// AllClusters names every cluster on which the tenant has a database.
func (t Tenant) AllClusters() []string {
	names := make([]string, len(t.Databases))
	for i, db := range t.Databases {
		names[i] = db.Cluster
	}
	return names
}

// Layout returns where the tenant is.
func (t Tenant) Layout() Layout { return Layout{t.Mode, t.Home, t.Partitions} }

// Provisioned reports whether all of its databases are ready.
func (t Tenant) Provisioned() bool {
	return !slices.ContainsFunc(t.Databases, func(db Database) bool { return !db.Ready })
}

const selectTenants = `
	SELECT t.id, t.name, t.description, team_id, teams.name, mode, state, t.state_version,
		memory_bytes, ops_per_second, bytes_per_second, connections, database_quota, burst_memory_bytes,
		policy, suspended, scripts_suspended, epoch, home, t.partitions,
		(SELECT json_agg(json_build_object('cluster', c.name, 'number', number, 'partitions', d.partitions,
				'user_tag', d.user_tag, 'ready', d.ready, 'leaving', leaving, 'whole', whole, 'extra', ` + selectExtra + `) ORDER BY c.name)
			FROM databases d JOIN clusters c ON c.id = cluster_id WHERE tenant_id = t.id),
		t.pools, t.created_at,
		coalesce((SELECT target->>'mode' FROM migrations m
			WHERE m.tenant_id = t.id AND active AND phase IN ('dual_write', 'ready') AND target->>'mode' <> t.mode), '')
	FROM tenants t JOIN teams ON teams.id = team_id `

func scanTenant(row pgx.CollectableRow) (t Tenant, err error) {
	err = row.Scan(&t.ID, &t.Name, &t.Description, &t.TeamID, &t.Team, &t.Mode, &t.State, &t.StateVersion,
		&t.Quota.MemoryBytes, &t.Quota.OpsPerSecond, &t.Quota.BytesPerSecond, &t.Quota.Connections, &t.Quota.Databases, &t.Quota.BurstMemoryBytes,
		&t.Policy, &t.Suspended, &t.ScriptsSuspended, &t.Epoch, &t.Home, &t.Partitions, &t.Databases, &t.Pools, &t.CreatedAt, &t.NextMode)
	// Release 1384516 stores a policy without these two, also during a rolling upgrade. They get their defaults.
	t.Policy.MaxCommandMS, t.Policy.ScriptMemoryBytes = t.Policy.MaxCommand().Milliseconds(), t.Policy.ScriptMemory()
	return t, err
}

// Tenant returns the tenant with a name.
func (r Reader) Tenant(ctx context.Context, name string) (Tenant, error) {
	return one(ctx, r, "read tenant", scanTenant, selectTenants+`WHERE t.name = $1`, name)
}

// TenantByID returns the tenant with an id.
func (r Reader) TenantByID(ctx context.Context, id snapshot.TenantID) (Tenant, error) {
	return one(ctx, r, "read tenant", scanTenant, selectTenants+`WHERE t.id = $1`, id)
}

// TenantFilter selects the tenants that match every part that is set.
type TenantFilter struct {
	Scope Scope
	// Text is a part of the name.
	Text string
	// Cluster is one on which the tenant has a database.
	Cluster, Pool string
	// Among limits the result to these ids, unless it is nil.
	Among []snapshot.TenantID
}

// tenantMatches is the SQL condition on tenants t that applies a TenantFilter. Its parameters come from arguments.
const tenantMatches = `($1::bigint[] IS NULL OR t.team_id = ANY ($1)) AND strpos(t.name, $2) > 0
	AND ($3 = '' OR t.id IN (SELECT tenant_id FROM databases d JOIN clusters c ON c.id = cluster_id WHERE c.name = $3))
	AND ($4 = '' OR $4 = ANY (t.pools)) AND ($5::bigint[] IS NULL OR t.id = ANY ($5))`

// arguments returns the parameters of tenantMatches. They follow a query mode in which Postgres plans each execution anew,
// for the parts of the filter that are set.
func (f TenantFilter) arguments() []any {
	return []any{pgx.QueryExecModeCacheDescribe, f.Scope.ids(), f.Text, f.Cluster, f.Pool, f.Among}
}

// TenantPage returns one page of the tenants that a filter selects, by name.
func (r Reader) TenantPage(ctx context.Context, f TenantFilter, page Page) ([]Tenant, error) {
	return many(ctx, r, "list tenants", scanTenant, selectTenants+`WHERE `+tenantMatches+` AND t.name > $6 ORDER BY t.name LIMIT $7`,
		append(f.arguments(), page.After, page.Limit)...)
}

// PlacedTenants returns what planning needs of every tenant that is served, by name.
func (r Reader) PlacedTenants(ctx context.Context) ([]placement.Tenant, error) {
	tables := map[string]snapshot.PartitionTable{} // Most tenants have one of a few tables, so each is decoded once.
	return many(ctx, r, "list tenants' places", func(row pgx.CollectableRow) (t placement.Tenant, err error) {
		var table string
		if err = row.Scan(&t.Name, (*string)(&t.Mode), &t.Home, &table, &t.QuotaBytes, &t.UsedBytes); err != nil {
			return t, err
		}
		t.Partitions = tables[table]
		if t.Partitions == nil {
			err = json.Unmarshal([]byte(table), &t.Partitions)
			tables[table] = t.Partitions
		}
		return t, err
	}, `SELECT name, mode, home, partitions, memory_bytes, coalesce((memory->'bytes')::bigint, 0)
		FROM tenants LEFT JOIN usage_totals ON tenant_id = id WHERE state = 'active' ORDER BY name`)
}

// Stamp is a number that changes whenever a tenant changes, or its databases, credentials, key limits or migration. The
// feed compares stamps in order to read only the tenants that have changed.
type Stamp struct {
	Tenant snapshot.TenantID
	Value  int64
}

// Stamps returns the stamp of every active tenant.
func (r Reader) Stamps(ctx context.Context) ([]Stamp, error) {
	return many(ctx, r, "list tenants' stamps", func(row pgx.CollectableRow) (s Stamp, err error) {
		err = row.Scan((*int64)(&s.Tenant), &s.Value)
		return s, err
	}, `SELECT id, stamp FROM tenants WHERE state = 'active'`)
}

// TenantsByID returns some tenants, in no order.
func (r Reader) TenantsByID(ctx context.Context, ids []snapshot.TenantID) ([]Tenant, error) {
	return many(ctx, r, "read tenants", scanTenant, selectTenants+`WHERE t.id = ANY ($1)`, ids)
}

// InsertTenant adds a tenant in the state api.TenantCreating, and reserves its databases.
func (tx Tx) InsertTenant(ctx context.Context, t Tenant) (snapshot.TenantID, error) {
	err := tx.execOne(ctx, "add tenant", `
		INSERT INTO tenants (id, name, team_id, mode, state, state_version,
			memory_bytes, ops_per_second, bytes_per_second, connections, policy, epoch, home, partitions, description, pools, database_quota, burst_memory_bytes)
		VALUES ($1, $2, $3, $4, 'creating', $1, $5, $6, $7, $8, $9, 1, $10, $11, $12, $13, $14, $15)`,
		tx.Version, t.Name, t.TeamID, t.Mode,
		t.Quota.MemoryBytes, t.Quota.OpsPerSecond, t.Quota.BytesPerSecond, t.Quota.Connections,
		t.Policy, t.Home, t.Partitions, t.Description, t.Pools, t.Quota.DatabaseCount(), t.Quota.BurstMemoryBytes)
	if err != nil {
		return 0, err
	}
	for _, db := range t.Databases {
		if err := tx.execOne(ctx, "reserve database", `
			INSERT INTO databases (tenant_id, cluster_id, number, partitions, user_tag, whole)
			SELECT $1, id, $3, $4, $5, $6 FROM clusters WHERE name = $2`,
			tx.Version, db.Cluster, db.Number, db.Partitions, db.UserTag, db.Whole); err != nil {
			return 0, err
		}
	}
	return snapshot.TenantID(tx.Version), nil
}

// UpdateTenant stores a tenant's description, quota, policy, suspensions and pools.
func (tx Tx) UpdateTenant(ctx context.Context, t Tenant) error {
	if err := tx.execOne(ctx, "update tenant", `
		UPDATE tenants SET memory_bytes = $2, ops_per_second = $3, bytes_per_second = $4, connections = $5, policy = $6,
			scripts_suspended = $7, suspended = $8, description = $9, pools = $10, database_quota = $11, burst_memory_bytes = $12
		WHERE id = $1`,
		t.ID, t.Quota.MemoryBytes, t.Quota.OpsPerSecond, t.Quota.BytesPerSecond, t.Quota.Connections, t.Policy,
		t.ScriptsSuspended, t.Suspended, t.Description, t.Pools, t.Quota.DatabaseCount(), t.Quota.BurstMemoryBytes); err != nil {
		return err
	}
	return tx.trackReservation(ctx, t.ID)
}

// BeginTenantDeletion puts a tenant in the state api.TenantDeleting, from which the reconcilers wipe and remove it. A
// tenant that was never served is removed at once and not wiped, since any keys in its databases are somebody else's. The
// same goes for a migration's database that is not ready. A lock on the tenant's scripts passes to its team.
func (tx Tx) BeginTenantDeletion(ctx context.Context, id snapshot.TenantID) error {
	if err := tx.exec(ctx, "retire tenant", `
		WITH unserved AS (DELETE FROM tenants WHERE id = $1 AND state = 'creating'),
			unused AS (DELETE FROM databases WHERE tenant_id = $1 AND NOT ready),
			abandoned AS (DELETE FROM migrations WHERE tenant_id = $1),
			locked AS (
				UPDATE teams SET scripts_lock = format('the scripts of the team''s deleted tenant %s were locked: %s', t.name, scripts_suspended)
				FROM tenants t WHERE t.id = $1 AND teams.id = team_id AND scripts_suspended <> '')
		UPDATE tenants SET state = 'deleting', state_version = $2 WHERE id = $1 AND state = 'active'`, id, tx.Version); err != nil {
		return err
	}
	return tx.trackReservation(ctx, id)
}
