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

	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/store"
)

// errEnded ends an attempt at a migration that has been cancelled or decommissioned.
var errEnded = errors.New("the migration has ended")

// errNewDatabase ends an attempt whose mover does not copy all that the tenant now has.
var errNewDatabase = errors.New("the tenant has begun to use another database")

// waitError ends an attempt that is too early.
type waitError string

func (w waitError) Error() string { return string(w) }

// startupWaitError is a wait with which many migrations begin. It is a problem only after preparationTime.
type startupWaitError string

func (p startupWaitError) Error() string { return string(p) }
func (p startupWaitError) Unwrap() error { return waitError(p) }

const startupGrace = 10 * time.Second

// errQueued is never a problem, since most of a large plan's migrations wait for their turn.
const errQueued = waitError("other migrations are scanning first")

const errPaused = waitError("it is paused, since it waited for longer than idle_limit_seconds, and the other side is falling behind; " +
	"a switch, a rollback or a change of its settings scans both sides again")

// driver runs one migration for one term of its lease.
type driver struct {
	// Fixed.
	Config
	lease     store.MoverLease
	scanSlots chan struct{}
	log       *slog.Logger

	state
	// unusedMoverTag is the mover's tag while nothing has been written under it, or "".
	unusedMoverTag string
	// problem is why the last attempt ended.
	problem error
	syncer  *mover.Syncer
	// lastMissedWrite is when a gateway last reported a write that did not reach a mirror.
	lastMissedWrite time.Time
	// seenLoss is what ended the last syncer, until review has recorded it.
	seenLoss *loss.Error
	// resumed says that the present request found the migration paused, and so waits for a scan.
	resumed bool
}

// warn logs a setback without its cause, which may name a tenant's key and so is kept in the registry.
func (d *driver) warn(setback string) {
	d.log.Warn(setback+"; `leasehold migrations show` says why", "tenant", d.TenantName)
}

// run makes attempts until the migration needs no more.
func (d *driver) run(ctx context.Context) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 50*time.Millisecond, 2*time.Second
	for {
		changed, began := d.Store.Changed(), time.Now()
		err := d.attempt(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) {
			return
		} else if errors.Is(err, errEnded) {
			continue
		}
		if _, early := errors.AsType[waitError](err); !early {
			d.resumed = false
			if changed = nil; d.problem == nil || d.problem.Error() != err.Error() {
				d.warn("the migration will start again")
			}
		}
		if errors.Is(err, errPaused) {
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
	if err := d.checkSize(ctx); err != nil {
		return err
	}
	select {
	case d.scanSlots <- struct{}{}:
	default:
		return errQueued
	}
	endTurn := sync.OnceFunc(func() { <-d.scanSlots })
	defer endTurn()

	if err := d.ensureUnusedMoverUser(ctx); err != nil {
		return err
	}
	m, err := mover.Open(ctx, d.clusters, d.Source.Partitions, d.Target.Partitions)
	if err != nil {
		return err
	}
	defer m.Close()
	leader, follower := d.Sides()
	d.syncer, err = m.Subscribe(ctx, mover.Direction{Leader: leader.Partitions, Follower: follower.Partitions, Mirrored: d.Strategy == store.StrategyTTL}, d.limits())
	if errors.Is(err, mover.ErrNoNotifications) {
		return startupWaitError(err.Error()) // the reconcilers are about to turn them on
	} else if err != nil {
		return err
	}
	defer func() {
		d.syncer.Stop()
		d.rememberLoss(d.syncer.Err())
	}()
	// A node may have restarted between the last review and the mover's connection to it.
	if err := d.checkSides(ctx, lastReadings(m)); err != nil {
		return err
	}
	d.unusedMoverTag, d.problem = "", nil
	d.syncer.Start()
	d.Hook.Reach(StepCopying)
	return d.supervise(ctx, m, endTurn)
}

// handleRequestBeforeScan deals with a request that finds no syncer running, because of cause.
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

// pauseIfOverdue ends the keyspace notifications and the comparisons of a migration that
// nobody attends to, since they slow the nodes' other tenants. A mirror has no notifications.
func (d *driver) pauseIfOverdue(ctx context.Context) error {
	if !d.dueToPause() {
		return nil
	}
	d.warn("the migration has waited past its idle limit, and is paused")
	return d.setPaused(ctx, true)
}

func (s state) dueToPause() bool { return s.Overdue() && !s.Paused && s.Strategy == store.StrategyCopy }

func (d *driver) setPaused(ctx context.Context, paused bool) error {
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		m.Paused = paused && m.Overdue()
		return tx.UpdateMigration(ctx, m)
	})
	return cmp.Or(err, d.load(ctx))
}

// reportProblem records that no syncer is running.
func (d *driver) reportProblem(ctx context.Context, problem error) {
	progress := d.Progress
	progress.InSync, progress.Problem, progress.SecondsLeft = false, storableText(problem), nil
	if errors.Is(problem, errQueued) || errors.As(problem, new(startupWaitError)) && time.Since(d.CreatedAt) < startupGrace {
		progress.Problem = ""
	}
	d.report(ctx, progress)
}

// ensureUnusedMoverUser provides a user under which nothing can be on its way to a node. By then
// gateways know of the follower too.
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
		} else if d.Phase.Ended() != ended {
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

// cleanUp deletes the copies that are left on the clusters that the tenant keeps. The
// reconcilers wipe the databases that it has left.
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
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error { return tx.RetireMigration(ctx, m) })
	return err
}

// refuseRequest answers the request that is waiting.
func (d *driver) refuseRequest(ctx context.Context, why error) error {
	_, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		m.Request, m.Refusal, m.AcceptedLoss = "", storableText(why), ""
		return tx.UpdateMigration(ctx, m)
	})
	return err
}

// storableText returns an error's text in a form that Postgres can store.
func storableText(err error) string { return store.Storable(err.Error()) }
