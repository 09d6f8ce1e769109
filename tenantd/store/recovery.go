package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Recover makes the registry Current, and records that the lost versions up to upTo have been accounted for. Every cluster
// gets a new mark, and its lease ends.
func (tx Tx) Recover(ctx context.Context, upTo int64) error {
	return tx.exec(ctx, "recover the registry", `
		WITH heard AS (DELETE FROM witnesses),
			marked AS (INSERT INTO marks SELECT $2, id FROM clusters ON CONFLICT DO NOTHING),
			released AS (UPDATE clusters SET stale = false, `+endTerm+`)
		UPDATE registry SET recovered_mark = greatest(recovered_mark, $1),
			instance = postgres_instance(), arrival_version = NULL, arrived_at = NULL`, upTo, tx.Version)
}

// JournaledObject is a token, a member, a fault rule, a cluster or a team. Gateways have no full copy of these, so after a
// restore only the journal can say that one has changed.
type JournaledObject struct {
	Kind, ID string
	// Name is the name that people know the object by. Team is the name of its team, or empty.
	Name, Team string
	TeamID     int64
}

// Subject returns the subject that changes when the object is removed or changed.
func (e JournaledObject) Subject() Subject { return Subject(e.Kind + "/" + e.ID) }

// JournaledObjects returns every JournaledObject that has not expired.
func (r Reader) JournaledObjects(ctx context.Context) ([]JournaledObject, error) {
	return many(ctx, r, "list tokens, members, faults, clusters and teams", pgx.RowToStructByPos[JournaledObject], `
		SELECT e.kind, e.id, e.name, coalesce(teams.name, ''), coalesce(team_id, 0) FROM (
			SELECT 'token' AS kind, id, name, team_id FROM tokens WHERE`+unexpired+`
			UNION ALL SELECT 'member', id, email || group_name, team_id FROM members
			UNION ALL SELECT 'fault', id, kind, NULL FROM faults WHERE`+unexpired+`
			UNION ALL SELECT 'cluster', id::text, name, NULL FROM clusters
			UNION ALL SELECT 'team', id::text, name, id FROM teams
		) e LEFT JOIN teams ON teams.id = team_id ORDER BY 1, 4, 3, 2`)
}

// AdoptCredential stores a credential from a gateway's snapshot. If the registry has the credential, only its expiry is
// changed.
func (tx Tx) AdoptCredential(ctx context.Context, tenant snapshot.TenantID, c snapshot.Credential) error {
	var expires *time.Time
	if !c.ExpiresAt.IsZero() {
		expires = &c.ExpiresAt
	}
	return tx.exec(ctx, "adopt credential", `
		INSERT INTO credentials (id, tenant_id, secret_hash, read_only, expires_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET expires_at = $5`, c.ID, tenant, c.SecretHash, c.ReadOnly, expires)
}

// ReplaceKeyLimits gives a tenant some key limits, and no others.
func (tx Tx) ReplaceKeyLimits(ctx context.Context, tenant snapshot.TenantID, limits []snapshot.KeyLimit) error {
	err := tx.exec(ctx, "clear key limits", `DELETE FROM key_limits WHERE tenant_id = $1`, tenant)
	for i := 0; i < len(limits) && err == nil; i++ {
		err = tx.PutKeyLimit(ctx, KeyLimit{tenant, limits[i]})
	}
	return err
}

// Displace gives up all of a tenant's databases without wiping them, and drops its migration. The tenant is suspended, and
// goes back to api.TenantCreating on the same clusters. The reconciler then lets it keep a database's number only if that
// database is empty.
func (tx Tx) Displace(ctx context.Context, t Tenant, reason string) error {
	if err := tx.exec(ctx, "give up the tenant's databases", `
		WITH abandoned AS (DELETE FROM migrations WHERE tenant_id = $1 AND active),
			extra AS (DELETE FROM extra_databases WHERE tenant_id = $1)
		DELETE FROM databases WHERE tenant_id = $1 AND cluster_id IN (SELECT id FROM clusters WHERE name <> ALL($2))`,
		t.ID, append(t.Clusters(), t.Home)); err != nil {
		return err
	}
	if err := tx.exec(ctx, "reserve new databases", `
		UPDATE databases d SET ready = false, user_tag = `+newTag+`, `+clearMigration("$2")+` WHERE tenant_id = $1`, t.ID, t.Partitions); err != nil {
		return err
	}
	if err := tx.execOne(ctx, "suspend tenant",
		`UPDATE tenants SET state = 'creating', state_version = $2, epoch = epoch + 1, suspended = $3 WHERE id = $1`,
		t.ID, tx.Version, reason); err != nil {
		return err
	}
	return tx.trackReservation(ctx, t.ID)
}

// Abandon gives up a tenant's databases on some clusters without wiping them, and
// removes the tenant if they were its last.
func (tx Tx) Abandon(ctx context.Context, tenant snapshot.TenantID, clusters ...string) error {
	if err := tx.exec(ctx, "give up databases",
		`DELETE FROM databases WHERE tenant_id = $1 AND cluster_id IN (SELECT id FROM clusters WHERE name = ANY($2))`, tenant, clusters); err != nil {
		return err
	}
	return tx.removeIfNoDatabases(ctx, tenant)
}
