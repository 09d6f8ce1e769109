package tenant

import (
	"sync"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// news is what tenantd has yet to hear of a tenant.
type news struct {
	// The reporter's own: the last look, the round of the next, and what the last report held.
	looked, told time.Time
	due          int
	counts       usage.Counts
	connections  int64

	mu       sync.Mutex
	runaways []usage.Runaway
}

// parted are the tenants that are no longer served, and have yet to be reported a last time.
type parted struct {
	mu      sync.Mutex
	tenants map[snapshot.TenantID]*Tenant
}

func (d *Directory) part(t *Tenant) {
	d.parted.mu.Lock()
	defer d.parted.mu.Unlock()
	if d.parted.tenants == nil {
		d.parted.tenants = map[snapshot.TenantID]*Tenant{}
	}
	d.parted.tenants[t.Config().ID] = t
}

// Usage returns the news of the tenants that are due or, for the last report, of all.
// It is for one goroutine.
func (d *Directory) Usage(last bool) (all []usage.Tenant) {
	now := time.Now()
	d.round++
	d.parted.mu.Lock()
	gone := d.parted.tenants
	d.parted.tenants = nil
	d.parted.mu.Unlock()
	note := func(t *Tenant) {
		if report, worth := t.usage(now, d.round); worth {
			all = append(all, report)
		}
	}
	for _, t := range gone {
		note(t)
	}
	for id, t := range d.tenants() {
		if gone[id] == nil && (last || t.news.dueBy(d.round)) { // a report has a tenant once
			note(t)
		}
	}
	return all
}

func (n *news) dueBy(round int) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.runaways) > 0 || round >= n.due
}

func (t *Tenant) usage(now time.Time, round int) (report usage.Tenant, worth bool) {
	n, counts := &t.news, t.Metrics.Counts()
	report = usage.Tenant{
		ID: t.Config().ID, Counts: counts, Seconds: now.Sub(n.looked).Seconds(),
		Connections: int64(t.Clients.Count()), Memory: t.Memory.Report(), Mirror: t.mirrored.Take(), Refused: t.refusals.take(), Nodes: t.nodeTimes(),
	}
	report.CrossTag, report.Curve = t.CrossTag.take(), t.HitRate.Report()
	report.ByCommand, report.Slow = t.Metrics.ByCommand.News(), t.SlowLog.News()
	report.Flushes, report.MoreFlushes = t.Flushes.take()
	report.Credentials, worth = t.Clients.takeUsed()
	report.Counts.Add(&n.counts, -1)
	n.mu.Lock()
	report.Runaways, n.runaways = n.runaways, nil
	n.mu.Unlock()
	t.busiest.mu.Lock()
	for _, key := range t.busiest.keys {
		if key.Hot {
			report.HotKeys = append(report.HotKeys, usage.HotKey{Key: usage.KeyOf(key.Database, key.Name), OpsPerSecond: key.OpsPerSecond, BytesPerSecond: key.BytesPerSecond})
		}
	}
	t.busiest.mu.Unlock()

	worth = worth || counts != n.counts || report.Connections != n.connections || report.Memory != nil || report.Curve != nil || report.Mirror != usage.Mirror{} ||
		len(report.Runaways)+len(report.HotKeys)+len(report.Refused)+len(report.CrossTag)+len(report.ByCommand)+len(report.Slow)+len(report.Flushes) > 0 ||
		report.Connections > 0 && now.Sub(n.told) >= usage.RemindEvery
	if n.looked = now; worth {
		n.told, n.counts, n.connections = now, counts, report.Connections
		pause := usage.Pause(round, t.Shares.Gateways())
		n.due, report.Pause = round+1+int(pause/usage.ReportEvery), pause.Seconds()
	}
	return report, worth
}
