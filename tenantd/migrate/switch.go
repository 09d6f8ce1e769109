package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	// commitRetryDelay separates attempts at a commit while Postgres is away.
	commitRetryDelay = 50 * time.Millisecond
	// bestEffortTimeout is how long a switch that has given up spends on the rest of its fence.
	bestEffortTimeout = 500 * time.Millisecond
)

// preparedSwitch is what a switch has ready before it fences anything.
type preparedSwitch struct {
	fence *mover.Fence
	// ledger is nil where the home stays.
	ledger *mover.LedgerCopier
	// reverse is nil again once it has started.
	reverse *mover.Syncer
}

func (c *preparedSwitch) close() {
	if c.fence != nil {
		c.fence.Close()
	}
	if c.ledger != nil {
		c.ledger.Close()
	}
	if c.reverse != nil {
		c.reverse.Stop()
	}
}

// switchSides makes the follower the leader, or records why not. An error means that
// the attempt must end.
func (d *driver) switchSides(ctx context.Context, progress store.Progress) error {
	var c preparedSwitch
	defer c.close()
	refusal := d.prepareSwitch(ctx, &c, progress)
	if refusal != nil {
		d.report(ctx, d.progress(ctx, d.syncer.Status()))
		d.warn("the switch was refused")
		return cmp.Or(ctx.Err(), d.refuseRequest(ctx, refusal), d.load(ctx))
	}
	d.Hook.Reach(StepChecked)

	version, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase.Ended() {
			return errEnded
		}
		if tenant, err := tx.TenantByID(ctx, m.Tenant); err != nil || !slices.Equal(tenant.Indexes(), d.tenant.Indexes()) {
			return cmp.Or(err, errNewDatabase)
		}
		return tx.BeginFence(ctx, m.ID)
	})
	if err != nil {
		return err // it may have been recorded, which the next attempt will find
	}
	d.Hook.Reach(StepFencing)
	// The reconcilers now leave the users alone. The next epoch's have been there all along.
	if refusal = d.awaitUsers(ctx, version); refusal == nil {
		c.reverse, refusal = d.syncer.SubscribeReverse(ctx, d.limits())
	}
	if _, stale := errors.AsType[staleError](refusal); stale {
		return refusal // the next epoch's users may be serving elsewhere
	} else if refusal != nil {
		return d.abortSwitch(ctx, c.fence, refusal)
	}
	if d.Strategy == store.StrategyTTL {
		d.AwaitGateways(ctx, version) // they then hold writes back by themselves
	}

	began := time.Now()
	resume, refusal := d.fenceAndDrain(ctx, &c)
	if refusal != nil {
		resume()
		return d.abortSwitch(ctx, c.fence, refusal)
	}
	d.Hook.Reach(StepDrained)
	if version, err = d.commitEpoch(ctx, func(m *store.Migration) {
		m.Progress.PauseMS, m.Progress.SyncedAt = float64(time.Since(began).Microseconds())/1000, wholeSeconds(began)
		if m.AcceptedLoss = ""; m.Phase == store.Switched {
			m.Phase, m.Settings.Auto = store.Ready, false // if set since the request, it would switch again at once
		} else {
			m.Phase = store.Switched
		}
	}); err != nil {
		return err
	}
	d.log.Info("the sides were switched", "tenant", d.TenantName, "pause", time.Since(began).String())
	d.Hook.Reach(StepCommitted)
	last := d.syncer
	last.Stop()
	d.syncer, c.reverse = c.reverse, nil
	d.syncer.StartAfter(last)
	d.AwaitGateways(ctx, version)
	return d.reloadAfterCommit(ctx)
}

// prepareSwitch returns why the sides cannot be switched now, or nil.
func (d *driver) prepareSwitch(ctx context.Context, c *preparedSwitch, progress store.Progress) (refusal error) {
	if progress.Problem != "" {
		return errors.New(progress.Problem)
	}
	if refusal = CheckCrossTag(ctx, d.Store.Reader, d.Migration, d.tenant.Policy); refusal != nil {
		return refusal
	}
	if refusal = d.syncer.CheckReady(ctx, d.pauseLimit()); refusal != nil {
		return refusal
	}
	// The check may have made a new comparison, and found more keys missing from a mirror.
	if problem := d.progress(ctx, d.syncer.Status()).Problem; problem != "" {
		return errors.New(problem)
	}
	if c.fence, refusal = mover.OpenFence(ctx, d.servingClusters()); refusal != nil {
		return refusal
	}
	if refusal = c.fence.CheckDirectClients(ctx, d.Keyring.Owns); refusal != nil {
		return refusal
	}
	if leader, follower := d.Sides(); leader.Home != follower.Home {
		c.ledger, refusal = mover.OpenLedger(ctx, d.Tenant, d.cluster(leader.Home), d.cluster(follower.Home))
	}
	return refusal
}

func (d *driver) pauseLimit() time.Duration {
	return time.Duration(d.Settings.PauseLimitMS) * time.Millisecond
}

// fenceAndDrain fences the leader and completes the follower, within the pause limit. If it
// fails, resume has the syncer carry on.
func (d *driver) fenceAndDrain(ctx context.Context, c *preparedSwitch) (resume func(), refusal error) {
	ctx, cancel := context.WithTimeout(ctx, d.pauseLimit())
	defer cancel()
	resume = func() {}
	if refusal = c.fence.Raise(ctx, provision.FenceRules()); refusal == nil {
		d.Hook.Reach(StepFenced)
		if c.ledger != nil {
			refusal = c.ledger.Copy(ctx)
		}
	}
	if refusal == nil {
		resume, refusal = d.syncer.Drain(ctx)
	}
	if refusal == nil && d.tenant.Policy.NotifyKeyspaceEvents != "" {
		// Gateways hear of the commit at different times, but of this in its place among each node's events.
		refusal = d.syncer.Publish(ctx, d.Tenant.EventsChannel(), snapshot.SwitchNotice+strconv.FormatInt(d.tenant.Epoch+1, 10))
	}
	if refusal = cmp.Or(refusal, c.reverse.Err()); errors.Is(refusal, context.DeadlineExceeded) {
		refusal = fmt.Errorf("the pause limit of %s passed: %w", d.pauseLimit(), refusal)
	}
	return resume, refusal
}

// abortSwitch ends a fence with a new epoch on the old placement. The old users' blocked
// clients have to move too, so it first fences what it can.
func (d *driver) abortSwitch(ctx context.Context, fence *mover.Fence, why error) error {
	d.warn("the switch gave up")
	d.rememberLoss(why)
	raiseBestEffort(ctx, fence)
	version, err := d.commitEpoch(ctx, func(m *store.Migration) {
		m.Refusal, m.AcceptedLoss = "it gave up, and the tenant is where it was: "+storableText(why), ""
	})
	if err != nil {
		return err
	}
	d.AwaitGateways(ctx, version)
	return d.reloadAfterCommit(ctx)
}

// abortInterruptedSwitch is giveUp for a fence that an earlier attempt left. It first has the reconcilers
// apply a new version, since a stale registry shows the fence of a switch that was committed.
func (d *driver) abortInterruptedSwitch(ctx context.Context, why error) error {
	version, err := d.write(ctx, func(context.Context, store.Tx, store.Migration) error { return nil })
	if err != nil {
		return err
	}
	if err := d.awaitUsers(ctx, version); err != nil {
		return err
	}
	fence := d.openFenceBestEffort(ctx)
	defer fence.Close()
	return d.abortSwitch(ctx, fence, why)
}

// openFenceBestEffort returns a fence of those nodes that answer. The caller must Close it.
func (d *driver) openFenceBestEffort(ctx context.Context) *mover.Fence {
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	fence, _ := mover.OpenFence(ctx, d.servingClusters())
	return fence
}

// raiseBestEffort fences the nodes that answer. The reconcilers do the rest.
func raiseBestEffort(ctx context.Context, fence *mover.Fence) {
	// A tenantd that is stopping must not leave the tenant fenced.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bestEffortTimeout)
	defer cancel()
	_ = fence.Raise(ctx, provision.FenceRules())
}

// commitEpoch ends the fence with a new epoch, on the side that leads after change. It tries
// until it knows the outcome, since the tenant is not served meanwhile.
func (d *driver) commitEpoch(ctx context.Context, change func(*store.Migration)) (version int64, err error) {
	for {
		version, err = d.write(context.WithoutCancel(ctx), func(ctx context.Context, tx store.Tx, m store.Migration) error {
			if !m.Fencing {
				return nil // the last try did commit
			}
			before := m
			m.Refusal = ""
			change(&m)
			if err := tx.CommitEpoch(ctx, m); err != nil || before.Request != "" || m.Refusal != "" {
				return err
			}
			return auditAuto(ctx, tx, before, m, "switch")
		})
		if err == nil || errors.Is(err, store.ErrLeaseLost) || !sleep(ctx, commitRetryDelay) {
			return version, err
		}
	}
}

// reloadAfterCommit is load after a commit, without which the driver would take the wrong side
// for the leader.
func (d *driver) reloadAfterCommit(ctx context.Context) error {
	for {
		if err := d.load(ctx); err == nil || errors.Is(err, store.ErrLeaseLost) || !sleep(ctx, commitRetryDelay) {
			return err
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
