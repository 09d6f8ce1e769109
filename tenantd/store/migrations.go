package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/placement"
)

// Layout is where a tenant's keys and ledger are. A migration has one for each side.
type Layout struct {
	Mode       snapshot.Mode           `json:"mode"`
	Home       string                  `json:"home"`
	Partitions snapshot.PartitionTable `json:"partitions"`
}

// Uses reports whether the side has keys, or its ledger, on a cluster.
func (l Layout) Uses(cluster string) bool {
	return cluster == l.Home || l.Partitions.Count(cluster) > 0
}

// Migration is a change of a tenant's placement.
type Migration struct {
	ID             string
	Tenant         snapshot.TenantID
	TenantName     string
	Strategy       api.Strategy
	Source, Target Layout
	Settings       api.MigrationSettings
	Phase          api.Phase
	// Active is true until the migration has ended and its stray keys have been removed.
	Active bool
	// Request is the switch or rollback that waits for the mover's answer, or empty.
	Request api.PendingStep
	// Refusal says why the last Request was refused, or is empty.
	Refusal string
	// Fencing is true from BeginFence until CommitEpoch. Meanwhile the tenant's present users may have been fenced on some
	// nodes.
	Fencing bool
	// MoverTag makes the name of the mover's user unique.
	MoverTag            string
	Progress            Progress
	CreatedAt           time.Time
	SwitchedAt, EndedAt *time.Time
	// Primaries is the last that was seen of both sides' primaries. Package loss compares it with the next, to detect lost
	// keys.
	Primaries []loss.Primary
	// AcceptedLoss describes what the admin who took the last step agreed to lose. If there is also a Request, the follower
	// takes over with the keys that it has.
	AcceptedLoss string
	// IdleSince is when the migration was first in sync, or when its idle time was last reset, whichever is later.
	IdleSince *time.Time
	// Paused is true if the migration was idle for longer than its limit. It copies nothing until it is resumed.
	Paused bool
	// Team is the name of the tenant's team.
	Team string
	// AutomatedBy is the person who turned Settings.Auto on, or is empty if that is not known.
	AutomatedBy string
	// RolledBack is true if the last change of sides was a rollback.
	RolledBack bool
}

// SoakEnd returns when the migration will be decommissioned by itself, or nil if it is not soaking.
func (m Migration) SoakEnd() *time.Time {
	if !m.Settings.Auto || m.Phase != api.PhaseSwitched {
		return nil
	}
	return new(m.SwitchedAt.Add(time.Duration(m.Settings.SoakSeconds) * time.Second))
}

// Overdue reports whether the migration has waited for its next step for longer than its idle limit. An automatic soak
// does not count as waiting.
func (m Migration) Overdue() bool {
	limit := m.Settings.IdleLimitSeconds
	if m.Settings.Auto && m.Phase == api.PhaseSwitched {
		limit += m.Settings.SoakSeconds
	}
	return !m.Phase.Ended() && m.Request == "" && m.IdleSince != nil && time.Since(*m.IdleSince).Seconds() > float64(limit)
}

// Sides returns the leader, which serves the tenant, and the follower, which is kept as a copy.
func (m Migration) Sides() (leader, follower Layout) {
	if m.Phase == api.PhaseSwitched || m.Phase == api.PhaseDone {
		return m.Target, m.Source
	}
	return m.Source, m.Target
}

// Strays returns the leader's clusters that also hold partitions for the follower. Each has copies of keys that it does
// not serve.
func (m Migration) Strays() []string {
	leader, follower := m.Sides()
	_, _, gaining := leader.Partitions.Moves(follower.Partitions)
	return slices.DeleteFunc(gaining, func(cluster string) bool { return leader.Partitions.Count(cluster) == 0 })
}

// selectMigrations gives the default idle limit to settings that release 1384516 stored without one.
const selectMigrations = `SELECT m.id, tenant_id, t.name, strategy, source, target, '{"idle_limit_seconds": 3600}'::jsonb || settings, phase, active,
	request, refusal, fencing, mover_tag, progress, m.created_at, switched_at, ended_at, primaries, accepted_loss, idle_since, paused,
	(SELECT name FROM teams WHERE id = team_id), automated_by, rolled_back
	FROM migrations m JOIN tenants t ON t.id = tenant_id `

// Migration returns the migration with an id.
func (r Reader) Migration(ctx context.Context, id string) (Migration, error) {
	return one(ctx, r, "read migration", pgx.RowToStructByPos[Migration], selectMigrations+`WHERE m.id = $1`, id)
}

// ActiveMigrations returns the migrations that are Active, oldest first.
func (r Reader) ActiveMigrations(ctx context.Context) ([]Migration, error) {
	return many(ctx, r, "list active migrations", pgx.RowToStructByPos[Migration], selectMigrations+`WHERE active ORDER BY m.id`)
}

// MigrationPage returns one page of migrations, newest first. If tenant is not empty, it returns only that tenant's.
func (r Reader) MigrationPage(ctx context.Context, tenant string, page Page) ([]Migration, error) {
	return many(ctx, r, "list migrations", pgx.RowToStructByPos[Migration],
		selectMigrations+`WHERE ($1 = '' OR m.id < $1) AND $3 IN ('', t.name) ORDER BY m.id DESC LIMIT $2`, page.After, page.Limit, tenant)
}

// InsertMigration adds a migration, and reserves the target's shares. The tenant
// keeps the database that it already has on a cluster.
func (tx Tx) InsertMigration(ctx context.Context, m Migration, shares []placement.Share) error {
	if err := tx.exec(ctx, "add migration", `
		INSERT INTO migrations (id, tenant_id, strategy, source, target, settings, phase) VALUES ($1, $2, $3, $4, $5, $6, 'dual_write')`,
		m.ID, m.Tenant, m.Strategy, m.Source, m.Target, m.Settings); err != nil {
		return err
	}
	for _, share := range shares {
		if err := tx.execOne(ctx, "reserve database", `
			INSERT INTO databases AS old (tenant_id, cluster_id, number, partitions, user_tag, state_version)
			SELECT $1, id, $3, $4, `+newTag+`, $5 FROM clusters WHERE name = $2
			ON CONFLICT (tenant_id, cluster_id) DO UPDATE SET partitions = greatest(old.partitions, $4)`,
			m.Tenant, share.Cluster, share.Database, share.Partitions, tx.Version); err != nil {
			return err
		}
	}
	return tx.exec(ctx, "name the next users", `UPDATE databases SET next_user_tag = `+newTag+` WHERE tenant_id = $1 AND NOT leaving`, m.Tenant)
}

// newTag is the SQL for a user tag: twelve random hex digits, which differ for each row.
const newTag = `right(gen_random_uuid()::text, 12)`

// UpdateMigration stores a migration's Settings, Request, Refusal, AcceptedLoss and Paused.
func (tx Tx) UpdateMigration(ctx context.Context, m Migration) error {
	return tx.execOne(ctx, "update migration",
		`UPDATE migrations SET settings = $2, request = $3, refusal = $4, accepted_loss = $5, paused = $6 WHERE id = $1`,
		m.ID, m.Settings, m.Request, m.Refusal, m.AcceptedLoss, m.Paused)
}

// SetAutomatedBy stores the person who has turned a migration's Settings.Auto on.
func (tx Tx) SetAutomatedBy(ctx context.Context, id, person string) error {
	return tx.execOne(ctx, "record who automated the migration", `UPDATE migrations SET automated_by = $2 WHERE id = $1`, id, person)
}

// ResetMigrationIdleTime restarts a migration's idle time, if that has begun to run.
func (tx Tx) ResetMigrationIdleTime(ctx context.Context, id string) error {
	return tx.exec(ctx, "attend to migration", `UPDATE migrations SET idle_since = now() WHERE id = $1 AND idle_since IS NOT NULL`, id)
}

// ReplaceMover gives the mover's backend user a new name, so that the previous mover can no longer sign in.
func (tx Tx) ReplaceMover(ctx context.Context, id string) error {
	return tx.execOne(ctx, "replace the mover's user", `UPDATE migrations SET mover_tag = `+newTag+` WHERE id = $1`, id)
}

// BeginFence records that the users of the tenant's epoch are about to be fenced.
func (tx Tx) BeginFence(ctx context.Context, id string) error {
	return tx.execOne(ctx, "begin the fence", `UPDATE migrations SET fencing = true WHERE id = $1`, id)
}

// CommitEpoch is the commit point of a switch or a rollback. In one statement it ends the fence, raises the tenant's
// epoch, places the tenant on the leader of m's phase, and makes the next users the present ones. It also stores m's
// Settings, Progress, Primaries, Refusal and AcceptedLoss, and clears its Request. A switch that was refused after the
// fence ends here too, in the same phase.
func (tx Tx) CommitEpoch(ctx context.Context, m Migration) error {
	leader, _ := m.Sides()
	if err := tx.auditMove(ctx, m, leader); err != nil {
		return err
	}
	return tx.execOne(ctx, "commit the new epoch", `
		WITH users AS (
			UPDATE databases SET fenced_user_tag = user_tag, user_tag = next_user_tag, next_user_tag = `+newTag+`
			WHERE tenant_id = $2 AND NOT leaving
		), placed AS (
			UPDATE tenants SET epoch = epoch + 1, mode = $3, home = $4, partitions = $5 WHERE id = $2
		)
		UPDATE migrations SET fencing = false, request = '', refusal = $6, settings = $7, phase = $8, progress = $9,
			primaries = coalesce($10, '[]'::jsonb), accepted_loss = $11, paused = false,
			rolled_back = $8 <> 'switched' AND (phase = 'switched' OR rolled_back),
			idle_since = CASE WHEN $6 = '' THEN now() ELSE idle_since END,
			switched_at = CASE WHEN $8 <> 'switched' THEN NULL WHEN phase <> 'switched' THEN now() ELSE switched_at END
		WHERE id = $1`,
		m.ID, m.Tenant, leader.Mode, leader.Home, leader.Partitions, m.Refusal, m.Settings, m.Phase, m.Progress, m.Primaries, m.AcceptedLoss)
}

// EndMigration stores m's AcceptedLoss and its final phase, and marks the follower's databases to be wiped. A database
// that was never found empty is given up without wiping, since its keys may be somebody else's.
func (tx Tx) EndMigration(ctx context.Context, m Migration) error {
	leader, _ := m.Sides()
	return tx.execOne(ctx, "end migration", `
		WITH other AS (
			SELECT id FROM clusters WHERE name <> ALL($3)
		), unused AS (
			DELETE FROM databases WHERE tenant_id = $2 AND cluster_id IN (TABLE other) AND NOT ready
		), left_behind AS (
			UPDATE databases SET leaving = true, state_version = $5
			WHERE tenant_id = $2 AND cluster_id IN (TABLE other) AND ready AND NOT leaving
		)
		UPDATE migrations SET phase = $4, request = '', refusal = '', mover_tag = '', ended_at = now(),
			accepted_loss = $6, primaries = '[]', paused = false WHERE id = $1`,
		m.ID, m.Tenant, append(leader.Partitions.Clusters(), leader.Home), m.Phase, tx.Version, m.AcceptedLoss)
}

// clearMigration returns the SQL assignments that remove a migration's users and reservation from the row d of databases.
// table is the parameter that has the tenant's partition table.
func clearMigration(table string) string {
	return `next_user_tag = '', fenced_user_tag = '', partitions = (
		SELECT coalesce(sum(count), 0) FROM jsonb_to_recordset(` + table + `) AS run (cluster text, count integer)
			JOIN clusters c ON c.name = cluster WHERE c.id = d.cluster_id)`
}

// DeactivateMigration frees what was still reserved for a migration that has ended.
func (tx Tx) DeactivateMigration(ctx context.Context, m Migration) error {
	leader, _ := m.Sides()
	return tx.execOne(ctx, "retire migration", `
		WITH kept AS (UPDATE databases d SET `+clearMigration("$3")+` WHERE tenant_id = $2 AND NOT leaving)
		UPDATE migrations SET active = false, mover_tag = '' WHERE id = $1`, m.ID, m.Tenant, leader.Partitions)
}
