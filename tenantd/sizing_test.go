package tenantd_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

// curveUpTo is for a quota of 64 MiB. It gains 5 points at each size up to one, and is flat from there.
func curveUpTo(bytes int64) *usage.Curve {
	curve, rate := usage.Curve{MeasuredAt: time.Now(), ReadsPerSecond: 900}, 0.2
	for _, size := range usage.CurveSizes(64 * mib) {
		if size <= bytes {
			rate += 0.05
		}
		curve.Points = append(curve.Points, usage.CurvePoint{MemoryBytes: size, HitRate: rate})
	}
	return &curve
}

func holding(bytes, borrowed int64) *usage.Memory {
	return &usage.Memory{Bytes: bytes, BorrowedBytes: borrowed, MeasuredAt: time.Now()}
}

func (d *daemon) advice(name string) (a api.Advice) {
	d.t.Helper()
	d.must(http.MethodGet, "/v1/tenants/"+name+"/advice", nil, &a)
	return a
}

func TestNewestCurveIsServedWhileItCanTell(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	curve := func() string {
		var c api.HitRateCurve
		d.must(http.MethodGet, "/v1/tenants/cart/hit-rate-curve", nil, &c)
		return fmt.Sprint(c.Status, " ", len(c.Items), c.MeasuredAt != nil, c.ReadsPerSecond)
	}
	devtest.Equal(t, "before any", curve(), "too_little_traffic 0 false 0")
	d.report("a", usage.Tenant{ID: id, Curve: curveUpTo(32 * mib)})
	d.report("b", usage.Tenant{ID: id, Curve: &usage.Curve{MeasuredAt: time.Now().Add(-time.Minute)}})
	d.report("a", usage.Tenant{ID: id})
	devtest.Equal(t, "after an older one, and a report without one", curve(), "current 16 true 900")
	d.awaitRow(conn, `SELECT count(*)::text FROM usage_recent WHERE report ? 'curve'`, "0")
	d.setQuota("cart", api.QuotaPatch{MemoryBytes: new(int64(32 * mib))})
	devtest.Equal(t, "after a change of the quota", curve(), "too_little_traffic 0 true 900")
	d.sql(conn, `UPDATE usage_curves SET measured_at = now() - interval '61 minutes'`)
	devtest.Equal(t, "after an hour", curve(), "too_old 0 true 900")
	d.report("a", usage.Tenant{ID: id, Curve: &usage.Curve{MeasuredAt: time.Now(), ReadsPerSecond: 2}})
	devtest.Equal(t, "with few reads", curve(), "too_little_traffic 0 true 2")

	for _, spoil := range []func(*usage.Curve){
		func(c *usage.Curve) { c.Points = c.Points[:3] },
		func(c *usage.Curve) { c.Points[5].HitRate = 1.5 },
		func(c *usage.Curve) { c.Points[5].MemoryBytes = 1 },
		func(c *usage.Curve) { c.ReadsPerSecond = -1 },
		func(c *usage.Curve) { c.MeasuredAt = time.Time{} },
	} {
		bad := curveUpTo(0)
		spoil(bad)
		mentions(t, fmt.Sprint(d.send(usage.Report{Gateway: "c", Tenants: []usage.Tenant{{ID: id, Curve: bad}}})), "tenants[0].curve.")
	}
	mentions(t, fmt.Sprint(d.send(usage.Report{Gateway: "c", Tenants: []usage.Tenant{{ID: id, Memory: holding(1, -1)}}})), "tenants[0].memory")
	d.remove("cart", "deleted")
	d.awaitRow(conn, `SELECT count(*)::text FROM usage_curves`, "0")
}

func TestMemoryAdviceRestsOnTheWeeksPeakNeed(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	memory := func() string {
		a := d.advice("cart")
		return fmt.Sprint(a.Items[0].Kind, " ", a.Items[0].Suggested/mib, a.Peaks.NeededBytes/mib)
	}
	evicting := usage.Counts{Evictions: 1}
	devtest.Equal(t, "the first advice before a reading", d.advice("cart").Items[0].Quota, api.QuotaOperations)
	d.report("a", usage.Tenant{ID: id, Memory: holding(5*mib, 0), Curve: curveUpTo(32 * mib)})
	devtest.Equal(t, "while it holds less than the curve needs", memory(), "lower 8 5")
	d.report("a", usage.Tenant{ID: id, Memory: holding(64*mib, 0), Counts: evicting})
	devtest.Equal(t, "when full", memory(), "lower 48 32")
	d.report("a", usage.Tenant{ID: id, Curve: &usage.Curve{MeasuredAt: time.Now()}})
	d.report("a", usage.Tenant{ID: id})
	devtest.Equal(t, "just after a gateway has restarted", memory(), "lower 48 32")
	d.sql(conn, `UPDATE usage_peaks SET day = day - interval '6 days'`)
	d.report("a", usage.Tenant{ID: id, Curve: curveUpTo(0)})
	devtest.Equal(t, "on a quiet night", memory(), "lower 48 32")
	devtest.Equal(t, "whether the period is short", d.advice("cart").ShortPeriod, true)

	d.sql(conn, `UPDATE usage_peaks SET day = day - interval '2 days'; UPDATE usage_totals SET peaks_since = now() - interval '30 days'`)
	devtest.Equal(t, "once the busy day is over a week ago", memory(), "lower 24 16")
	devtest.Equal(t, "the period", d.advice("cart").Caveat(), "This rests on the peaks of 7 days.")
	d.awaitRow(conn, `SELECT count(*)::text FROM usage_peaks WHERE day < now() - interval '8 days'`, "0")
	kept := holding(64*mib, 0)
	kept.UnevictableBytes = 20 * mib
	d.report("a", usage.Tenant{ID: id, Memory: kept})
	devtest.Equal(t, "with unevictable keys", memory(), "lower 48 16")
	d.sql(conn, `UPDATE usage_curves SET needed_at = now() - interval '61 minutes'`)
	d.report("a", usage.Tenant{ID: id})
	devtest.Equal(t, "after an hour without a curve", memory(), "keep 0 64")

	d.report("a", usage.Tenant{ID: id, Curve: curveUpTo(128 * mib), Counts: evicting})
	devtest.Equal(t, "when more would help", memory(), "raise 128 101")
	d.setQuota("cart", api.QuotaPatch{MemoryBytes: new(int64(128 * mib))})
	devtest.Equal(t, "just after that was followed", memory(), "keep 0 101")
}

func TestACacheThatWasFilledBeforeItWasReadCanShrink(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	provisional := curveUpTo(16 * mib)
	provisional.Provisional = true
	adviceWith := func(curve *usage.Curve) api.AdviceKind {
		d.report("a", usage.Tenant{ID: id, Memory: holding(64*mib, 0), Curve: curve})
		return d.advice("cart").Items[0].Kind
	}
	devtest.Equal(t, "without a curve", adviceWith(nil), api.AdviceKeep)
	devtest.Equal(t, "with a provisional one", adviceWith(provisional), api.AdviceKeep)
	devtest.Equal(t, "once it is known", adviceWith(curveUpTo(16*mib)), api.AdviceLower)
	usedOtherwise := curveUpTo(16 * mib)
	usedOtherwise.OtherUsesBytes = 64 * mib
	devtest.Equal(t, "if scripts use all of it", adviceWith(usedOtherwise), api.AdviceKeep)
}

func TestPeaksAreSummedOverGatewaysAndRolledUp(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	load := func(ops, connections int64) usage.Tenant {
		return usage.Tenant{ID: id, Seconds: 2, Pause: 15, Counts: usage.Counts{Operations: 2 * ops}, Connections: connections}
	}
	peaks := func() string {
		a := d.advice("cart")
		last := a.Items[len(a.Items)-2:]
		return fmt.Sprint(a.Peaks.OpsPerSecond, a.Peaks.Connections, " ", last[0].Kind, " ", last[1].Kind)
	}
	d.report("a", load(1000, 30))
	d.report("a", load(900, 20))
	d.report("b", load(600, 25))
	devtest.Equal(t, "two gateways", peaks(), "1500 45 lower lower")
	d.sql(conn, `UPDATE usage_totals SET loads[1].ops_until = now(), loads[2].ops_until = now(), loads[2].connections_until = now()`)
	refused := load(2000, 800)
	refused.Counts.Errors[usage.OpsQuota] = 1
	refused.Memory = &usage.Memory{Bytes: 70, BorrowedBytes: 6, UnevictableBytes: 9, MeasuredAt: time.Now()}
	refused.Curve = curveUpTo(32 * mib)
	d.report("c", refused)
	devtest.Equal(t, "after one has fallen idle and one has gone", peaks(), "2000 820 keep raise")

	d.sql(conn, `UPDATE usage_history SET start = start - interval '3 days'`)
	d.awaitRow(conn, `SELECT min(width)::text FROM usage_history`, "01:00:00")
	var h api.History
	d.must(http.MethodGet, historyPath(time.Now().Add(-5*day), "24h"), nil, &h)
	p := h.Items[len(h.Items)-1]
	devtest.Equal(t, "history", fmt.Sprint(p.PeakOpsPerSecond, p.PeakConnections, p.PeakBorrowedMemoryBytes, p.PeakNeededMemoryBytes, p.PeakUnevictableMemoryBytes), "2000 820 6 70 9")
}

func TestBorrowedMemoryIsShownAndAccountedFor(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	const gib = 1024 * mib
	d.setQuota("cart", api.QuotaPatch{BurstMemoryBytes: new(int64(100 * gib))})
	// The borrowed memory of one report counts until the next, but for a minute at most.
	for _, borrowed := range []int64{60 * gib, 30 * gib, mib} {
		d.sql(conn, `UPDATE usage_totals SET reported_at = now() - interval '1 hour'`)
		d.report("a", usage.Tenant{ID: id, Memory: holding(64*mib+borrowed, borrowed)})
	}
	devtest.Equal(t, "usage", d.usage("cart").BorrowedMemoryBytes, mib)
	var list api.Page[api.ListedTenant]
	d.must(http.MethodGet, "/v1/tenants", nil, &list)
	devtest.Equal(t, "the list", list.Items[0].Used.BorrowedMemoryBytes, mib)
	mentions(t, d.metrics(), `leasehold_tenant_memory_borrowed_bytes{team="shop",tenant="cart"} 1.048576e+06`,
		`leasehold_tenant_quota_burst_memory_bytes{team="shop",tenant="cart"} 1.073741824e+11`, `leasehold_cluster_lent_bytes{cluster="solo"} 1.048576e+06`)
	var report api.UsageReport
	d.must(http.MethodGet, "/v1/teams/shop/usage-report", nil, &report)
	devtest.Equal(t, "the month", fmt.Sprint(report.Total.PeakBorrowedMemoryBytes/gib, report.Total.BorrowedGiBHours), "60 1.5")
	mentions(t, string(report.CSV()), "node_time_ms,peak_borrowed_memory_bytes,borrowed_gib_hours\n", ",64424509440,1.5\n")
}

func TestFleetMemoryIsDividedByPartitionsAndListsWhatCouldShrink(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace(), alpha(t), beta(t), solo(t, devstack.ClusterOptions{}))
	wide := d.create(sized(sharded("wide", "alpha", "beta"), 32*mib))
	crowded, even := holding(8*mib, 0), holding(8*mib, 0)
	crowded.Fullest, even.Fullest = []usage.NodeUse{{Cluster: "alpha", Bytes: 8 * mib}}, []usage.NodeUse{{Cluster: "alpha", Bytes: 8 * mib / 3}}
	d.report("a",
		usage.Tenant{ID: wide.ID, Memory: holding(48*mib, 16*mib)},
		usage.Tenant{ID: d.create(sized(sharded("crowded", "alpha"), 32*mib)).ID, Memory: crowded},
		usage.Tenant{ID: d.create(sized(sharded("even", "alpha"), 32*mib)).ID, Memory: even},
		usage.Tenant{ID: d.create(sized(single("roomy"), 64*mib)).ID, Memory: holding(mib, 0)})
	d.create(sized(single("unmeasured"), 8*mib))

	var fleet api.FleetMemory
	d.must(http.MethodGet, "/v1/memory", nil, &fleet)
	devtest.Equal(t, "the total", fmt.Sprint(fleet.Total.ReservedBytes/mib, fleet.Total.DataBytes/mib, fleet.Total.LentBytes/mib), "168 65 16")
	var run snapshot.Run
	for _, run = range wide.Placement.Partitions {
		if run.Cluster == "beta" {
			break
		}
	}
	devtest.Equal(t, "beta's part", fmt.Sprint(fleet.Clusters[1].Cluster, fleet.Clusters[1].LentBytes), fmt.Sprint("beta", 16*mib*run.Count/4096))
	var listed string
	for _, s := range fleet.Shrinkable {
		listed += fmt.Sprint(s.Tenant, " ", s.SuggestedBytes/mib, s.FreedBytes/mib, ", ")
	}
	devtest.Equal(t, "what could shrink", listed, "roomy 2 62, even 12 20, ")
	d.must(http.MethodGet, "/v1/memory?limit=1", nil, &fleet)
	devtest.Equal(t, "with a limit", fmt.Sprint(len(fleet.Shrinkable), fleet.ShrinkableTenants, fleet.ShrinkableBytes/mib), "1 2 82")

	d.sql(d.postgres(), `UPDATE tenants SET created_at = now() - interval '8 days' WHERE name = 'unmeasured'`)
	d.must(http.MethodGet, "/v1/memory", nil, &fleet)
	last := fleet.Shrinkable[len(fleet.Shrinkable)-1]
	devtest.Equal(t, "one that nobody has used for a week", fmt.Sprint(last.Tenant, last.FreedBytes/mib, last.ShortPeriod), "unmeasured7 false")
}
