package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/store"
)

// switchWait is how long a switch or a rollback is waited for.
const switchWait = 45 * time.Second

// Step is how to take a migration's step.
type Step struct {
	AcceptLoss bool `json:"accept_loss,omitempty" doc:"Take it although the side that has the tenant is down or may have lost keys. Without this, the refusal says what would be lost."`
}

// UpdateMigration changes the settings of a migration that is active, and ends its pause.
func (s *Service) UpdateMigration(ctx context.Context, id string, patch MigrationPatch) (Migration, error) {
	never := func(store.Migration) bool { return false }
	m, err := s.steer(ctx, id, "update", never, func(tx store.Tx, m store.Migration) error {
		if !m.Active {
			return wrongPhase(m, "changed")
		}
		if err := presentMigration(m).check(ctx); err != nil {
			return err
		}
		var c checker
		m.Settings, m.Paused = c.migrationSettings(m.Settings, patch), false
		return cmp.Or(c.err(), tx.UpdateMigration(ctx, m))
	})
	return presentMigration(m), err
}

// Switch makes the new clusters the tenant's. Its result is still Pending if no
// mover has answered in time.
func (s *Service) Switch(ctx context.Context, id string, step Step) (Migration, error) {
	return s.changeSides(ctx, id, step, store.RequestSwitch, "switched")
}

// Rollback is Switch the other way.
func (s *Service) Rollback(ctx context.Context, id string, step Step) (Migration, error) {
	return s.changeSides(ctx, id, step, store.RequestRollback, "rolled back")
}

// examine asks the nodes how a migration's two sides are.
func (s *Service) examine(ctx context.Context, id string) (migrate.Sides, error) {
	if _, err := findMigration(ctx, s.Store.Reader, id); err != nil {
		return migrate.Sides{}, err
	}
	return migrate.Examine(ctx, s.Store, s.Keyring, id)
}

// Losses says what each kind of step would lose if it were taken now with accept_loss.
// Both are empty while the side that has the tenant is whole and serving.
type Losses struct{ ChangingSides, Ending string }

// Losses asks the nodes what a migration's steps would lose.
func (s *Service) Losses(ctx context.Context, id string) (Losses, error) {
	sides, err := s.examine(ctx, id)
	if err != nil || sides.Trouble() == nil {
		return Losses{}, err
	}
	return Losses{fmt.Sprintf("%v, and %s", sides.Trouble(), sides.TakeOverLoss()), sides.WipeLoss()}, nil
}

func (s *Service) changeSides(ctx context.Context, id string, step Step, request store.Request, verb string) (Migration, error) {
	sides, err := s.examine(ctx, id)
	if err != nil {
		return Migration{}, err
	}
	repeated := func(m store.Migration) bool {
		// To accept a loss is a new step while the request that is waiting has not.
		escalates := step.AcceptLoss && m.AcceptedLoss == "" && sides.Trouble() != nil && !m.Fencing
		return m.Request == request && !escalates || hasChangedSides(m, request)
	}
	m, err := s.steer(ctx, id, string(request), repeated, func(tx store.Tx, m store.Migration) error {
		if m.Request != "" && m.Request != request {
			return changingSides(m)
		}
		m.Request, m.Refusal, m.AcceptedLoss = request, "", ""
		switch trouble := sides.Trouble(); {
		case m.Phase.Ended() || (m.Phase == store.Switched) != (request == store.RequestRollback):
			return wrongPhase(m, verb)
		case !sides.Describes(m), trouble != nil && m.Fencing:
			return changingSides(m)
		case trouble != nil && sides.FollowerDown() != nil:
			m.Request, m.Refusal = "", fmt.Sprintf("%v, and the other side does not serve (%v)", trouble, sides.FollowerDown())
		case trouble != nil && !step.AcceptLoss:
			m.Request, m.Refusal = "", fmt.Sprintf("%v; %s", trouble, sides.WayBack())
		case trouble != nil:
			m.AcceptedLoss = sides.TakeOverLoss()
		case m.Phase == store.DualWrite && !m.Paused:
			return wrongPhase(m, verb)
		}
		// Even if it is refused, the old copy must not be wiped behind the admin's back. So a dry run lets such a rollback pass.
		if m.Refusal = store.Storable(m.Refusal); request == store.RequestRollback && m.Settings.Auto {
			m.Settings.Auto = false
		} else if refusal := foreseeRefusal(m, sides); refusal != "" && store.IsDryRun(ctx) {
			return sidesUnchanged(verb, refusal)
		}
		return tx.UpdateMigration(ctx, m)
	})
	if err != nil {
		return Migration{}, err
	}
	if !hasChangedSides(m, request) {
		if m, err = s.awaitSides(ctx, m, request, verb); err != nil {
			return Migration{}, err
		}
	}
	if version, err := s.Store.Version(ctx); err == nil && m.Request == "" {
		s.Feed.AwaitGateways(ctx, version)
	}
	return presentMigration(m), nil
}

// foreseeRefusal says why a migration's request has been or will be refused, if that is known without a mover.
func foreseeRefusal(m store.Migration, sides migrate.Sides) string {
	switch {
	case m.Refusal != "" || m.AcceptedLoss != "":
		return m.Refusal
	case sides.FollowerDown() != nil:
		return fmt.Sprintf("the other side does not serve (%v)", sides.FollowerDown())
	case m.Paused: // The request ends the pause.
		return ""
	}
	return m.Progress.Problem
}

func sidesUnchanged(verb, cause string) error {
	return refuse(Conflict, "the migration was not %s: %s", verb, cause)
}

// hasChangedSides reports whether a switch or a rollback has succeeded, and nobody has asked for another step since.
func hasChangedSides(m store.Migration, request store.Request) bool {
	switch {
	case m.Request != "":
		return false
	case request == store.RequestSwitch:
		return m.Phase == store.Switched || m.Phase == store.Done && m.Settings.Auto
	}
	return m.RolledBack && !m.Phase.Ended() && !m.Settings.Auto && !m.Fencing
}

// awaitSides waits up to switchWait for the answer to a request, and returns the migration as it then is.
func (s *Service) awaitSides(ctx context.Context, m store.Migration, request store.Request, verb string) (store.Migration, error) {
	waitCtx, cancel := context.WithTimeout(ctx, switchWait)
	defer cancel()
	err := s.Store.Await(waitCtx, func() (bool, error) {
		now, err := s.Store.Migration(waitCtx, m.ID)
		if err == nil {
			m = now
		} else if store.Unreachable(err) {
			err = nil // the mover waits for it too
		}
		return m.Request == "", err
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return m, refuse(Conflict, "tenant %s was deleted meanwhile", m.TenantName)
	case waitCtx.Err() != nil && ctx.Err() == nil:
		return m, nil
	case err != nil:
		return m, err
	case m.Refusal != "":
		return m, sidesUnchanged(verb, m.Refusal)
	case (m.Phase == store.Switched || m.Phase == store.Done) != (request == store.RequestSwitch):
		return m, refuse(Conflict, "the migration was not %s, and is in phase %s", verb, m.Phase)
	}
	return m, nil
}

// Decommission ends a migration that has been switched, and wipes the old copies,
// except on an external cluster.
func (s *Service) Decommission(ctx context.Context, id string, step Step) (Migration, error) {
	return s.end(ctx, id, step, "decommission", store.Done, "decommissioned", store.Switched)
}

// Cancel ends a migration that has not been switched, and wipes the new copies.
func (s *Service) Cancel(ctx context.Context, id string, step Step) (Migration, error) {
	return s.end(ctx, id, step, "cancel", store.Cancelled, "cancelled", store.DualWrite, store.Ready)
}

// end waits up to NodeWait for the wiping, which goes on in any case.
func (s *Service) end(ctx context.Context, id string, step Step, action string, last store.Phase, verb string, from ...store.Phase) (Migration, error) {
	sides, err := s.examine(ctx, id)
	if err != nil {
		return Migration{}, err
	}
	repeated := func(m store.Migration) bool { return m.Phase == last }
	m, err := s.steer(ctx, id, action, repeated, func(tx store.Tx, m store.Migration) error {
		loss := sides.WipeLoss()
		switch {
		case !slices.Contains(from, m.Phase):
			return wrongPhase(m, verb)
		case m.Fencing || m.Request == store.RequestRollback || !sides.Describes(m):
			return changingSides(m)
		case loss != "" && !step.AcceptLoss:
			return refuse(Conflict, "migration %s was not %s: %s. To give that copy up all the same, repeat this with accept_loss; or, %s",
				id, verb, loss, sides.WayBack())
		}
		m.Phase, m.AcceptedLoss = last, store.Storable(loss)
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

// steer changes a migration, and returns it as it then is. If repeated finds that the same step
// has been taken or is under way, nothing is changed or audited.
func (s *Service) steer(ctx context.Context, id, action string, repeated func(store.Migration) bool, change func(store.Tx, store.Migration) error) (after store.Migration, err error) {
	_, err = s.Store.Write(ctx, func(tx store.Tx) error {
		before, err := findMigration(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		if after = before; repeated(before) {
			return errUnchanged
		}
		tenant, err := tx.TenantByID(ctx, before.Tenant)
		if err := cmp.Or(err, checkNoneStale(ctx, tx.Reader, tenant.AllClusters())); err != nil {
			return err
		}
		if err := change(tx, before); err != nil {
			return err
		}
		if err := tx.AttendMigration(ctx, id); err != nil {
			return err
		}
		after, err = auditMigration(ctx, tx, action, &before, id)
		return err
	})
	if errors.Is(err, errUnchanged) {
		attemptOf(ctx).update(func(a *attempt) { a.exempt = true })
		return after, nil
	}
	return after, err
}

func changingSides(m store.Migration) error {
	return refuse(Conflict, "migration %s is changing sides; try again shortly", m.ID)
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
