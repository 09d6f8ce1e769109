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
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	// commitRest separates attempts at a commit while Postgres is away.
	commitRest = 50 * time.Millisecond
	// mendFor is how long a switch that has given up spends on the rest of its fence.
	mendFor = 500 * time.Millisecond
)

// crossing is what a switch has ready before it fences anything.
type crossing struct {
	fence *mover.Fence
	// ledger is nil where the home stays.
	ledger *mover.Ledger
	// reverse is nil again once it has started.
	reverse *mover.Leg
}

func (c *crossing) close() {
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

// changeSides makes the follower the leader, or records why not. An error means that
// the attempt must end.
func (d *driver) changeSides(ctx context.Context, progress store.Progress) error {
	var c crossing
	defer c.close()
	refusal := d.prepare(ctx, &c, progress)
	if refusal != nil {
		d.report(ctx, d.progress(ctx, d.leg.Status()))
		d.warn("the switch was refused")
		return cmp.Or(ctx.Err(), d.refuse(ctx, refusal), d.load(ctx))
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
	// The keepers now leave the users alone. The next epoch's have been there all along.
	if refusal = d.awaitUsers(ctx, version); refusal == nil {
		c.reverse, refusal = d.leg.Reverse(ctx, d.limits())
	}
	if _, stale := errors.AsType[staleError](refusal); stale {
		return refusal // the next epoch's users may be serving elsewhere
	} else if refusal != nil {
		return d.giveUp(ctx, c.fence, refusal)
	}
	if d.Strategy == api.StrategyTTL {
		d.AwaitGateways(ctx, version) // they then hold writes back by themselves
	}

	began := time.Now()
	resume, refusal := d.cross(ctx, &c)
	if refusal != nil {
		resume()
		return d.giveUp(ctx, c.fence, refusal)
	}
	d.Hook.Reach(StepDrained)
	if version, err = d.commit(ctx, func(m *store.Migration) {
		m.Progress.PauseMS, m.Progress.SyncedAt = float64(time.Since(began).Microseconds())/1000, wholeSeconds(began)
		if m.AcceptedLoss = ""; m.Phase == api.PhaseSwitched {
			m.Phase, m.Settings.Auto = api.PhaseReady, false // if set since the request, it would switch again at once
		} else {
			m.Phase = api.PhaseSwitched
		}
	}); err != nil {
		return err
	}
	d.log.Info("the sides were switched", "tenant", d.TenantName, "pause", time.Since(began).String())
	d.Hook.Reach(StepCommitted)
	last := d.leg
	last.Stop()
	d.leg, c.reverse = c.reverse, nil
	d.leg.Succeed(last)
	d.AwaitGateways(ctx, version)
	return d.reload(ctx)
}

// prepare returns why the sides cannot be switched now, or nil.
func (d *driver) prepare(ctx context.Context, c *crossing, progress store.Progress) (refusal error) {
	if progress.Problem != "" {
		return errors.New(progress.Problem)
	}
	if refusal = CheckCrossTag(ctx, d.Store.Reader, d.Migration, d.tenant.Policy); refusal != nil {
		return refusal
	}
	if refusal = d.leg.Check(ctx, d.pauseLimit()); refusal != nil {
		return refusal
	}
	// The check may have made a new comparison, and found more keys missing from a mirror.
	if problem := d.progress(ctx, d.leg.Status()).Problem; problem != "" {
		return errors.New(problem)
	}
	if c.fence, refusal = mover.OpenFence(ctx, d.served()); refusal != nil {
		return refusal
	}
	if refusal = c.fence.CheckOutsiders(ctx, d.Keyring.Owns); refusal != nil {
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

// cross fences the leader and completes the follower, within the pause limit. If it
// fails, resume has the leg carry on.
func (d *driver) cross(ctx context.Context, c *crossing) (resume func(), refusal error) {
	ctx, cancel := context.WithTimeout(ctx, d.pauseLimit())
	defer cancel()
	resume = func() {}
	if refusal = c.fence.Raise(ctx, provision.Fence()); refusal == nil {
		d.Hook.Reach(StepFenced)
		if c.ledger != nil {
			refusal = c.ledger.Carry(ctx)
		}
	}
	if refusal == nil {
		resume, refusal = d.leg.Drain(ctx)
	}
	if refusal == nil && d.tenant.Policy.NotifyKeyspaceEvents != "" {
		// Gateways hear of the commit at different times, but of this in its place among each node's events.
		refusal = d.leg.Announce(ctx, d.Tenant.EventsChannel(), snapshot.SwitchNotice+strconv.FormatInt(d.tenant.Epoch+1, 10))
	}
	if refusal = cmp.Or(refusal, c.reverse.Err()); errors.Is(refusal, context.DeadlineExceeded) {
		refusal = fmt.Errorf("the pause limit of %s passed: %w", d.pauseLimit(), refusal)
	}
	return resume, refusal
}

// giveUp ends a fence with a new epoch on the old placement. The old users' blocked
// clients have to move too, so it first fences what it can.
func (d *driver) giveUp(ctx context.Context, fence *mover.Fence, why error) error {
	d.warn("the switch gave up")
	d.noteLoss(why)
	raiseWhereItCan(ctx, fence)
	version, err := d.commit(ctx, func(m *store.Migration) {
		m.Refusal, m.AcceptedLoss = "it gave up, and the tenant is where it was: "+describe(why), ""
	})
	if err != nil {
		return err
	}
	d.AwaitGateways(ctx, version)
	return d.reload(ctx)
}

// fallBack is giveUp for a fence that an earlier attempt left. It first has the keepers
// apply a new version, since a stale registry shows the fence of a switch that was committed.
func (d *driver) fallBack(ctx context.Context, why error) error {
	version, err := d.write(ctx, func(context.Context, store.Tx, store.Migration) error { return nil })
	if err != nil {
		return err
	}
	if err := d.awaitUsers(ctx, version); err != nil {
		return err
	}
	fence := d.fenceOfAnswering(ctx)
	defer fence.Close()
	return d.giveUp(ctx, fence, why)
}

// fenceOfAnswering returns a fence of those nodes that answer. The caller must Close it.
func (d *driver) fenceOfAnswering(ctx context.Context) *mover.Fence {
	ctx, cancel := context.WithTimeout(ctx, mendFor)
	defer cancel()
	fence, _ := mover.OpenFence(ctx, d.served())
	return fence
}

// raiseWhereItCan fences the nodes that answer. The keepers do the rest.
func raiseWhereItCan(ctx context.Context, fence *mover.Fence) {
	// A tenantd that is stopping must not leave the tenant fenced.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), mendFor)
	defer cancel()
	_ = fence.Raise(ctx, provision.Fence())
}

// commit ends the fence with a new epoch, on the side that leads after change. It tries
// until it knows the outcome, since the tenant is not served meanwhile.
func (d *driver) commit(ctx context.Context, change func(*store.Migration)) (version int64, err error) {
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
		if err == nil || errors.Is(err, store.ErrLeaseLost) || !pause(ctx, commitRest) {
			return version, err
		}
	}
}

// reload is load after a commit, without which the driver would take the wrong side
// for the leader.
func (d *driver) reload(ctx context.Context) error {
	for {
		if err := d.load(ctx); err == nil || errors.Is(err, store.ErrLeaseLost) || !pause(ctx, commitRest) {
			return err
		}
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
