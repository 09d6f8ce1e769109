package tenantd_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

// spending is a second's report of a tenant's node time on cluster solo.
func spending(id snapshot.TenantID, micros map[string]int64) usage.Tenant {
	report := usage.Tenant{ID: id, Seconds: 1}
	for node, n := range micros {
		report.Counts.NodeMicros += n
		report.Nodes = append(report.Nodes, usage.NodeTime{Cluster: "solo", Node: node, Micros: n})
	}
	return report
}

func (d *daemon) topTenants(query string) string {
	d.t.Helper()
	var top api.TopTenants
	d.must(http.MethodGet, "/v1/clusters/solo/top-tenants?"+query, nil, &top)
	var lines []string
	for _, t := range top.Items {
		lines = append(lines, fmt.Sprint(t.Node, " ", t.Team, "/", t.Tenant, " ", t.NodeTimeMS))
		if share := t.NodeTimeMS / float64(top.To.Sub(top.From).Milliseconds()); t.Share < 0.99*share || t.Share > 1.01*share {
			d.t.Errorf("%+v: the share should be %v", t, share)
		}
	}
	return strings.Join(lines, ", ")
}

func TestNodeTimeIsInUsageHistoryAndTheMonthlyReport(t *testing.T) {
	t.Parallel()
	d, cart := withTenant(t)
	conn := d.postgres()
	report := spending(cart, map[string]int64{"a:1": 1500})
	report.Counts.Errors[usage.NodeShare] = 2
	d.report("a", report)
	d.report("b", report)
	d.dateReports(conn, -time.Minute)
	u := d.usage("cart")
	devtest.Equal(t, "rate, total and refusals", fmt.Sprint(u.NodeTimeMSPerSecond, u.Totals.NodeTimeMS, u.Totals.Refusals["node_share"]), "3 3 4")
	mentions(t, d.text("/v1/teams/shop/usage-report.csv"), ",refusals,node_time_ms,", ",4,3,")

	for width, age := range []string{"0 days", "3 days", "40 days"} {
		d.sql(conn, `UPDATE usage_history SET start = start - $1::text::interval`, age)
		d.awaitRow(conn, `SELECT min(width)::text FROM usage_history`, []string{"00:01:00", "01:00:00", "24:00:00"}[width])
		var history api.History
		d.must(http.MethodGet, "/v1/tenants/cart/usage/history?from="+time.Now().UTC().AddDate(0, 0, -50).Format(time.RFC3339), nil, &history)
		var total float64
		for _, period := range history.Items {
			total += period.NodeTimeMS
		}
		devtest.Equal(t, "node time after "+age, total, 3)
	}
}

func TestNodesTopTenantsAreRankedOverTheLastMinutes(t *testing.T) {
	t.Parallel()
	d, cart := withTenant(t)
	conn, jobs := d.postgres(), d.create(single("jobs")).ID
	devtest.Equal(t, "before any report", d.topTenants("node="+d.cluster("solo").Nodes[0].Addr), "")
	for _, gateway := range []string{"a", "b"} {
		d.report(gateway, spending(cart, map[string]int64{"a:1": 1000, "b:1": 9000}), spending(jobs, map[string]int64{"a:1": 2000}))
	}
	const ranking = "a:1 shop/jobs 4, a:1 shop/cart 2, b:1 shop/cart 18"
	devtest.Equal(t, "from recent reports", d.topTenants(""), ranking)
	d.dateReports(conn, 3*time.Minute)
	d.awaitRow(conn, `SELECT count(*)::text FROM usage_recent`, "0")
	d.remove("jobs", "deleted")
	devtest.Equal(t, "once the reports and a tenant are gone", d.topTenants(""), ranking)

	d.report("a", spending(cart, map[string]int64{"a:1": 5000}))
	devtest.Equal(t, "one node", d.topTenants("node=a:1"), "a:1 shop/cart 7, a:1 shop/jobs 4")
	devtest.Equal(t, "the last minute", d.topTenants("minutes=1"), "a:1 shop/cart 5")
	d.sql(conn, `UPDATE node_time SET start = start - interval '14 minutes'`)
	d.awaitRow(conn, `SELECT count(*)::text FROM node_time`, "0")

	d.refuses(http.MethodGet, "/v1/clusters/solo/top-tenants?minutes=16", nil, http.StatusUnprocessableEntity, "from 1 to 15")
	d.refuses(http.MethodGet, "/v1/clusters/solo/top-tenants?node=c:1", nil, http.StatusNotFound, "has no node")
}
