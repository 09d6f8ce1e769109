package migrations

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on migrations.
type Service struct {
	*commit.Writer
	Keyring *provision.Keyring
}

// Get returns a migration.
func (s *Service) Get(ctx context.Context, id string) (api.Migration, error) {
	m, err := findMigration(ctx, s.Store.Reader, id)
	return present.Migration(m), err
}

func findMigration(ctx context.Context, r store.Reader, id string) (store.Migration, error) {
	return access.FindOr(ctx, id, r.Migration, refusal.NotFound.Errorf("there is no migration with the id %.80q", id))
}

// List returns migrations, newest first. If tenant is not empty, it returns only that tenant's.
func (s *Service) List(ctx context.Context, tenant string, page api.PageRequest) (api.Page[api.Migration], error) {
	if tenant != "" {
		if _, err := access.Find(ctx, "tenant", tenant, s.Store.Tenant); err != nil {
			return api.Page[api.Migration]{}, err
		}
	}
	return present.List(page, func(p store.Page) ([]store.Migration, error) { return s.Store.MigrationPage(ctx, tenant, p) },
		func(m store.Migration) string { return m.ID }, present.Migration)
}

// Active returns the migrations that have not ended, or are still being cleaned up. It checks no caller's role.
func (s *Service) Active(ctx context.Context) ([]api.Migration, error) {
	active, err := s.Store.ActiveMigrations(ctx)
	return present.Whole(active, present.Migration).Items, err
}

// Audit adds the audit entry for an action that has just changed a migration, and returns the migration as it is now.
// before is nil for a new migration. If the action turned Auto on, Audit also stores who did that, so that the later
// automatic steps can name the person.
func Audit(ctx context.Context, tx store.Tx, action string, before *store.Migration, id string) (store.Migration, error) {
	after, err := tx.Migration(ctx, id)
	if err != nil {
		return after, err
	}
	if after.Settings.Auto && (before == nil || !before.Settings.Auto) {
		if err := tx.SetAutomatedBy(ctx, id, access.CallerOf(ctx).Person); err != nil {
			return after, err
		}
	}
	change := after.Change("migration." + action)
	change.After = present.Migration(after)
	if before != nil {
		change.Before = present.Migration(*before)
	}
	if request := api.PendingStep(action); request == after.Request {
		change.Outcome = api.AuditPending
	} else if request == api.PendingSwitch || request == api.PendingRollback {
		change.Outcome, change.Cause = api.AuditRefused, after.Refusal
	}
	return after, audit.Record(ctx, tx, change)
}
