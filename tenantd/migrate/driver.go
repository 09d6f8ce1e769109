package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/store"
)

// errEnded ends an attempt at a migration that has been cancelled or decommissioned.
var errEnded = errors.New("the migration has ended")

// errNewDatabase ends an attempt whose mover does not copy all that the tenant now has.
var errNewDatabase = errors.New("the tenant has begun to use another database")

// waitError ends an attempt that cannot go on yet. Unlike other errors it is not logged, and the next change
// of the registry retries it at once.
type waitError string

func (w waitError) Error() string { return string(w) }

// startupWaitError is a waitError that is normal for a new migration. It is reported as the migration's
// problem only once the migration is older than startupGrace.
type startupWaitError string

func (p startupWaitError) Error() string { return string(p) }
func (p startupWaitError) Unwrap() error { return waitError(p) }

const startupGrace = 10 * time.Second

// errQueued is never reported as a problem, since most of the migrations of a large rebalancing must queue.
const errQueued = waitError("other migrations are scanning first")

const errPaused = waitError("it is paused, since it waited for longer than idle_limit_seconds, and the other side is falling behind; " +
	"a switch, a rollback or a change of its settings scans both sides again")

// driver runs one migration for one term of its lease. Only the goroutine of run uses it.
type driver struct {
	// These are fixed.
	Config
	lease store.MoverLease
	// scanSlots is a semaphore of size maxConcurrentScans, shared by this tenantd's drivers.
	scanSlots chan struct{}
	log       *slog.Logger

	// state is the migration as load last read it.
	state
	// syncer is that of the present attempt. A switch replaces it with one for the opposite direction.
	syncer *mover.Syncer
	// unusedMoverTag is the tag of a mover user that has written nothing yet, or "".
	unusedMoverTag string
	// problem is why the last attempt ended.
	problem error
	// lastMissedWrite is when a gateway last reported a write that did not reach a mirrored follower.
	lastMissedWrite time.Time
	// seenLoss is a loss of keys that a syncer has noticed, until checkSides has recorded it.
	seenLoss *loss.Error
	// resumed is true if the pending request ended a pause. It then waits for the scan, and is not refused.
	resumed bool
}

// warn logs a setback without its cause. The cause may name one of the tenant's keys, so it is stored only in
// the registry.
func (d *driver) warn(setback string) {
	d.log.Warn(setback+"; `leasehold migrations show` says why", "tenant", d.TenantName)
}

// run makes attempts until the migration has been cleaned up, or the lease is lost.
func (d *driver) run(ctx context.Context) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 50*time.Millisecond, 2*time.Second
	for {
		changed, began := d.Store.Changed(), time.Now()
		err := d.attempt(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) {
			return
		}
		if errors.Is(err, errEnded) {
			continue // The next attempt cleans up.
		}
		_, waiting := errors.AsType[waitError](err)
		if !waiting {
			d.resumed = false
			if d.problem == nil || d.problem.Error() != err.Error() {
				d.warn("the migration will start again")
			}
		}
		if !waiting || errors.Is(err, errPaused) {
			changed = nil // Otherwise each write to the registry would cost a visit to the nodes.
		}
		d.problem = err
		d.reportProblem(ctx, err)
		if time.Since(began) > retry.MaxInterval {
			retry.Reset()
		}
		select {
		case <-changed:
		case <-time.After(retry.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}

// attempt deals with what an earlier attempt left, and then syncs the sides until something fails. It returns
// nil only once a migration that has ended is cleaned up.
func (d *driver) attempt(ctx context.Context) error {
	if err := d.load(ctx); err != nil {
		return err
	}
	if d.stale != nil {
		return waitError(d.stale.Error())
	}
	cause := cmp.Or(d.problem, errors.New("another tenantd has taken over the migration"))
	if d.Progress.InSync {
		d.reportProblem(ctx, cause)
	}
	if d.Fencing {
		if err := d.abortInterruptedSwitch(ctx, cause); err != nil {
			return err
		}
	} else if err := d.handleRequestBeforeScan(ctx, cause); err != nil {
		return err
	}
	if d.Phase.Ended() {
		return d.cleanUp(ctx)
	}
	if err := d.checkCanSync(ctx); err != nil {
		return err
	}
	return d.syncSides(ctx)
}

// checkCanSync returns why a syncer may not start now, or nil.
func (d *driver) checkCanSync(ctx context.Context) error {
	if !d.tenant.Provisioned() {
		if err := d.examine(ctx, d.askNodes(ctx)).outage(); err != nil {
			return err
		}
		return startupWaitError("the new databases are not ready yet")
	}
	if err := d.pauseIfOverdue(ctx); err != nil {
		return err
	}
	if err := d.checkSides(ctx, d.askNodes(ctx)); err != nil {
		return err
	}
	if d.Paused {
		return errPaused
	}
	return d.checkSize(ctx)
}

// syncSides starts a syncer and supervises it. It returns why that ended.
func (d *driver) syncSides(ctx context.Context) error {
	select {
	case d.scanSlots <- struct{}{}:
	default:
		return errQueued
	}
	releaseScanSlot := sync.OnceFunc(func() { <-d.scanSlots })
	defer releaseScanSlot()

	if err := d.ensureUnusedMoverUser(ctx); err != nil {
		return err
	}
	m, err := mover.Open(ctx, d.clusters, d.Source.Partitions, d.Target.Partitions)
	if err != nil {
		return err
	}
	defer m.Close()
	leader, follower := d.Sides()
	direction := mover.Direction{Leader: leader.Partitions, Follower: follower.Partitions, Mirrored: d.Strategy == api.StrategyTTL}
	d.syncer, err = m.Subscribe(ctx, direction, d.limits())
	if errors.Is(err, mover.ErrNoNotifications) {
		return startupWaitError(err.Error()) // Package provision is about to turn them on.
	}
	if err != nil {
		return err
	}
	defer func() {
		d.syncer.Stop()
		d.rememberLoss(d.syncer.Err())
	}()
	// A node may have restarted between checkCanSync and the mover's connection to it.
	if err := d.checkSides(ctx, lastReadings(m)); err != nil {
		return err
	}
	d.unusedMoverTag, d.problem = "", nil
	d.syncer.Start()
	d.Hook.Reach(StepCopying)
	return d.supervise(ctx, m, releaseScanSlot)
}

// handleRequestBeforeScan deals with a request for a switch or a rollback while no syncer is running, so that
// the sides are not known to be equal. A request that accepts a loss goes ahead. One that ends a pause waits
// for the scan. Any other is refused, with cause as the reason.
func (d *driver) handleRequestBeforeScan(ctx context.Context, cause error) error {
	switch {
	case d.Request == "":
		d.resumed = false
		return nil
	case d.AcceptedLoss != "":
		return cmp.Or(d.takeOver(ctx), d.load(ctx))
	case d.Paused:
		d.resumed = true
		return d.setPaused(ctx, false)
	case d.resumed:
		return nil
	}
	return cmp.Or(d.refuseRequest(ctx, fmt.Errorf("both sides have to be scanned again, because %w", cause)), d.load(ctx))
}

// pauseIfOverdue pauses a migration that has waited past its idle limit, because its keyspace notifications
// and comparisons slow the nodes' other tenants. The strategy ttl uses no notifications, and is never paused.
func (d *driver) pauseIfOverdue(ctx context.Context) error {
	if !d.dueToPause() {
		return nil
	}
	d.warn("the migration has waited past its idle limit, and is paused")
	return d.setPaused(ctx, true)
}

func (s state) dueToPause() bool { return s.Overdue() && !s.Paused && s.Strategy == api.StrategyCopy }

func (d *driver) setPaused(ctx context.Context, paused bool) error {
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		m.Paused = paused && m.Overdue()
		return tx.UpdateMigration(ctx, m)
	})
	return cmp.Or(err, d.load(ctx))
}

// reportProblem records that the sides are not in sync, and why.
func (d *driver) reportProblem(ctx context.Context, problem error) {
	progress := d.Progress
	progress.InSync, progress.Problem, progress.SecondsLeft = false, storableText(problem), nil
	if errors.Is(problem, errQueued) || errors.As(problem, new(startupWaitError)) && time.Since(d.CreatedAt) < startupGrace {
		progress.Problem = ""
	}
	d.report(ctx, progress)
}

// ensureUnusedMoverUser replaces the mover user, unless it has written nothing yet. It then waits until the
// nodes have dropped the previous user, so that none of its writes can land later, and until gateways know of
// the follower.
func (d *driver) ensureUnusedMoverUser(ctx context.Context) error {
	if d.unusedMoverTag == "" || d.unusedMoverTag != d.MoverTag {
		if _, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
			return tx.ReplaceMover(ctx, m.ID)
		}); err != nil {
			return err
		}
		d.Hook.Reach(StepEnlisted)
		ended := d.Phase.Ended()
		if err := d.load(ctx); err != nil {
			return err
		}
		if d.Phase.Ended() != ended {
			return errEnded
		}
		d.unusedMoverTag = d.MoverTag
	}
	if err := d.awaitUsers(ctx, d.version); err != nil {
		return err
	}
	d.AwaitGateways(ctx, d.version)
	return nil
}

// cleanUp deletes the stray keys of a migration that has ended, and then marks it inactive. Package provision
// wipes the databases on the clusters that the tenant has left.
func (d *driver) cleanUp(ctx context.Context) error {
	d.Hook.Reach(StepSweeping)
	if len(d.Strays()) > 0 {
		if err := d.ensureUnusedMoverUser(ctx); err != nil {
			return err
		}
		d.unusedMoverTag = ""
	}
	leader, _ := d.Sides()
	for _, name := range d.Strays() {
		if err := mover.Sweep(ctx, d.cluster(name), leader.Partitions, d.limits()); err != nil {
			return err
		}
	}
	d.Hook.Reach(StepSwept)
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error { return tx.DeactivateMigration(ctx, m) })
	return err
}

// refuseRequest clears the pending request, and stores the reason for the API to return.
func (d *driver) refuseRequest(ctx context.Context, why error) error {
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		m.Request, m.Refusal, m.AcceptedLoss = "", storableText(why), ""
		return tx.UpdateMigration(ctx, m)
	})
	return err
}

// storableText returns an error's text in a form that Postgres can store.
func storableText(err error) string { return store.Storable(err.Error()) }
