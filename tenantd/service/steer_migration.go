package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/tenantd/store"
)

// switchWait is how long a switch or a rollback is waited for.
const switchWait = 45 * time.Second

// UpdateMigration changes the settings of a migration that is active.
func (s *Service) UpdateMigration(ctx context.Context, id string, patch MigrationPatch) (Migration, error) {
	m, err := s.steer(ctx, id, "update", func(tx store.Tx, m store.Migration) error {
		if !m.Active {
			return wrongPhase(m, "changed")
		}
		if err := presentMigration(m).check(ctx); err != nil {
			return err
		}
		var c checker
		m.Settings = c.migrationSettings(m.Settings, patch)
		return cmp.Or(c.err(), tx.UpdateMigration(ctx, m))
	})
	return presentMigration(m), err
}

// Switch makes the new clusters the tenant's. Its result is still Pending if no
// mover has answered in time.
func (s *Service) Switch(ctx context.Context, id string) (Migration, error) {
	return s.changeSides(ctx, id, store.RequestSwitch, store.Ready, "switched")
}

// Rollback is Switch the other way.
func (s *Service) Rollback(ctx context.Context, id string) (Migration, error) {
	return s.changeSides(ctx, id, store.RequestRollback, store.Switched, "rolled back")
}

func (s *Service) changeSides(ctx context.Context, id string, request store.Request, from store.Phase, verb string) (Migration, error) {
	m, err := s.steer(ctx, id, string(request), func(tx store.Tx, m store.Migration) error {
		if m.Phase != from {
			return wrongPhase(m, verb)
		}
		// Even if it is refused, the old copy must not be wiped behind the admin's back.
		if m.Request, m.Refusal = request, ""; request == store.RequestRollback {
			m.Settings.Auto = false
		}
		return tx.UpdateMigration(ctx, m)
	})
	if err != nil {
		return Migration{}, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, switchWait)
	defer cancel()
	err = s.Store.Await(waitCtx, func() (bool, error) {
		now, err := s.Store.Migration(waitCtx, id)
		if err == nil {
			m = now
		} else if store.Unreachable(err) {
			err = nil // the mover waits for it too
		}
		return m.Request == "", err
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return Migration{}, refuse(Conflict, "tenant %s was deleted meanwhile", m.TenantName)
	case waitCtx.Err() != nil && ctx.Err() == nil:
		return presentMigration(m), nil
	case err != nil:
		return Migration{}, err
	case m.Refusal != "":
		return Migration{}, refuse(Conflict, "the migration was not %s: %s", verb, m.Refusal)
	case (m.Phase == store.Switched || m.Phase == store.Done) != (request == store.RequestSwitch):
		return Migration{}, refuse(Conflict, "the migration was not %s, and is in phase %s", verb, m.Phase)
	}
	if version, err := s.Store.Version(ctx); err == nil {
		s.Feed.AwaitGateways(ctx, version)
	}
	return presentMigration(m), nil
}

// Decommission ends a migration that has been switched, and wipes the old copies,
// except on an external cluster.
func (s *Service) Decommission(ctx context.Context, id string) (Migration, error) {
	return s.end(ctx, id, "decommission", store.Done, "decommissioned", store.Switched)
}

// Cancel ends a migration that has not been switched, and wipes the new copies.
func (s *Service) Cancel(ctx context.Context, id string) (Migration, error) {
	return s.end(ctx, id, "cancel", store.Cancelled, "cancelled", store.DualWrite, store.Ready)
}

// end waits up to NodeWait for the wiping, which goes on in any case.
func (s *Service) end(ctx context.Context, id, action string, last store.Phase, verb string, from ...store.Phase) (Migration, error) {
	m, err := s.steer(ctx, id, action, func(tx store.Tx, m store.Migration) error {
		switch {
		case !slices.Contains(from, m.Phase):
			return wrongPhase(m, verb)
		case m.Fencing || m.Request == store.RequestRollback:
			return refuse(Conflict, "migration %s is changing sides; try again shortly", id)
		}
		m.Phase = last
		return tx.EndMigration(ctx, m)
	})
	if err != nil {
		return Migration{}, err
	}
	clean, err := s.awaitNodes(ctx, func() (bool, error) {
		tenant, err := s.Store.TenantByID(ctx, m.Tenant)
		if err == nil {
			m, err = s.Store.Migration(ctx, id)
		}
		return !m.Active && !slices.ContainsFunc(tenant.Databases, func(db store.Database) bool { return db.Leaving }), err
	})
	if errors.Is(err, store.ErrNotFound) {
		return Migration{}, refuse(Conflict, "the migration's tenant was deleted meanwhile")
	}
	if version, err := s.Store.Version(ctx); err == nil {
		s.Feed.AwaitGateways(ctx, version)
	}
	result := presentMigration(m)
	result.Cleaning = !clean
	return result, err
}

// steer changes a migration, and returns it as it then is.
func (s *Service) steer(ctx context.Context, id, action string, change func(store.Tx, store.Migration) error) (after store.Migration, err error) {
	_, err = s.Store.Write(ctx, func(tx store.Tx) error {
		before, err := findMigration(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		tenant, err := tx.TenantByID(ctx, before.Tenant)
		if err := cmp.Or(err, checkNoneStale(ctx, tx.Reader, tenant.AllClusters())); err != nil {
			return err
		}
		if err := change(tx, before); err != nil {
			return err
		}
		after, err = auditMigration(ctx, tx, action, &before, id)
		return err
	})
	return after, err
}

func wrongPhase(m store.Migration, verb string) error {
	refusal := refuse(Conflict, "migration %s cannot be %s in phase %s", m.ID, verb, m.Phase)
	switch {
	case m.Phase == store.DualWrite && verb == "switched":
		refusal.Message += ": " + cmp.Or(m.Progress.Problem, fmt.Sprintf("it is at %.0f%%, so wait until it is ready", m.Progress.Percent))
	case m.Phase == store.Switched && verb == "cancelled":
		refusal.Message += "; roll it back first"
	}
	return refusal
}
