package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// takeOver is a switch without the drain. An admin asks for it, by accepting a loss, when the leader is down
// or has lost keys. The follower becomes the leader with whatever it has.
func (d *driver) takeOver(ctx context.Context) error {
	_ = d.checkSides(ctx, d.askNodes(ctx)) // This records any loss. It is expected to fail.
	sides := d.examine(ctx, d.askNodes(ctx))
	switch {
	case sides.LeaderProblem() == nil:
		return d.refuseRequest(ctx, errors.New("the side that has the tenant is whole and serves again, so nothing need be lost; try again once both are in sync"))
	case sides.FollowerDown() != nil:
		return d.refuseRequest(ctx, fmt.Errorf("the other side does not serve either: %w", sides.FollowerDown()))
	}
	// The mover user is replaced first, so that no late copy can land on the side that is about to serve.
	version, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase.Ended() {
			return errEnded
		}
		if m.Request == "" || m.AcceptedLoss == "" {
			return errors.New("a later request has replaced the one that accepted a loss")
		}
		return cmp.Or(tx.ReplaceMover(ctx, m.ID), tx.BeginFence(ctx, m.ID))
	})
	if err != nil {
		return err
	}
	d.Hook.Reach(StepFencing)
	if err := d.awaitUsers(ctx, version); err != nil {
		return err
	}
	fence := d.openFenceBestEffort(ctx)
	defer fence.Close()
	raiseBestEffort(ctx, fence)

	version, err = d.commitEpoch(ctx, func(m *store.Migration) {
		m.Settings.Auto, m.Primaries = false, sides.follower.primaries
		// The follower may have lost keys too since the admin asked.
		m.Progress, m.AcceptedLoss = store.Progress{}, sides.TakeOverLoss()
		if sides.syncedAt() == nil {
			// Recording a loss protects the former leader, which may yet come back with the only complete
			// copy.
			m.Progress.Lost = "it took over before it had a complete copy"
		}
		if m.Phase == api.PhaseSwitched {
			m.Phase = api.PhaseDualWrite
		} else {
			m.Phase = api.PhaseSwitched
		}
	})
	if err != nil {
		return err
	}
	d.log.Warn("the other side has taken over without the last writes", "tenant", d.TenantName)
	d.Hook.Reach(StepCommitted)
	d.AwaitGateways(ctx, version)
	return d.reloadAfterCommit(ctx)
}
