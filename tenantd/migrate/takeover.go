package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/store"
)

func joinNames(clusters []string) string { return strings.Join(clusters, ", ") }

// checkSides compares both sides with their last readings, and records what it finds. It
// fails unless the leader is whole and serving, and the follower must then be left alone.
func (d *driver) checkSides(ctx context.Context, read readCluster) error {
	sides := d.examine(ctx, read)
	// A syncer sees a flush as it happens. By now the tenant may have filled the node again.
	if seen := d.seenLoss; seen != nil && slices.Contains(sides.follower.clusters, seen.Cluster) {
		sides.follower.lost = seen
	} else if seen != nil && !sides.followerIsEmpty() {
		sides.leader.lost = cmp.Or(sides.leader.lost, error(seen))
	}
	progress, primaries := d.Progress, slices.Concat(sides.leader.primaries, sides.follower.primaries)
	if progress.SyncedAt, progress.Lost = sides.syncedAt(), ""; sides.leader.lost != nil {
		progress.Lost = storableText(sides.leader.lost)
	}
	if progress.Lost != d.Progress.Lost {
		if progress.Lost != "" {
			d.warn("the side that has the tenant may have lost keys, so the other is left as it is")
		}
		// This is a new version of the registry, since the reconcilers turn notifications off for it.
		if _, err := d.write(ctx, func(ctx context.Context, tx store.Tx, _ store.Migration) error {
			return tx.RecordPrimaries(ctx, d.lease, primaries, progress)
		}); err != nil {
			return err
		}
		d.Primaries, d.Progress = primaries, progress
	} else if sides.follower.lost != nil || !loss.Equivalent(d.Primaries, primaries) {
		recordCtx, cancel := context.WithTimeout(ctx, registryTimeout)
		defer cancel()
		if err := d.Store.RecordPrimaries(recordCtx, d.lease, primaries, progress); err != nil {
			return err
		}
		d.Primaries, d.Progress = primaries, progress
	}
	d.seenLoss = nil
	if trouble := sides.Trouble(); trouble != nil && !sides.followerIsEmpty() {
		return fmt.Errorf("%w, so the other side is left as it is; %s", trouble, sides.WayBack())
	}
	return cmp.Or(sides.outage(), sides.FollowerDown())
}

// rememberLoss keeps a loss that a syncer has seen for the next review.
func (d *driver) rememberLoss(err error) {
	if seen, ok := errors.AsType[*loss.Error](err); ok {
		d.seenLoss = seen
	}
}

// lastReadings gives review what a mover has already read.
func lastReadings(m *mover.Mover) readCluster {
	return func(name string) ([]loss.Primary, error) { return m.Primaries(name), nil }
}

// takeOver makes the follower the leader without completing it, as an admin has asked,
// because the leader is down or has lost keys.
func (d *driver) takeOver(ctx context.Context) error {
	_ = d.checkSides(ctx, d.askNodes(ctx)) // It fails, or the admin would not have asked.
	sides := d.examine(ctx, d.askNodes(ctx))
	switch {
	case sides.Trouble() == nil:
		return d.refuseRequest(ctx, errors.New("the side that has the tenant is whole and serves again, so nothing need be lost; try again once both are in sync"))
	case sides.FollowerDown() != nil:
		return d.refuseRequest(ctx, fmt.Errorf("the other side does not serve either: %w", sides.FollowerDown()))
	}
	// The mover loses its user first, so that no copy can land on the side that serves.
	version, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase.Ended() {
			return errEnded
		} else if m.Request == "" || m.AcceptedLoss == "" {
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
			// The former leader may yet come back with the only whole copy.
			m.Progress.Lost = "it took over before it had a complete copy"
		}
		if m.Phase == store.Switched {
			m.Phase = store.DualWrite
		} else {
			m.Phase = store.Switched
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
