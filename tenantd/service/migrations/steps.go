package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// switchWait is how long a switch or a rollback is waited for.
const switchWait = 45 * time.Second

// Update changes the settings of an active migration, and resumes it if it was paused.
func (s *Service) Update(ctx context.Context, id string, patch api.MigrationPatch, revisions commit.Revisions) (api.Migration, error) {
	never := func(store.Migration) bool { return false }
	m, err := s.applyStep(ctx, id, "update", never, func(tx store.Tx, m store.Migration) error {
		if !m.Active {
			return wrongPhase(m, "changed")
		}
		if err := revisions.Check(present.Migration(m).Revised); err != nil {
			return err
		}
		var c check.Checker
		m.Settings, m.Paused = patchSettings(&c, m.Settings, patch), false
		return cmp.Or(c.Err(), tx.UpdateMigration(ctx, m))
	})
	return present.Migration(m), err
}

// Switch asks for the tenant to be served from the new clusters, and waits up to switchWait for the outcome. If there is
// none by then, the result's Pending is still set.
func (s *Service) Switch(ctx context.Context, id string, step api.Step) (api.Migration, error) {
	return s.changeSides(ctx, id, step, api.PendingSwitch, "switched")
}

// Rollback is like Switch, but moves the tenant back to the old clusters.
func (s *Service) Rollback(ctx context.Context, id string, step api.Step) (api.Migration, error) {
	return s.changeSides(ctx, id, step, api.PendingRollback, "rolled back")
}

// changeSides carries out a switch or a rollback, as request says. It does not touch the nodes. It stores the request in
// the migration's row, where package migrate finds it, and waits for the answer there. verb names the step in refusals.
func (s *Service) changeSides(ctx context.Context, id string, step api.Step, request api.PendingStep, verb string) (api.Migration, error) {
	sides, err := s.readSides(ctx, id)
	if err != nil {
		return api.Migration{}, err
	}
	repeated := func(m store.Migration) bool {
		// A request that accepts a loss is not a repeat of a waiting request that did not.
		escalates := step.AcceptLoss && m.AcceptedLoss == "" && sides.LeaderProblem() != nil && !m.Fencing
		return m.Request == request && !escalates || hasChangedSides(m, request)
	}
	m, err := s.applyStep(ctx, id, string(request), repeated, func(tx store.Tx, m store.Migration) error {
		if m.Request != "" && m.Request != request {
			return refuseWhileChangingSides(m)
		}
		m.Request, m.Refusal, m.AcceptedLoss = request, "", ""
		switch problem := sides.LeaderProblem(); {
		case m.Phase.Ended() || (m.Phase == api.PhaseSwitched) != (request == api.PendingRollback):
			return wrongPhase(m, verb)
		case !sides.SameLeader(m), problem != nil && m.Fencing:
			return refuseWhileChangingSides(m)
		case problem != nil && sides.FollowerDown() != nil:
			m.Request, m.Refusal = "", fmt.Sprintf("%v, and the other side does not serve (%v)", problem, sides.FollowerDown())
		case problem != nil && !step.AcceptLoss:
			m.Request, m.Refusal = "", fmt.Sprintf("%v; %s", problem, sides.TakeOverAdvice())
		case problem != nil:
			m.AcceptedLoss = sides.TakeOverLoss()
		case m.Phase == api.PhaseDualWrite && !m.Paused:
			return wrongPhase(m, verb)
		}
		// A rollback turns Auto off even if it is refused, so that the old copy is not wiped after the soak against the admin's
		// wish. The console takes a step only if its dry run passes, so the dry run of such a rollback must pass.
		m.Refusal = store.Storable(m.Refusal)
		if request == api.PendingRollback && m.Settings.Auto {
			m.Settings.Auto = false
		} else if refused := predictRefusal(m, sides); refused != "" && store.IsDryRun(ctx) {
			return stepRefused(verb, refused)
		}
		return tx.UpdateMigration(ctx, m)
	})
	if err != nil {
		return api.Migration{}, err
	}
	if !hasChangedSides(m, request) {
		if m, err = s.awaitMover(ctx, m, request, verb); err != nil {
			return api.Migration{}, err
		}
	}
	if version, err := s.Store.Version(ctx); err == nil && m.Request == "" {
		s.Feed.AwaitGateways(ctx, version)
	}
	return present.Migration(m), nil
}

// hasChangedSides reports whether a switch or a rollback has succeeded, and nobody has asked for another step since.
func hasChangedSides(m store.Migration, request api.PendingStep) bool {
	switch {
	case m.Request != "":
		return false
	case request == api.PendingSwitch:
		return m.Phase == api.PhaseSwitched || m.Phase == api.PhaseDone && m.Settings.Auto
	}
	return m.RolledBack && !m.Phase.Ended() && !m.Settings.Auto && !m.Fencing
}

// predictRefusal says why a migration's request has been or will be refused, if that is known without asking the mover.
func predictRefusal(m store.Migration, sides migrate.Sides) string {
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

// awaitMover waits up to switchWait for the mover to answer a request, and returns the migration as it then is.
func (s *Service) awaitMover(ctx context.Context, m store.Migration, request api.PendingStep, verb string) (store.Migration, error) {
	waitCtx, cancel := context.WithTimeout(ctx, switchWait)
	defer cancel()
	err := s.Store.Await(waitCtx, func() (bool, error) {
		now, err := s.Store.Migration(waitCtx, m.ID)
		if err == nil {
			m = now
		} else if store.Unreachable(err) {
			err = nil // The mover waits for Postgres too, and answers once it is back.
		}
		return m.Request == "", err
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return m, refusal.Conflict.Errorf("tenant %s was deleted meanwhile", m.TenantName)
	case waitCtx.Err() != nil && ctx.Err() == nil:
		return m, nil
	case err != nil:
		return m, err
	case m.Refusal != "":
		return m, stepRefused(verb, m.Refusal)
	case (m.Phase == api.PhaseSwitched || m.Phase == api.PhaseDone) != (request == api.PendingSwitch):
		return m, refusal.Conflict.Errorf("the migration was not %s, and is in phase %s", verb, m.Phase)
	}
	return m, nil
}

func stepRefused(verb, cause string) error {
	return refusal.Conflict.Errorf("the migration was not %s: %s", verb, cause)
}

// Decommission ends a migration that has been switched, and wipes the old copies,
// except on an external cluster.
func (s *Service) Decommission(ctx context.Context, id string, step api.Step) (api.Migration, error) {
	return s.end(ctx, id, step, "decommission", api.PhaseDone, "decommissioned", api.PhaseSwitched)
}

// Cancel ends a migration that has not been switched, and wipes the new copies.
func (s *Service) Cancel(ctx context.Context, id string, step api.Step) (api.Migration, error) {
	return s.end(ctx, id, step, "cancel", api.PhaseCancelled, "cancelled", api.PhaseDualWrite, api.PhaseReady)
}

// end takes a migration from one of the phases from to its last phase. It waits up to NodeWait for the follower to be
// wiped. The wiping goes on if that takes longer.
func (s *Service) end(ctx context.Context, id string, step api.Step, action string, last api.Phase, verb string, from ...api.Phase) (api.Migration, error) {
	sides, err := s.readSides(ctx, id)
	if err != nil {
		return api.Migration{}, err
	}
	repeated := func(m store.Migration) bool { return m.Phase == last }
	m, err := s.applyStep(ctx, id, action, repeated, func(tx store.Tx, m store.Migration) error {
		loss := sides.WipeLoss()
		switch {
		case !slices.Contains(from, m.Phase):
			return wrongPhase(m, verb)
		case m.Fencing || m.Request == api.PendingRollback || !sides.SameLeader(m):
			return refuseWhileChangingSides(m)
		case loss != "" && !step.AcceptLoss:
			return refusal.Conflict.Errorf("migration %s was not %s: %s. To give that copy up all the same, repeat this with accept_loss; or, %s",
				id, verb, loss, sides.TakeOverAdvice())
		}
		m.Phase, m.AcceptedLoss = last, store.Storable(loss)
		return tx.EndMigration(ctx, m)
	})
	if err != nil {
		return api.Migration{}, err
	}
	clean, err := s.AwaitNodes(ctx, func() (bool, error) {
		tenant, err := s.Store.TenantByID(ctx, m.Tenant)
		if err == nil {
			m, err = s.Store.Migration(ctx, id)
		}
		return !m.Active && !slices.ContainsFunc(tenant.Databases, func(db store.Database) bool { return db.Leaving }), err
	})
	if errors.Is(err, store.ErrNotFound) {
		return api.Migration{}, refusal.Conflict.Errorf("the migration's tenant was deleted meanwhile")
	}
	if version, err := s.Store.Version(ctx); err == nil {
		s.Feed.AwaitGateways(ctx, version)
	}
	result := present.Migration(m)
	result.Cleaning = !clean
	return result, err
}

// applyStep runs change in a write, audits it, and returns the migration as it then is. If repeated reports that the same
// step has been taken or is under way, nothing is changed or audited.
func (s *Service) applyStep(
	ctx context.Context, id, action string, repeated func(store.Migration) bool, change func(store.Tx, store.Migration) error,
) (after store.Migration, err error) {
	_, err = s.Store.Write(ctx, func(tx store.Tx) error {
		before, err := findMigration(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		after = before
		if repeated(before) {
			return commit.ErrUnchanged
		}
		tenant, err := tx.TenantByID(ctx, before.Tenant)
		if err := cmp.Or(err, fleet.CheckNoneStale(ctx, tx.Reader, tenant.AllClusters())); err != nil {
			return err
		}
		if err := change(tx, before); err != nil {
			return err
		}
		if err := tx.ResetMigrationIdleTime(ctx, id); err != nil {
			return err
		}
		after, err = Audit(ctx, tx, action, &before, id)
		return err
	})
	if errors.Is(err, commit.ErrUnchanged) {
		access.NoteRepeat(ctx)
		return after, nil
	}
	return after, err
}

func wrongPhase(m store.Migration, verb string) error {
	refused := refusal.Conflict.Errorf("migration %s cannot be %s in phase %s", m.ID, verb, m.Phase)
	switch {
	case m.Phase == api.PhaseDualWrite && verb == "switched":
		refused.Message += ": " + cmp.Or(m.Progress.Problem, fmt.Sprintf("it is at %.0f%%, so wait until it is ready", m.Progress.Percent))
	case m.Phase == api.PhaseSwitched && verb == "cancelled":
		refused.Message += "; roll it back first"
	}
	return refused
}

func refuseWhileChangingSides(m store.Migration) error {
	return refusal.Conflict.Errorf("migration %s is changing sides; try again shortly", m.ID)
}

// Losses says what a step would lose if it were taken now with accept_loss. ChangingSides is for a switch or a rollback,
// and Ending for a decommission or a cancel. Both are empty while the leader serves and has all its keys.
type Losses struct{ ChangingSides, Ending string }

// Losses asks the nodes what a migration's steps would lose.
func (s *Service) Losses(ctx context.Context, id string) (Losses, error) {
	sides, err := s.readSides(ctx, id)
	if err != nil || sides.LeaderProblem() == nil {
		return Losses{}, err
	}
	return Losses{fmt.Sprintf("%v, and %s", sides.LeaderProblem(), sides.TakeOverLoss()), sides.WipeLoss()}, nil
}

// readSides asks the nodes of a migration's leader and follower whether they serve, and whether they have lost keys.
func (s *Service) readSides(ctx context.Context, id string) (migrate.Sides, error) {
	if _, err := findMigration(ctx, s.Store.Reader, id); err != nil {
		return migrate.Sides{}, err
	}
	return migrate.Examine(ctx, s.Store, s.Keyring, id)
}
