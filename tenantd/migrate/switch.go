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
	// commitRetryDelay is the wait between attempts at a commit while Postgres is unreachable.
	commitRetryDelay = 50 * time.Millisecond
	// bestEffortTimeout bounds connecting to the nodes, and fencing them, where a failure is tolerated.
	bestEffortTimeout = 500 * time.Millisecond
)

// preparedSwitch holds the connections that a switch opens before the fence, to keep the tenant's pause
// short.
type preparedSwitch struct {
	fence *mover.Fence
	// ledger is nil if the tenant's home cluster does not change.
	ledger *mover.LedgerCopier
	// reverse is the syncer for the opposite direction. It is nil again once the driver has taken it over.
	reverse *mover.Syncer
}

func (p *preparedSwitch) close() {
	if p.fence != nil {
		p.fence.Close()
	}
	if p.ledger != nil {
		p.ledger.Close()
	}
	if p.reverse != nil {
		p.reverse.Stop()
	}
}

// switchSides makes the follower the leader. The numbered steps are those of the package comment.
//
// It also returns nil if the switch was refused or aborted, which it records as the migration's Refusal. An
// error means that the attempt must end. If the registry then shows a fence, the next attempt aborts it.
func (d *driver) switchSides(ctx context.Context, progress store.Progress) error {
	// Step 1: prepare.
	var prepared preparedSwitch
	defer prepared.close()
	if refusal := d.prepareSwitch(ctx, &prepared, progress); refusal != nil {
		d.report(ctx, d.progress(ctx, d.syncer.Status()))
		d.warn("the switch was refused")
		return cmp.Or(ctx.Err(), d.refuseRequest(ctx, refusal), d.load(ctx))
	}
	d.Hook.Reach(StepChecked)

	// Step 2: record the fence, and wait until package provision leaves the epoch's users alone.
	version, err := d.recordFencing(ctx)
	if err != nil {
		return err
	}
	d.Hook.Reach(StepFencing)
	err = d.awaitUsers(ctx, version)
	if _, stale := errors.AsType[staleError](err); stale {
		// An abort would hand out the next epoch's users, which a later registry may have serving elsewhere.
		return err
	}
	if err != nil {
		return d.abortSwitch(ctx, prepared.fence, err)
	}

	// Step 3: subscribe to the follower's changes.
	prepared.reverse, err = d.syncer.SubscribeReverse(ctx, d.limits())
	if err != nil {
		return d.abortSwitch(ctx, prepared.fence, err)
	}
	if d.Strategy == api.StrategyTTL {
		// Gateways that know of the fence hold writes themselves, so that none reaches only one side.
		d.AwaitGateways(ctx, version)
	}

	// Steps 4 and 5: fence and drain. The tenant's pause begins.
	pausedAt := time.Now()
	resumeSyncer, err := d.fenceAndDrain(ctx, &prepared)
	if err != nil {
		resumeSyncer()
		return d.abortSwitch(ctx, prepared.fence, err)
	}
	d.Hook.Reach(StepDrained)

	// Step 6: commit. The phase decides which side leads.
	version, err = d.commitEpoch(ctx, func(m *store.Migration) {
		m.Progress.PauseMS = float64(time.Since(pausedAt).Microseconds()) / 1000
		m.Progress.SyncedAt, m.AcceptedLoss = wholeSeconds(pausedAt), ""
		if m.Phase == api.PhaseSwitched {
			// This is a rollback. With Auto set, the migration would switch again at once.
			m.Phase, m.Settings.Auto = api.PhaseReady, false
		} else {
			m.Phase = api.PhaseSwitched
		}
	})
	if err != nil {
		return err
	}
	d.log.Info("the sides were switched", "tenant", d.TenantName, "pause", time.Since(pausedAt).String())
	d.Hook.Reach(StepCommitted)

	// Step 7: sync in the opposite direction.
	drained := d.syncer
	drained.Stop()
	d.syncer, prepared.reverse = prepared.reverse, nil
	d.syncer.StartAfter(drained)
	d.AwaitGateways(ctx, version)
	return d.reloadAfterCommit(ctx)
}

// recordFencing sets the migration's Fencing flag, and returns the registry's new version. It fails if the
// migration has ended, or if the tenant has begun to use a database that the syncer does not copy.
func (d *driver) recordFencing(ctx context.Context) (version int64, err error) {
	return d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase.Ended() {
			return errEnded
		}
		tenant, err := tx.TenantByID(ctx, m.Tenant)
		if err != nil {
			return err
		}
		if !slices.Equal(tenant.Indexes(), d.tenant.Indexes()) {
			return errNewDatabase
		}
		return tx.BeginFence(ctx, m.ID)
	})
}

// prepareSwitch opens the connections that a switch needs. It returns why the switch must be refused, or nil.
func (d *driver) prepareSwitch(ctx context.Context, prepared *preparedSwitch, progress store.Progress) (err error) {
	if progress.Problem != "" {
		return errors.New(progress.Problem)
	}
	if err := CheckCrossTag(ctx, d.Store.Reader, d.Migration, d.tenant.Policy); err != nil {
		return err
	}
	if err := d.syncer.CheckReady(ctx, d.pauseLimit()); err != nil {
		return err
	}
	// CheckReady may have made a new comparison, which may have found more keys missing from a mirrored follower.
	if problem := d.progress(ctx, d.syncer.Status()).Problem; problem != "" {
		return errors.New(problem)
	}
	prepared.fence, err = mover.OpenFence(ctx, d.servingClusters())
	if err != nil {
		return err
	}
	if err := prepared.fence.CheckDirectClients(ctx, d.Keyring.Owns); err != nil {
		return err
	}
	if leader, follower := d.Sides(); leader.Home != follower.Home {
		prepared.ledger, err = mover.OpenLedger(ctx, d.Tenant, d.cluster(leader.Home), d.cluster(follower.Home))
	}
	return err
}

func (d *driver) pauseLimit() time.Duration {
	return time.Duration(d.Settings.PauseLimitMS) * time.Millisecond
}

// fenceAndDrain stops the tenant's commands and makes the follower equal to the leader, within the pause
// limit. If it fails, the caller must call resumeSyncer.
func (d *driver) fenceAndDrain(ctx context.Context, prepared *preparedSwitch) (resumeSyncer func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, d.pauseLimit())
	defer cancel()
	resumeSyncer = func() {}
	err = prepared.fence.Raise(ctx, provision.FenceRules())
	if err == nil {
		d.Hook.Reach(StepFenced)
	}
	if err == nil && prepared.ledger != nil {
		err = prepared.ledger.Copy(ctx)
	}
	if err == nil {
		resumeSyncer, err = d.syncer.Drain(ctx)
	}
	if err == nil && d.tenant.Policy.NotifyKeyspaceEvents != "" {
		// Gateways pass the tenant only the leader's keyspace events, and hear of the commit at different times.
		// This notice marks, among each node's events, the exact point at which the leader changes.
		err = d.syncer.Publish(ctx, d.Tenant.EventsChannel(), snapshot.SwitchNotice+strconv.FormatInt(d.tenant.Epoch+1, 10))
	}
	// A reverse syncer that has failed would miss the first writes on the new side.
	err = cmp.Or(err, prepared.reverse.Err())
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the pause limit of %s passed: %w", d.pauseLimit(), err)
	}
	return resumeSyncer, err
}

// abortSwitch ends a switch that has been recorded as fencing, by committing the next epoch with the leader
// unchanged. It first fences the nodes that it can, so that the old users' blocked commands move to the new
// epoch too.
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

// abortInterruptedSwitch aborts a switch that an earlier attempt left unfinished. It first writes a new
// version and waits until the nodes have it, which never happens if the registry is stale. A stale registry
// can show the fence of a switch that was in fact committed.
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

// openFenceBestEffort returns a fence that covers the nodes that answer. The caller must Close it.
func (d *driver) openFenceBestEffort(ctx context.Context) *mover.Fence {
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	fence, _ := mover.OpenFence(ctx, d.servingClusters())
	return fence
}

// raiseBestEffort fences the nodes that answer. Package provision fences the others after the commit.
func raiseBestEffort(ctx context.Context, fence *mover.Fence) {
	// This goes on even if tenantd is stopping, as the commit that follows does.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bestEffortTimeout)
	defer cancel()
	_ = fence.Raise(ctx, provision.FenceRules())
}

// commitEpoch applies change to the migration, and commits the next epoch on the side that then leads. It
// retries until it knows the outcome, because the tenant is not served meanwhile. Its first try goes ahead
// even if ctx has ended, so that a tenantd that is stopping does not leave the tenant fenced.
func (d *driver) commitEpoch(ctx context.Context, change func(*store.Migration)) (version int64, err error) {
	for {
		version, err = d.write(context.WithoutCancel(ctx), func(ctx context.Context, tx store.Tx, m store.Migration) error {
			if !m.Fencing {
				return nil // An earlier try committed, although it reported an error.
			}
			before := m
			m.Refusal = ""
			change(&m)
			if err := tx.CommitEpoch(ctx, m); err != nil {
				return err
			}
			if before.Request != "" || m.Refusal != "" {
				return nil // The API has audited a request, and an abort is not audited.
			}
			return auditAuto(ctx, tx, before, m, "switch")
		})
		if err == nil || errors.Is(err, store.ErrLeaseLost) || !sleep(ctx, commitRetryDelay) {
			return version, err
		}
	}
}

// reloadAfterCommit retries load until it succeeds. With its old state, the driver would take the wrong side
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
