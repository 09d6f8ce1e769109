package tenant

import (
	"sync"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// usageState is what the usage reporter remembers of a tenant between two reports.
type usageState struct {
	// Only the reporter uses these. checked is when it last gathered the tenant's usage, and reported when it last had
	// something to send. due is the round of the next check. counts and connections are as of the last report.
	checked, reported time.Time
	due               int
	counts            usage.Counts
	connections       int64

	mu       sync.Mutex
	runaways []usage.Runaway
}

// removedTenants are the tenants that are no longer served, and have yet to be reported a last time.
type removedTenants struct {
	mu      sync.Mutex
	tenants map[snapshot.TenantID]*Tenant
}

func (d *Directory) noteRemoved(t *Tenant) {
	d.removed.mu.Lock()
	defer d.removed.mu.Unlock()
	if d.removed.tenants == nil {
		d.removed.tenants = map[snapshot.TenantID]*Tenant{}
	}
	d.removed.tenants[t.Config().ID] = t
}

// Usage returns the unreported usage of the tenants that are due or, for the last report, of all. It is for one
// goroutine.
func (d *Directory) Usage(last bool) (all []usage.Tenant) {
	now := time.Now()
	d.round++
	d.removed.mu.Lock()
	gone := d.removed.tenants
	d.removed.tenants = nil
	d.removed.mu.Unlock()
	note := func(t *Tenant) {
		if report, worth := t.usage(now, d.round); worth {
			all = append(all, report)
		}
	}
	for _, t := range gone {
		note(t)
	}
	for id, t := range d.tenants() {
		if gone[id] == nil && (last || t.reporting.dueBy(d.round)) { // a report has a tenant once
			note(t)
		}
	}
	return all
}

func (n *usageState) dueBy(round int) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.runaways) > 0 || round >= n.due
}

func (t *Tenant) usage(now time.Time, round int) (report usage.Tenant, worth bool) {
	n, counts := &t.reporting, t.Metrics.Counts()
	report = usage.Tenant{
		ID: t.Config().ID, Counts: counts, Seconds: now.Sub(n.checked).Seconds(),
		Connections: int64(t.Clients.Count()), Memory: t.Memory.Report(), Mirror: t.mirrored.Take(), Refused: t.refusals.take(), Nodes: t.nodeTimes(),
	}
	report.CrossTag, report.Curve = t.CrossTag.take(), t.HitRate.Report()
	report.ByCommand, report.Slow = t.Metrics.ByCommand.TakeUnreported(), t.SlowLog.Report()
	report.Flushes, report.MoreFlushes = t.Flushes.take()
	report.Credentials, worth = t.Clients.takeUsed()
	report.Counts.Add(&n.counts, -1)
	n.mu.Lock()
	report.Runaways, n.runaways = n.runaways, nil
	n.mu.Unlock()
	t.hotKeys.mu.Lock()
	for _, key := range t.hotKeys.keys {
		if key.Hot {
			report.HotKeys = append(report.HotKeys, usage.HotKey{Key: usage.KeyOf(key.Database, key.Name), OpsPerSecond: key.OpsPerSecond, BytesPerSecond: key.BytesPerSecond})
		}
	}
	t.hotKeys.mu.Unlock()

	worth = worth || counts != n.counts || report.Connections != n.connections || report.Memory != nil || report.Curve != nil || report.Mirror != usage.Mirror{} ||
		len(report.Runaways)+len(report.HotKeys)+len(report.Refused)+len(report.CrossTag)+len(report.ByCommand)+len(report.Slow)+len(report.Flushes) > 0 ||
		report.Connections > 0 && now.Sub(n.reported) >= usage.RemindEvery
	n.checked = now
	if worth {
		n.reported, n.counts, n.connections = now, counts, report.Connections
		pause := usage.Pause(round, t.Shares.Gateways())
		n.due, report.Pause = round+1+int(pause/usage.ReportEvery), pause.Seconds()
	}
	return report, worth
}
