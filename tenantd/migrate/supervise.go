package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/store"
)

const (
	// reportInterval is the time between reports of progress.
	reportInterval = 250 * time.Millisecond
	// autoRetryDelay is the wait before an automatic switch that was refused is tried again.
	autoRetryDelay = 5 * time.Second

	// Gateways compare a sample of the tenant's reads with a mirrored follower's answers. At most one in
	// differingOneIn of those in the last readsWindow may differ. Fewer than minSampledReads prove nothing.
	differingOneIn  = 100
	readsWindow     = 5 * time.Second
	minSampledReads = 50
	// A mirrored follower may lack one key in missingOneIn, or missingAlwaysAllowed keys if that is more.
	missingOneIn         = 50
	missingAlwaysAllowed = 5
)

// supervise records the syncer's progress and takes the migration's next steps, until the attempt must end.
// It calls releaseScanSlot once the first scan is over, or is stuck.
func (d *driver) supervise(ctx context.Context, m *mover.Mover, releaseScanSlot func()) error {
	var nextAutoSwitch time.Time
	for {
		changed := d.Store.Changed()
		// Copying does not need the registry, so it goes on while Postgres is unreachable.
		loadErr := d.load(ctx)
		if errors.Is(loadErr, store.ErrLeaseLost) {
			return loadErr
		}
		if err := d.checkAttempt(m); err != nil {
			return err
		}
		d.syncer.SetLimits(d.limits())
		status := d.syncer.Status()
		if status.Compared || status.Problem != nil {
			releaseScanSlot()
		}
		if loadErr == nil {
			if err := cmp.Or(d.checkSize(ctx), d.checkSides(ctx, lastReadings(m))); err != nil && !store.Unreachable(err) {
				return err
			}
			progress := d.progress(ctx, status)
			d.report(ctx, progress)
			autoSwitch := d.Settings.Auto && progress.InSync && time.Now().After(nextAutoSwitch) && d.Phase != api.PhaseSwitched
			switch {
			case d.Request != "" && d.resumed && !progress.InSync && progress.Problem == "":
				// The request ended a pause, and waits for the scan.
			case d.dueToPause():
				return errPaused
			case d.Request != "" || autoSwitch:
				err := d.switchSides(ctx, progress)
				d.resumed = false
				if err != nil {
					return err
				}
				nextAutoSwitch = time.Time{}
				if d.Refusal != "" {
					nextAutoSwitch = time.Now().Add(autoRetryDelay)
				}
				continue
			case d.SoakEnd() != nil && time.Now().After(*d.SoakEnd()):
				d.decommission(ctx)
			}
		}
		select {
		case <-changed:
		case <-time.After(reportInterval):
		case <-d.syncer.Failed():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// checkAttempt returns why the present attempt must end, or nil.
func (d *driver) checkAttempt(m *mover.Mover) error {
	switch {
	case d.stale != nil:
		return d.stale
	case d.Fencing:
		// switchSides never returns nil in the middle of a fence, so the registry has lost its commit.
		return errors.New("the registry has lost the end of a switch")
	case d.Phase.Ended():
		return errEnded
	case !m.SamePrimaries(d.clusters):
		return errors.New("a standalone cluster has failed over")
	case !slices.Equal(m.Indexes(), d.tenant.Indexes()):
		return errNewDatabase
	case d.syncer.Err() != nil:
		return d.syncer.Err()
	case d.seenLoss != nil:
		return d.seenLoss
	case d.Request != "" && d.AcceptedLoss != "":
		return errors.New("an admin has asked for the other side to take over")
	}
	return nil
}

// decommission ends an automatic migration whose soak is over. If that fails, supervise calls it again.
func (d *driver) decommission(ctx context.Context) {
	if d.examine(ctx, d.askNodes(ctx)).WipeLoss() != "" {
		return // The follower may be the only good copy. The syncer is about to notice that too.
	}
	if _, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase != api.PhaseSwitched || m.Request != "" || !m.Settings.Auto {
			return nil
		}
		before := m
		m.Phase, m.AcceptedLoss = api.PhaseDone, ""
		return cmp.Or(tx.EndMigration(ctx, m), auditAuto(ctx, tx, before, m, "decommission"))
	}); err != nil && ctx.Err() == nil {
		d.log.Warn("cannot decommission", "error", err)
	}
}

// auditAuto adds a step that an automatic migration has taken by itself to the audit log.
func auditAuto(ctx context.Context, tx store.Tx, before, after store.Migration, action string) error {
	type state struct {
		Tenant  string          `json:"tenant"`
		Phase   api.Phase       `json:"phase"`
		Request api.PendingStep `json:"request,omitempty"`
	}
	change := after.Change("migration." + action)
	change.Actor, change.Person = store.AutoActor, after.AutomatedBy
	change.Before, change.After = state{before.TenantName, before.Phase, before.Request}, state{after.TenantName, after.Phase, after.Request}
	_, err := tx.Audit(ctx, change)
	return err
}

// report stores progress if it has changed. A failure is ignored, since the next report replaces this one.
func (d *driver) report(ctx context.Context, progress store.Progress) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if !reflect.DeepEqual(progress, d.Progress) && d.Store.ReportProgress(ctx, d.lease, progress) == nil {
		d.Progress = progress
		if progress.InSync && d.IdleSince == nil {
			d.IdleSince = new(time.Now())
		}
	}
}

// progress converts the syncer's status to the form that the registry stores. For a mirrored follower it also
// takes the gateways' reports into account.
func (d *driver) progress(ctx context.Context, s mover.Status) store.Progress {
	p := store.Progress{
		InSync: s.InSync, Percent: math.Floor(1000*s.Done) / 10,
		Keys: s.Keys, KeysCopied: s.FirstCopies, ChangesCopied: s.LaterCopies, BytesCopied: s.Bytes,
		LagKeys: s.LagKeys, LagMS: s.Lag.Milliseconds(), RateFactor: s.RateFactor,
		PauseMS: d.Progress.PauseMS, SyncedAt: d.Progress.SyncedAt,
		Parity: store.Parity{
			Passed: s.Parity.Passed, Compared: s.Parity.Compared, Differing: s.Parity.Differing, Missing: s.Parity.Missing,
			Repaired: s.Repaired, Keys: s.RepairedKeys,
		},
	}
	if s.Compared {
		p.Parity.CheckedAt = new(s.Parity.Ended.UTC())
	}
	if s.Left >= 0 {
		p.SecondsLeft = new(int64(math.Ceil(s.Left.Seconds())))
	}
	problem := s.Problem
	if d.Strategy == api.StrategyTTL {
		var mirrorProblem error
		p.Parity.Reads, mirrorProblem = d.checkMirrorReports(ctx, s.Parity.Began)
		if s.InSync {
			problem = cmp.Or(mirrorProblem, d.checkMissingKeys(s.Parity))
			p.InSync, p.Parity.Passed = problem == nil, problem == nil
		}
	}
	if problem != nil {
		p.Problem = storableText(problem)
	}
	if p.InSync && !s.SyncedAt.IsZero() {
		p.SyncedAt = wholeSeconds(s.SyncedAt)
	}
	return p
}

// checkMissingKeys fails if a mirrored follower lacks too many keys. That does not hold up a rollback, which
// is for a tenant that is in trouble already.
func (d *driver) checkMissingKeys(parity mover.Parity) error {
	if d.Phase == api.PhaseSwitched || parity.Missing <= max(missingAlwaysAllowed, parity.Compared/missingOneIn) {
		return nil
	}
	return fmt.Errorf("the other side lacks %d of %d keys; if that lasts, they are written or kept alive in ways "+
		"that only the strategy copy can follow", parity.Missing, parity.Compared)
}

// wholeSeconds rounds a time down, so that it makes the stored progress change only once a second.
func wholeSeconds(t time.Time) *time.Time { return new(t.UTC().Truncate(time.Second)) }

// checkMirrorReports adds up what gateways have lately reported about a mirrored follower. It fails if too
// many sampled reads differed, or if a write has missed the follower since compared, the start of the last
// comparison.
func (d *driver) checkMirrorReports(ctx context.Context, compared time.Time) (sum usage.Mirror, err error) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	reports, err := d.Store.RecentReports(ctx, d.Tenant, time.Minute)
	for _, r := range reports {
		m := r.Report.Mirror
		if m.Failed > 0 && r.Age < time.Since(d.lastMissedWrite) {
			d.lastMissedWrite = time.Now().Add(-r.Age)
		}
		if r.Age <= readsWindow {
			sum.Reads, sum.Differing, sum.Failed = sum.Reads+m.Reads, sum.Differing+m.Differing, sum.Failed+m.Failed
		}
	}
	switch {
	case err != nil:
	case d.lastMissedWrite.After(compared):
		d.syncer.RequestComparison()
		err = errors.New("some writes did not reach the other side, so both are being compared again")
	case sum.Reads >= minSampledReads && sum.Differing > max(1, sum.Reads/differingOneIn):
		err = fmt.Errorf("parity failed: the other side would have missed %d of %d sampled reads; "+
			"if that lasts, the keys are written in ways that only the strategy copy can follow", sum.Differing, sum.Reads)
	}
	return sum, err
}
