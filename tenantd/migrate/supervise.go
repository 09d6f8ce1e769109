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
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/store"
)

const (
	// reportInterval is the time between reports of progress.
	reportInterval = 250 * time.Millisecond
	// autoRetryDelay follows an automatic switch that was refused.
	autoRetryDelay = 5 * time.Second

	// A mirrored follower must answer all but one in differingOneIn of the reads that
	// gateways sampled in the last readsWindow, if those are at least leastReads.
	differingOneIn  = 100
	readsWindow     = 5 * time.Second
	minSampledReads = 50
	// It may lack one in missingOneIn of the keys, or leastMissing.
	missingOneIn         = 50
	missingAlwaysAllowed = 5
)

// supervise reports on the syncer and acts on requests, until either fails. It calls
// scanned once the first scan is over, or stuck.
func (d *driver) supervise(ctx context.Context, m *mover.Mover, scanned func()) error {
	var notBefore time.Time
	for {
		changed := d.Store.Changed()
		// Copying needs no registry, so it goes on while that is away.
		err := d.load(ctx)
		switch {
		case errors.Is(err, store.ErrLeaseLost):
			return err
		case d.stale != nil:
			return d.stale
		case d.Fencing:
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
		d.syncer.SetLimits(d.limits())
		status := d.syncer.Status()
		if status.Compared || status.Problem != nil {
			scanned()
		}
		if err == nil {
			if err := cmp.Or(d.checkSize(ctx), d.checkSides(ctx, lastReadings(m))); err != nil && !store.Unreachable(err) {
				return err
			}
			progress := d.progress(ctx, status)
			d.report(ctx, progress)
			auto := d.Settings.Auto && progress.InSync && time.Now().After(notBefore)
			switch {
			case d.Request != "" && d.resumed && !progress.InSync && progress.Problem == "":
			case d.dueToPause():
				return errPaused
			case d.Request != "" || auto && d.Phase != store.Switched:
				err, notBefore, d.resumed = d.switchSides(ctx, progress), time.Now().Add(autoRetryDelay), false
				if err != nil {
					return err
				}
				if d.Refusal == "" {
					notBefore = time.Time{}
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

// decommission is tried again at the next look if it fails.
func (d *driver) decommission(ctx context.Context) {
	if d.examine(ctx, d.askNodes(ctx)).WipeLoss() != "" {
		return // The syncer is about to notice too.
	}
	if _, err := d.write(ctx, func(ctx context.Context, tx store.Tx, m store.Migration) error {
		if m.Phase != store.Switched || m.Request != "" || !m.Settings.Auto {
			return nil
		}
		before := m
		m.Phase, m.AcceptedLoss = store.Done, ""
		return cmp.Or(tx.EndMigration(ctx, m), auditAuto(ctx, tx, before, m, "decommission"))
	}); err != nil && ctx.Err() == nil {
		d.log.Warn("cannot decommission", "error", err)
	}
}

func auditAuto(ctx context.Context, tx store.Tx, before, after store.Migration, action string) error {
	type state struct {
		Tenant  string        `json:"tenant"`
		Phase   store.Phase   `json:"phase"`
		Request store.Request `json:"request,omitempty"`
	}
	change := after.Change("migration." + action)
	change.Actor, change.Person = store.AutoActor, after.AutomatedBy
	change.Before, change.After = state{before.TenantName, before.Phase, before.Request}, state{after.TenantName, after.Phase, after.Request}
	_, err := tx.Audit(ctx, change)
	return err
}

// report records progress that is news. A failure loses nothing, since the next says as much.
func (d *driver) report(ctx context.Context, progress store.Progress) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if !reflect.DeepEqual(progress, d.Progress) && d.Store.ReportProgress(ctx, d.lease, progress) == nil {
		if d.Progress = progress; progress.InSync && d.IdleSince == nil {
			d.IdleSince = new(time.Now())
		}
	}
}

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
	if d.Strategy == store.StrategyTTL {
		var lapse error
		if p.Parity.Reads, lapse = d.checkMirrorReports(ctx, s.Parity.Began); s.InSync {
			// A rollback is not held up: it is for when the tenant is in trouble already.
			if missing := s.Parity.Missing; lapse == nil && d.Phase != store.Switched && missing > max(missingAlwaysAllowed, s.Parity.Compared/missingOneIn) {
				lapse = fmt.Errorf("the other side lacks %d of %d keys; if that lasts, they are written or kept alive in ways "+
					"that only the strategy copy can follow", missing, s.Parity.Compared)
			}
			problem, p.InSync, p.Parity.Passed = lapse, lapse == nil, lapse == nil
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

// wholeSeconds rounds a time down, so that it is news only once a second.
func wholeSeconds(t time.Time) *time.Time { return new(t.UTC().Truncate(time.Second)) }

// checkMirrorReports returns what gateways have lately said of a mirrored follower, and what
// is wrong with that. compared is when the last comparison began.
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
