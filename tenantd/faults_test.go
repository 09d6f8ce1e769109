package tenantd_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func outageOf(tenant string) api.NewFault {
	return api.NewFault{Kind: snapshot.FaultOutage, DurationSeconds: 600, FaultScope: api.FaultScope{Tenant: tenant}}
}

func (d *daemon) inject(fault api.NewFault) (id string) {
	d.t.Helper()
	return devtest.Must(d.CreateFault(d.t.Context(), fault))(d.t).ID
}

func itemsAt[T any](d *daemon, path string) []T {
	d.t.Helper()
	var page api.Page[T]
	d.must(http.MethodGet, path, nil, &page)
	return page.Items
}

// twoSites has the tenant cart on cluster near, in zone east and rack r1. The
// team rivals has the tenant theirs on cluster far, in zone west and rack r2.
func twoSites(t *testing.T) (d *daemon, nearNode, farNode string) {
	near, far := solo(t, devstack.ClusterOptions{Name: "near"}), solo(t, devstack.ClusterOptions{Name: "far"})
	d, nearNode, farNode = start(t, tenantd.Config{}, near, far), near.Addrs()[0], far.Addrs()[0]
	d.must(http.MethodPatch, "/v1/clusters/near", raw(`{"nodes": [{"addr": "`+nearNode+`", "zone": "east", "rack": "r1"}]}`), nil)
	d.must(http.MethodPatch, "/v1/clusters/far", raw(`{"nodes": [{"addr": "`+farNode+`", "zone": "west", "rack": "r2"}]}`), nil)
	devtest.Check(t, devstack.EnsureTeam(t.Context(), d.Client, "rivals"))
	d.create(api.NewTenant{Name: "cart", Team: team, Mode: snapshot.ModeSingle, Clusters: []string{"near"}})
	d.create(api.NewTenant{Name: "theirs", Team: "rivals", Mode: snapshot.ModeSingle, Clusters: []string{"far"}})
	return d, nearNode, farNode
}

func TestFaultRuleReachesTheSnapshotUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	d, node, _ := twoSites(t)
	id := d.inject(api.NewFault{
		Kind: snapshot.FaultLatency, DurationSeconds: 90, Percent: new(float64(12.5)), LatencyMS: 250,
		FaultScope: api.FaultScope{Tenant: "cart", Cluster: "near", Node: node, Zone: "east", Rack: "r1", Command: "XINFO Stream"},
	})
	listed := itemsAt[api.Fault](d, "/v1/faults")[0]
	devtest.Equal(t, "scope", listed.FaultScope, api.FaultScope{Tenant: "cart", Cluster: "near", Node: node, Zone: "east", Rack: "r1", Command: "xinfo|stream"})
	devtest.Equal(t, "duration", listed.ExpiresAt.Sub(listed.CreatedAt), 90*time.Second)
	sent := d.snapshot().Faults[0]
	sent.ExpiresAt = sent.ExpiresAt.UTC()
	devtest.Equal(t, "in the snapshot", sent, snapshot.Fault{
		ID: id, Kind: snapshot.FaultLatency, ExpiresAt: listed.ExpiresAt, Percent: 12.5, LatencyMS: 250,
		Tenant: d.served("cart").ID, Cluster: "near", Node: node, Zone: "east", Rack: "r1", Command: "xinfo|stream",
	})

	devtest.Check(t, d.DeleteFault(t.Context(), id))
	devtest.Equal(t, "rules after DELETE", len(d.snapshot().Faults), 0)
	d.refuses(http.MethodDelete, "/v1/faults/"+id, nil, http.StatusNotFound)
	d.refuses(http.MethodDelete, "/v1/faults/%00", nil, http.StatusNotFound)

	d.inject(outageOf("theirs"))
	d.inject(api.NewFault{Kind: snapshot.FaultError, DurationSeconds: 600, FaultScope: api.FaultScope{Cluster: "far"}})
	devtest.Equal(t, "the default percent", d.snapshot().Faults[0].Percent, 100)
	d.remove("theirs", "deleted")
	d.must(http.MethodDelete, "/v1/clusters/far", nil, nil)
	devtest.Equal(t, "rules that outlast their tenant or cluster", len(d.snapshot().Faults), 0)
}

func TestBadFaultRulesNameTheField(t *testing.T) {
	t.Parallel()
	d, _, farNode := twoSites(t)
	const errs, lasts = `"kind": "error", `, `"duration_seconds": 60, `
	for _, c := range []struct{ field, body string }{
		{"kind", `"kind": "flood", ` + lasts + `"tenant": "cart"`},
		{"duration_seconds", errs + `"tenant": "cart"`},
		{"duration_seconds", errs + `"duration_seconds": 0, "tenant": "cart"`},
		{"duration_seconds", errs + `"duration_seconds": 86401, "tenant": "cart"`},
		{"duration_seconds", errs + `"duration_seconds": 1e30, "tenant": "cart"`},
		{"percent", errs + lasts + `"tenant": "cart", "percent": 0`},
		{"percent", errs + lasts + `"tenant": "cart", "percent": 100.5`},
		{"latency_ms", errs + lasts + `"tenant": "cart", "latency_ms": 5`},
		{"latency_ms", `"kind": "latency", ` + lasts + `"tenant": "cart"`},
		{"latency_ms", `"kind": "latency", ` + lasts + `"tenant": "cart", "latency_ms": 600001`},
		{"tenant", errs + lasts + `"percent": 1`},
		{"tenant", errs + lasts + `"command": "get"`},
		{"tenant", errs + lasts + `"tenant": "nobody"`},
		{"cluster", errs + lasts + `"cluster": "\u0000"`},
		{"cluster", errs + lasts + `"tenant": "cart", "cluster": "far"`},
		{"node", errs + lasts + `"node": "nowhere"`},
		{"node", errs + lasts + `"cluster": "near", "node": "` + farNode + `"`},
		{"zone", errs + lasts + `"zone": "north"`},
		{"rack", errs + lasts + `"zone": "east", "rack": "r2"`},
		{"command", errs + lasts + `"tenant": "cart", "command": "gte"`},
		{"command", errs + lasts + `"tenant": "cart", "command": "shutdown"`},
	} {
		mentions(t, d.problem("POST /v1/faults", adminToken, "{"+c.body+"}", http.StatusUnprocessableEntity), `"body.`+c.field+`"`)
	}
	devtest.Equal(t, "rules", len(d.snapshot().Faults), 0)
	hides(t, d.text("/v1/audit"), "fault.")
}

func TestExpiredFaultRulesLeaveListsAndThenTheSnapshot(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	lasting, expired := d.inject(outageOf("cart")), d.inject(outageOf("cart"))
	d.sql(d.postgres(), `UPDATE faults SET expires_at = now() WHERE id = $1`, expired)
	devtest.Equal(t, "listed", len(itemsAt[api.Fault](d, "/v1/faults")), 1)
	d.refuses(http.MethodDelete, "/v1/faults/"+expired, nil, http.StatusNotFound, "expired")
	devtest.Eventually(t, func() error {
		if rules := d.snapshot().Faults; len(rules) != 1 || rules[0].ID != lasting {
			return fmt.Errorf("the snapshot has %v", rules)
		}
		return nil
	})
}

func TestLiveFaultRulesAreBoundedForEachTeam(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	for _, rule := range []api.NewFault{outageOf("cart"), {Kind: snapshot.FaultError, DurationSeconds: 600, FaultScope: api.FaultScope{Zone: "east"}}} {
		var last string
		for range 32 {
			last = d.inject(rule)
		}
		d.refuses(http.MethodPost, "/v1/faults", rule, http.StatusConflict, "(32)")
		d.sql(d.postgres(), `UPDATE faults SET expires_at = now() WHERE id = $1`, last)
		d.inject(rule)
	}
	d.inject(outageOf("theirs"))
}

func TestTeamsHarmAndSeeOnlyTheirOwnTenants(t *testing.T) {
	t.Parallel()
	d, node, _ := twoSites(t)
	member := d.as(team, api.RoleMember)
	refuses := func(scope string, status int) string {
		t.Helper()
		return d.problem("POST /v1/faults", member.Token, `{"kind": "error", "duration_seconds": 60, `+scope+`}`, status)
	}
	mentions(t, refuses(`"cluster": "near"`, http.StatusForbidden), "body.tenant")
	mentions(t, refuses(`"zone": "east"`, http.StatusForbidden), "body.tenant")
	devtest.Equal(t, "a real node, beside none", refuses(`"tenant": "cart", "node": "`+node+`"`, http.StatusForbidden),
		refuses(`"tenant": "cart", "node": "nowhere"`, http.StatusForbidden))
	mentions(t, refuses(`"tenant": "theirs"`, http.StatusNotFound), "there is no tenant named")
	mentions(t, refuses(`"tenant": "nobody"`, http.StatusNotFound), "there is no tenant named")
	mentions(t, refuses(`"tenant": "cart", "cluster": "far"`, http.StatusUnprocessableEntity), "there is no cluster")
	mentions(t, refuses(`"tenant": "cart", "zone": "west"`, http.StatusUnprocessableEntity), "there is no zone")

	member.inject(api.NewFault{Kind: snapshot.FaultOutage, DurationSeconds: 600, FaultScope: api.FaultScope{Tenant: "cart", Zone: "east"}})
	onNode := d.inject(api.NewFault{Kind: snapshot.FaultOutage, DurationSeconds: 600, FaultScope: api.FaultScope{Tenant: "cart", Node: node}})
	foreign := []string{d.inject(outageOf("theirs")), d.inject(api.NewFault{Kind: snapshot.FaultOutage, DurationSeconds: 600, FaultScope: api.FaultScope{Cluster: "near"}})}
	devtest.Equal(t, "rules that the team sees", len(itemsAt[api.Fault](member, "/v1/faults")), 2)
	for _, id := range foreign {
		member.refuses(http.MethodDelete, "/v1/faults/"+id, nil, http.StatusNotFound)
	}
	hides(t, member.text("/v1/faults"), append(foreign, node, "theirs")...)
	devtest.Check(t, member.DeleteFault(t.Context(), onNode))
	hides(t, member.text("/v1/audit"), append(foreign, node, "theirs")...)
	mentions(t, d.text("/v1/audit"), append(foreign, node, "theirs")...)
}
