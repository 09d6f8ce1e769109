package tenantd_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestEveryCreateCanBeRetriedAtAnyTenantd(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"ops_per_second": 1000000}}`), nil)
	spare, err := json.Marshal(solo(t, devstack.ClusterOptions{Name: "spare"}).Registration())
	devtest.Check(t, err)
	peer, conn := d.peer(), d.postgres()
	entries := func() int { return len(itemsAt[api.AuditEntry](d, "/v1/audit?limit=1000")) }
	for _, c := range []struct{ path, body string }{
		{"/v1/clusters", string(spare)},
		{"/v1/teams", `{"name": "new"}`},
		{"/v1/tenants", `{"name": "new", "team": "shop", "mode": "single"}`},
		{"/v1/tenants/cart/credentials/" + d.served("cart").Credentials[0].ID + "/rotate", ``},
		{"/v1/tenants/cart/credentials", `{}`},
		{"/v1/teams/shop/tokens", `{"name": "ci", "role": "owner"}`},
		{"/v1/admin-tokens", `{"name": "ci"}`},
		{"/v1/teams/shop/members", `{"group": "devs", "role": "owner"}`},
		{"/v1/budget-requests", `{"team": "shop", "budget": {"ops_per_second": 2000000}, "reason": "growth"}`},
		{"/v1/faults", `{"kind": "error", "duration_seconds": 600, "tenant": "cart"}`},
		{"/v1/migrations", `{"tenant": "cart", "to": ["far"]}`},
		{"/v1/rebalance", `{"moves": [{"tenant": "theirs", "to": ["near"]}], "auto": false}`},
	} {
		header := http.Header{"Idempotency-Key": {c.path}}
		status, _, first := d.exchangeWith(header, "POST "+c.path, c.body)
		made := entries()
		again, _, second := peer.exchangeWith(header, "POST "+c.path, c.body)
		// A cluster's answer has its nodes' present use.
		if status != http.StatusCreated || again != status || entries() != made || string(first) != string(second) && c.path != "/v1/clusters" {
			t.Errorf("%s: got %d %s, and then %d %s", c.path, status, first, again, second)
		}
	}
	var stored string
	devtest.Check(t, conn.QueryRow(t.Context(), `SELECT string_agg(id || encode(sealed, 'escape'), ' ') FROM receipts`).Scan(&stored))
	hides(t, stored, "lhs_", "lht_")

	used := http.Header{"Idempotency-Key": {"/v1/teams/shop/tokens"}}
	status, _, answer := d.exchangeWith(used, "POST /v1/teams/shop/tokens", `{"name": "other", "role": "owner"}`)
	mentions(t, fmt.Sprint(status, string(answer)), "422", "used for another request")
	status, _, _ = d.as(team, api.RoleOwner).exchangeWith(used, "POST /v1/teams/shop/tokens", `{"name": "other", "role": "owner"}`)
	devtest.Equal(t, "the same key under another token", status, http.StatusCreated)
}

func TestRetriesAtOnceCreateOneTenantAndAllLearnItsSecret(t *testing.T) {
	t.Parallel()
	d, _ := withTenant(t)
	daemons, answers := []*daemon{d, d.peer()}, make([]string, 6)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() {
			_, _, answer := daemons[i%2].exchangeWith(http.Header{"Idempotency-Key": {"k"}}, "POST /v1/tenants", `{"name": "new", "team": "shop", "mode": "single"}`)
			answers[i] = string(answer)
		})
	}
	all.Wait()
	for _, answer := range answers {
		devtest.Equal(t, "answer", answer, answers[0])
	}
	mentions(t, answers[0], "redis://new:lhs_", "@gateway.test:6380")
	devtest.Equal(t, "credentials", len(d.served("new").Credentials), 1)
}

func TestAChangeUnderAnOldETagIsRefused(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	var member api.Member
	var migration api.Migration
	d.must(http.MethodPost, "/v1/teams/shop/members", raw(`{"group": "devs", "role": "viewer"}`), &member)
	d.must(http.MethodPost, "/v1/migrations", raw(`{"tenant": "theirs", "to": ["near"]}`), &migration)
	for _, c := range []struct{ path, first, second string }{
		{"/v1/tenants/cart", `{"quota": {"connections": 5}}`, `{"policy": {"timeout_ms": 5}}`},
		{"/v1/teams/shop", `{"description": "a"}`, `{"budget": {"memory_bytes": 1e10}}`},
		{"/v1/clusters/near", `{"max_tenants": 9}`, `{"max_tenants": 8}`},
		{"/v1/teams/shop/members/" + member.ID, `{"role": "member"}`, `{"role": "owner"}`},
		{"/v1/migrations/" + migration.ID, `{"soak_seconds": 1}`, `{"soak_seconds": 2}`},
	} {
		_, header, _ := d.exchangeWith(http.Header{}, "PATCH "+c.path, c.first)
		read := http.Header{"If-Match": {header.Get("ETag")}}
		status, _, _ := d.exchangeWith(read, "PATCH "+c.path, c.second)
		devtest.Equal(t, c.path+" under "+header.Get("ETag"), status, http.StatusOK)
		status, _, _ = d.exchangeWith(read, "PATCH "+c.path, c.first)
		devtest.Equal(t, c.path+" under an old tag", status, http.StatusPreconditionFailed)
		if status, _, _ = d.exchangeWith(read, "DELETE "+c.path, ""); status != http.StatusMethodNotAllowed {
			devtest.Equal(t, "DELETE "+c.path+" under an old tag", status, http.StatusPreconditionFailed)
		}
	}
	status, _, answer := d.exchangeWith(http.Header{"If-Match": {`"x"`}}, "POST /v1/tenants/cart/credentials", "")
	mentions(t, fmt.Sprint(status, string(answer)), "422", "does not take If-Match")
}
