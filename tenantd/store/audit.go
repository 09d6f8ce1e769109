package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// AutoActor stands for tenantd itself in the audit log.
const AutoActor = "auto"

// MaxRefusalsADay is the most refusals that the audit log records for one actor in 24 hours.
const MaxRefusalsADay = 200

// Change is an audit entry that is about to be stored: what one caller did, or tried to do, to one object.
type Change struct {
	Actor, Action, Subject string
	// Person is the person/NAME who is the actor or for whom it acts, or is empty.
	Person string
	// Team names the team that owns the object, or is empty. TeamID is the id of the team that may read the entry. It is zero
	// if only admins may.
	TeamID int64
	Team   string
	// Tenant names the tenant that it concerns, or is empty.
	Tenant string
	// An empty Outcome means api.AuditSucceeded. Cause says why the change was refused or failed.
	Outcome api.AuditOutcome
	Cause   string
	// Before and After are stored as JSON. Each is nil where the object did not exist.
	Before, After any
}

// Change returns the audit entry for an action on the tenant.
func (t Tenant) Change(action string) Change {
	return Change{Action: action, Subject: "tenant/" + t.Name, TeamID: t.TeamID, Team: t.Team, Tenant: t.Name}
}

// Change returns the audit entry for an action on the team.
func (t Team) Change(action string) Change {
	return Change{Action: action, Subject: "team/" + t.Name, TeamID: t.ID, Team: t.Name}
}

// Change returns the audit entry for an action on the fault rule.
func (f Fault) Change(action string) Change {
	return Change{Action: action, Subject: "fault/" + f.ID, TeamID: f.TeamID, Team: f.Team, Tenant: f.TenantName}
}

// Change returns the audit entry for an action on the budget request.
func (r BudgetRequest) Change(action string) Change {
	return Change{Action: action, Subject: "budget_request/" + r.ID, TeamID: r.TeamID, Team: r.Team}
}

// Change returns the audit entry for an action on the migration. Only admins read the entry, since a migration names nodes.
func (m Migration) Change(action string) Change {
	return Change{Action: action, Subject: "migration/" + m.ID, Team: m.Team, Tenant: m.TenantName}
}

// AuditEntry is a Change as it was stored.
type AuditEntry struct {
	ID                                           int64
	At                                           time.Time
	Actor, Person, Action, Subject, Team, Tenant string
	Outcome                                      api.AuditOutcome
	Cause                                        string
	Before, After                                map[string]any
}

// Audit records a change, if and only if the write commits. It returns the entry's id.
func (tx Tx) Audit(ctx context.Context, c Change) (int64, error) {
	return one(ctx, tx.Reader, "add audit entry", pgx.RowTo[int64], `
		INSERT INTO audit (actor, person, action, subject, team_id, team, tenant, outcome, cause, before, after)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING id`,
		c.Actor, c.Person, c.Action, c.Subject, c.TeamID, c.Team, c.Tenant, cmp.Or(c.Outcome, api.AuditSucceeded), Storable(c.Cause), c.Before, c.After)
}

// AuditRefusal records a change that was not made. It takes no lock on the registry, and makes no new version. It records
// nothing in three cases: the operation's own entry, whose id is own, was committed; the actor's last refusal was the same
// and is under a minute old; or the actor has reached MaxRefusalsADay.
func (s *Store) AuditRefusal(ctx context.Context, c Change, own int64) error {
	return pgx.BeginFunc(ctx, s.pool, func(db pgx.Tx) error {
		tx := Tx{Reader: Reader{db}}
		if err := tx.exec(ctx, "lock the actor's refusals", `SELECT pg_advisory_xact_lock(hashtext('refusals'), hashtext($1))`, c.Actor); err != nil {
			return err
		}
		var recorded bool
		var count int
		if err := db.QueryRow(ctx, `
			WITH recent AS (
				SELECT at, action, subject, cause FROM audit WHERE actor = $1 AND outcome IN ('refused', 'failed') AND at > now() - interval '1 day')
			SELECT (SELECT count(*) FROM recent), EXISTS (SELECT FROM audit WHERE id = $2) OR coalesce((
				SELECT (action, subject, cause) = ($3, $4, $5) AND at > now() - interval '1 minute' FROM recent ORDER BY at DESC LIMIT 1), false)`,
			c.Actor, own, c.Action, c.Subject, Storable(c.Cause)).Scan(&count, &recorded); err != nil || recorded || count >= MaxRefusalsADay {
			return wrap("count the actor's refusals", err)
		}
		if count == MaxRefusalsADay-1 {
			c.Cause += fmt.Sprintf(" (this actor has had %d refusals in a day, and further ones are not recorded)", MaxRefusalsADay)
		}
		_, err := tx.Audit(ctx, c)
		return err
	})
}

// AuditFailedCreation changes a tenant's "tenant.create" entry to failed, when the tenant is removed before it was ever
// served.
func (tx Tx) AuditFailedCreation(ctx context.Context, tenant, cause string) error {
	return tx.exec(ctx, "correct audit entry", `
		UPDATE audit SET outcome = 'failed', cause = $2
		WHERE id = (SELECT max(id) FROM audit WHERE tenant = $1 AND tenant <> '' AND action = 'tenant.create' AND outcome = 'succeeded')`, tenant, cause)
}

// auditMove adds a "tenant.move" entry before a switch or a rollback is committed. A team cannot read a migration's
// entries, so this is how it learns of the move. The actor is whoever asked for the step.
func (tx Tx) auditMove(ctx context.Context, m Migration, to Layout) error {
	type place struct {
		Mode     snapshot.Mode `json:"mode"`
		Clusters []string      `json:"clusters"`
	}
	t, err := tx.TenantByID(ctx, m.Tenant)
	if err != nil || slices.Equal(t.Partitions, to.Partitions) {
		return err
	}
	move := t.Change("tenant.move")
	move.Before, move.After = place{t.Mode, t.Clusters()}, place{to.Mode, to.Partitions.Clusters()}
	err = tx.db.QueryRow(ctx, `SELECT actor, person FROM audit WHERE outcome = 'pending' AND subject = $1`, m.Change("").Subject).Scan(&move.Actor, &move.Person)
	if errors.Is(err, pgx.ErrNoRows) {
		move.Actor, move.Person = AutoActor, m.AutomatedBy
	} else if err != nil {
		return wrap("find who asked for the move", err)
	}
	_, err = tx.Audit(ctx, move)
	return err
}

// AuditFilter selects the entries that match each of its fields that is set.
type AuditFilter struct {
	// Reader limits the result to the entries that these teams may read.
	Reader               Scope
	Team, Tenant, Person string
	// Actor is an actor's name. A token's is token/ID, without the token's own name.
	Actor   string
	Outcome api.AuditOutcome
}

// AuditPage returns up to limit entries whose id is below before, newest first.
func (r Reader) AuditPage(ctx context.Context, filter AuditFilter, before int64, limit int) ([]AuditEntry, error) {
	args := pgx.NamedArgs{"before": before, "limit": limit, "teams": filter.Reader.ids()}
	if !filter.Reader.All {
		args["asked"], filter.Team = filter.Team, "" // The subquery below applies the team instead.
	}
	conditions := []string{`id < @before`}
	for _, c := range []struct{ name, column, value string }{
		{"team", "team", filter.Team}, {"tenant", "tenant", filter.Tenant}, {"person", "person", filter.Person},
		{"actor", "split_part(actor, ' ', 1)", filter.Actor}, {"outcome", "outcome", string(filter.Outcome)},
	} {
		if c.value != "" {
			conditions, args[c.name] = append(conditions, c.column+" = @"+c.name), c.value
		}
	}
	const newest = ` ORDER BY id DESC LIMIT @limit`
	query := `SELECT id, at, actor, person, action, subject, team, tenant, outcome, cause, before, after FROM audit WHERE ` + strings.Join(conditions, " AND ")
	if !filter.Reader.All {
		// This form reads each team's newest entries from the index. It compares the id too, since a deleted team may have had the
		// same name.
		query = `SELECT own.* FROM (SELECT id AS reader_id, name AS reader FROM teams WHERE id = ANY (@teams) AND @asked IN ('', name)) readers,
			LATERAL (` + query + ` AND team = reader COLLATE "default" AND team_id = reader_id` + newest + `) own`
	}
	// The best index depends on the values, so the statement is planned for them each time.
	return many(ctx, r, "list audit entries", pgx.RowToStructByPos[AuditEntry], query+newest, pgx.QueryExecModeDescribeExec, args)
}
