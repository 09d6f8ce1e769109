package tenantd_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
)

func (d *daemon) issueToken(team string, role api.Role) (token api.IssuedToken) {
	d.t.Helper()
	d.must(http.MethodPost, "/v1/teams/"+team+"/tokens", raw(`{"name": "ci", "role": "`+string(role)+`"}`), &token)
	return token
}

func (d *daemon) holding(secret string) *daemon {
	holder := *d
	holder.Token = secret
	return &holder
}

// as returns a client with a new token of a team.
func (d *daemon) as(team string, role api.Role) *daemon {
	d.t.Helper()
	return d.holding(d.issueToken(team, role).Secret)
}

func (d *daemon) text(path string) string {
	d.t.Helper()
	text, err := d.Text(d.t.Context(), path)
	devtest.Check(d.t, err)
	return text
}

// exchange returns the answer to a request, whatever its status.
func (d *daemon) exchange(route, token, body string) (status int, answer []byte) {
	d.t.Helper()
	status, _, answer = d.holding(token).exchangeWith(http.Header{}, route, body)
	return status, answer
}

func (d *daemon) exchangeWith(header http.Header, route, body string) (status int, _ http.Header, answer []byte) {
	d.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(d.t.Context(), method, d.URL+path, strings.NewReader(body))
	devtest.Check(d.t, err)
	request.Close, request.Header = true, header.Clone()
	request.Header.Set("Authorization", "Bearer "+d.Token)
	response, err := http.DefaultClient.Do(request)
	devtest.Check(d.t, err)
	answer, err = io.ReadAll(response.Body)
	devtest.Check(d.t, err)
	devtest.Check(d.t, response.Body.Close())
	return response.StatusCode, response.Header, answer
}

// routes returns every route in the OpenAPI document, as "METHOD /path".
func (d *daemon) routes() (routes []string) {
	d.t.Helper()
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	d.must(http.MethodGet, "/openapi.json", nil, &document)
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(routes)
	return routes
}

func TestEveryRouteAnswersEachRoleAsExpectedAndAuditsEachChange(t *testing.T) {
	t.Parallel()
	d, nearNode, _ := twoSites(t)
	db := d.served("cart").Placement.Databases[0]
	writer, err := engine.Access{User: db.ReadWrite, Database: db.Number}.Dial(nearNode)
	devtest.Check(t, err)
	defer writer.Close()
	devtest.Check(t, writer.Do(t.Context(), writer.B().Set().Key("k").Value("v").Build()).Error())
	const (
		askForMore   = `{"team": "shop", "budget": {"ops_per_second": 2000000}, "reason": "growth"}`
		shut, hidden = http.StatusForbidden, http.StatusNotFound
		// unfit is the answer to a caller who is let in with a body that is not valid.
		unfit = http.StatusUnprocessableEntity
	)
	type expectation struct {
		body string
		// The stranger owns another team.
		stranger, viewer, member, owner, admin int
	}
	expected := map[string]expectation{
		"POST /v1/clusters":          {`{}`, shut, shut, shut, shut, unfit},
		"GET /v1/clusters":           {``, shut, shut, shut, shut, 200},
		"GET /v1/clusters/{name}":    {``, shut, shut, shut, shut, 200},
		"PATCH /v1/clusters/{name}":  {`{"max_tenants": 99}`, shut, shut, shut, shut, 200},
		"DELETE /v1/clusters/{name}": {``, shut, shut, shut, shut, http.StatusConflict},

		"GET /v1/memory":                      {``, shut, shut, shut, shut, 200},
		"GET /v1/clusters/{name}/top-tenants": {``, shut, shut, shut, shut, 200},
		"GET /v1/recovery":                    {``, shut, shut, shut, shut, http.StatusConflict},
		"POST /v1/recovery":                   {``, shut, shut, shut, shut, http.StatusConflict},
		"GET /v1/clusters/{name}/recovery":    {``, shut, shut, shut, shut, http.StatusConflict},
		"POST /v1/clusters/{name}/recovery":   {``, shut, shut, shut, shut, http.StatusConflict},

		"POST /v1/tenants/{name}/transfers":            {`{"kind": "export"}`, hidden, shut, 201, 201, 201},
		"POST /v1/tenants/{name}/transfers/{id}/renew": {``, hidden, shut, 204, 204, 204},
		"POST /v1/tenants/{name}/transfers/{id}/end":   {`{"outcome": "done"}`, hidden, shut, 204, 204, 204},

		"POST /v1/pools":               {`{"name": "new", "url": "redis://127.0.0.1:1"}`, shut, shut, shut, shut, 201},
		"GET /v1/pools":                {``, shut, shut, shut, shut, 200},
		"GET /v1/pools/{name}":         {``, shut, shut, shut, shut, 200},
		"PATCH /v1/pools/{name}":       {`{"open": true}`, shut, shut, shut, shut, 200},
		"DELETE /v1/pools/{name}":      {``, shut, shut, shut, shut, http.StatusConflict},
		"PUT /v1/tenants/{name}/pools": {`{"pools": ["default"]}`, hidden, shut, shut, shut, 200},

		"GET /v1/checkup":              {``, shut, shut, shut, shut, 200},
		"GET /v1/gateways":             {``, shut, shut, shut, shut, 200},
		"DELETE /v1/gateways/{id}":     {``, shut, shut, shut, shut, 204},
		"GET /v1/health":               {``, 200, 200, 200, 200, 200},
		"GET /v1/metrics":              {``, 200, 200, 200, 200, 200},
		"GET /v1/me":                   {``, 200, 200, 200, 200, 200},
		"POST /v1/me/sign-in-link":     {``, 200, 200, 200, 200, 200},
		"POST /v1/admin-tokens":        {`{"name": "ci"}`, shut, shut, shut, shut, 201},
		"GET /v1/admin-tokens":         {``, shut, shut, shut, shut, 200},
		"DELETE /v1/admin-tokens/{id}": {``, shut, shut, shut, shut, 204},

		"GET /v1/people":           {``, shut, shut, shut, shut, 200},
		"GET /v1/people/tokens":    {``, shut, shut, shut, shut, 200},
		"POST /v1/people/sign-out": {`{"actor": "admin"}`, shut, shut, shut, shut, 200},

		"POST /v1/teams/{name}/members":         {`{"group": "WHO", "role": "owner"}`, hidden, shut, shut, 201, 201},
		"GET /v1/teams/{name}/members":          {``, hidden, 200, 200, 200, 200},
		"PATCH /v1/teams/{name}/members/{id}":   {`{"role": "owner"}`, hidden, shut, shut, 200, 200},
		"DELETE /v1/teams/{name}/members/{id}":  {``, hidden, shut, shut, 204, 204},
		"GET /v1/teams/{name}/usage-report":     {``, hidden, 200, 200, 200, 200},
		"GET /v1/teams/{name}/usage-report.csv": {``, hidden, 200, 200, 200, 200},

		"POST /v1/budget-requests":               {askForMore, hidden, shut, 201, 201, 201},
		"GET /v1/budget-requests":                {``, 200, 200, 200, 200, 200},
		"GET /v1/budget-requests/{id}":           {``, hidden, 200, 200, 200, 200},
		"POST /v1/budget-requests/{id}/approve":  {``, hidden, shut, shut, shut, 200},
		"POST /v1/budget-requests/{id}/decline":  {``, hidden, shut, shut, shut, 200},
		"POST /v1/budget-requests/{id}/withdraw": {``, hidden, shut, 200, 200, 200},

		"POST /v1/tenants/{name}/suspend":                 {`{"reason": "abuse"}`, hidden, shut, shut, shut, 200},
		"POST /v1/tenants/{name}/resume":                  {``, hidden, shut, shut, shut, 200},
		"POST /v1/tenants/{name}/credentials/{id}/rotate": {``, hidden, shut, 201, 201, 201},
		"GET /v1/tenants/{name}/keys":                     {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/keys/value":               {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/commands":                 {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/flushes":                  {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/refused-commands":         {``, hidden, shut, 200, 200, 200},

		"POST /v1/teams":          {`{"name": "new"}`, shut, shut, shut, shut, 201},
		"GET /v1/teams":           {``, 200, 200, 200, 200, 200},
		"GET /v1/teams/{name}":    {``, hidden, 200, 200, 200, 200},
		"PATCH /v1/teams/{name}":  {`{"budget": {"memory_bytes": null}}`, hidden, shut, shut, shut, 200},
		"DELETE /v1/teams/{name}": {``, hidden, shut, shut, shut, http.StatusConflict},

		"POST /v1/teams/{name}/tokens":        {`{"name": "ci", "role": "owner"}`, hidden, shut, shut, 201, 201},
		"GET /v1/teams/{name}/tokens":         {``, hidden, shut, shut, 200, 200},
		"DELETE /v1/teams/{name}/tokens/{id}": {``, hidden, shut, shut, 204, 204},

		"POST /v1/tenants":          {`{"name": "new-WHO", "team": "shop", "mode": "single", "quota": {"memory_bytes": 1048576}}`, hidden, shut, 201, 201, 201},
		"GET /v1/tenants":           {``, 200, 200, 200, 200, 200},
		"GET /v1/tenants/{name}":    {``, hidden, 200, 200, 200, 200},
		"PATCH /v1/tenants/{name}":  {`{"policy": {"timeout_ms": 500}}`, hidden, shut, 200, 200, 200},
		"DELETE /v1/tenants/{name}": {``, hidden, shut, 200, 200, 200},

		"POST /v1/tenants/{name}/credentials":        {`{}`, hidden, shut, 201, 201, 201},
		"GET /v1/tenants/{name}/credentials":         {``, hidden, shut, 200, 200, 200},
		"DELETE /v1/tenants/{name}/credentials/{id}": {``, hidden, shut, 204, 204, 204},

		"GET /v1/tenants/{name}/usage":           {``, hidden, 200, 200, 200, 200},
		"GET /v1/tenants/{name}/hit-rate-curve":  {``, hidden, 200, 200, 200, 200},
		"GET /v1/tenants/{name}/advice":          {``, hidden, 200, 200, 200, 200},
		"GET /v1/tenants/{name}/usage/history":   {``, hidden, 200, 200, 200, 200},
		"GET /v1/tenants/{name}/runaway-scripts": {``, hidden, 200, 200, 200, 200},
		"GET /v1/tenants/{name}/hot-keys":        {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/big-keys":        {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/slow-commands":   {``, hidden, shut, 200, 200, 200},
		"GET /v1/tenants/{name}/key-limits":      {``, hidden, shut, 200, 200, 200},
		"PUT /v1/tenants/{name}/key-limits":      {`{"key": "k", "ops_per_second": 1}`, hidden, shut, 200, 200, 200},
		"DELETE /v1/tenants/{name}/key-limits":   {``, hidden, shut, 204, 204, 204},

		"POST /v1/faults":        {`{"kind": "error", "duration_seconds": 600, "tenant": "cart"}`, hidden, shut, 201, 201, 201},
		"GET /v1/faults":         {``, 200, 200, 200, 200, 200},
		"DELETE /v1/faults/{id}": {``, hidden, shut, 204, 204, 204},
		"GET /v1/audit":          {``, 200, 200, 200, 200, 200},

		"POST /v1/migrations":                   {`{}`, shut, shut, shut, shut, unfit},
		"GET /v1/migrations":                    {``, shut, shut, shut, shut, 200},
		"GET /v1/migrations/{id}":               {``, shut, shut, shut, shut, http.StatusNotFound},
		"PATCH /v1/migrations/{id}":             {`{}`, shut, shut, shut, shut, http.StatusNotFound},
		"POST /v1/migrations/{id}/switch":       {``, shut, shut, shut, shut, http.StatusNotFound},
		"POST /v1/migrations/{id}/rollback":     {``, shut, shut, shut, shut, http.StatusNotFound},
		"POST /v1/migrations/{id}/decommission": {``, shut, shut, shut, shut, http.StatusNotFound},
		"POST /v1/migrations/{id}/cancel":       {``, shut, shut, shut, shut, http.StatusNotFound},
		"GET /v1/rebalance":                     {``, shut, shut, shut, shut, 200},
		"POST /v1/rebalance":                    {`{"moves": []}`, shut, shut, shut, shut, 201},
	}
	conn := d.postgres()
	newest := func() api.AuditEntry { return itemsAt[api.AuditEntry](d, "/v1/audit?limit=1")[0] }
	// aim returns the path of one of the team's objects: a new one, if the route deletes it.
	aim := func(route, who string) string {
		_, path, _ := strings.Cut(route, " ")
		create := func(under, body string) string {
			var made struct{ ID string }
			d.must(http.MethodPost, under, raw(body), &made)
			return strings.NewReplacer("tenants/{name}", "tenants/cart", "{name}", team, "{id}", made.ID).Replace(path)
		}
		switch {
		case strings.HasPrefix(path, "/v1/budget-requests"):
			d.sql(conn, `DELETE FROM budget_requests`)
			d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"ops_per_second": 1000000}}`), nil)
			return create("/v1/budget-requests", askForMore)
		case strings.Contains(path, "/members/"):
			return create("/v1/teams/shop/members", `{"group": "`+auth.NewID()+`", "role": "viewer"}`)
		case strings.Contains(path, "/credentials/"):
			return create("/v1/tenants/cart/credentials", `{}`)
		case strings.Contains(path, "/transfers"):
			d.must(http.MethodPost, "/v1/tenants/cart/resume", nil, nil) // An earlier route has suspended it.
			return create("/v1/tenants/cart/transfers", `{"kind": "import"}`)
		case strings.Contains(path, "/admin-tokens/"):
			return create("/v1/admin-tokens", `{"name": "old"}`)
		}
		switch route {
		case "GET /v1/people/tokens":
			return path + "?actor=admin"
		case "GET /v1/tenants/{name}/keys/value":
			return "/v1/tenants/cart/keys/value?key=k"
		case "DELETE /v1/teams/{name}/tokens/{id}":
			return "/v1/teams/shop/tokens/" + d.issueToken(team, api.RoleViewer).ID
		case "DELETE /v1/tenants/{name}":
			return "/v1/tenants/" + d.create(sized(single("old-"+who), mib)).Name
		case "DELETE /v1/tenants/{name}/key-limits":
			d.must(http.MethodPut, "/v1/tenants/cart/key-limits", raw(`{"key": "old", "ops_per_second": 1}`), nil)
			return "/v1/tenants/cart/key-limits?key=old"
		case "DELETE /v1/gateways/{id}":
			d.sql(conn, `INSERT INTO gateways (id, poll, applied, expires_at, hung_up) VALUES ('`+who+`', '', 0, now(), true)`)
			return "/v1/gateways/" + who
		case "DELETE /v1/faults/{id}":
			return "/v1/faults/" + d.inject(outageOf("cart"))
		}
		return strings.NewReplacer("clusters/{name}", "clusters/near", "pools/{name}", "pools/default", "teams/{name}", "teams/shop", "tenants/{name}", "tenants/cart", "{id}", "none").Replace(path)
	}
	stranger, viewer, member, owner := d.as("rivals", api.RoleOwner), d.as(team, api.RoleViewer), d.as(team, api.RoleMember), d.as(team, api.RoleOwner)
	routes := d.routes()
	devtest.Equal(t, "routes", len(routes), len(expected))
	for _, route := range routes {
		want, ok := expected[route]
		if !ok {
			t.Errorf("%s has no expectation", route)
			continue
		}
		for _, c := range []struct {
			who, token string
			status     int
		}{
			{"nobody", "", http.StatusUnauthorized}, {"stranger", stranger.Token, want.stranger}, {"viewer", viewer.Token, want.viewer},
			{"member", member.Token, want.member}, {"owner", owner.Token, want.owner}, {"admin", adminToken, want.admin},
		} {
			method, _, _ := strings.Cut(route, " ")
			// Some routes are audited under one action, and the same refusal is recorded only once in a minute.
			d.sql(conn, `UPDATE audit SET at = at - interval '1 minute' WHERE outcome = 'refused' AND at > now() - interval '1 minute'`)
			target, before := aim(route, c.who), newest()
			status, answer := d.exchange(method+" "+target, c.token, strings.ReplaceAll(want.body, "WHO", c.who))
			// This plan has no moves, and only the start and the end of a transfer are audited.
			changes := method != http.MethodGet && status/100 == 2 && target != "/v1/rebalance" && !strings.HasSuffix(target, "/renew")
			refused := method != http.MethodGet && (status == http.StatusForbidden || status == http.StatusConflict)
			after := newest()
			if audited := after.ID != before.ID; audited != (changes || refused) || audited && (after.Outcome == "refused") != refused {
				t.Errorf("%s as %s: audited: %t, and the last entry is %+v", route, c.who, audited, after)
			}
			if aboutCart := strings.Contains(target, "/tenants/cart") || strings.Contains(target, "/faults"); changes && aboutCart && after.Tenant != "cart" {
				t.Errorf("%s as %s: the entry names the tenant %q", route, c.who, after.Tenant)
			}
			if status != c.status {
				t.Errorf("%s as %s: got %d %s, want status %d", route, c.who, status, answer, c.status)
			}
		}
	}
	for _, list := range []string{"/v1/teams", "/v1/tenants", "/v1/faults", "/v1/audit", "/v1/budget-requests", "/v1/me", "/v1/health", "/v1/metrics"} {
		hides(t, stranger.text(list), team, "cart")
		hides(t, viewer.text(list), "rivals", "theirs")
	}
	stranger.refuses(http.MethodGet, "/v1/tenants?team="+team, nil, hidden)
	stranger.refuses(http.MethodGet, "/v1/audit?team="+team, nil, hidden)
	stranger.refuses(http.MethodDelete, "/v1/teams/rivals/tokens/"+d.issueToken(team, api.RoleViewer).ID, nil, hidden)
	owner.refuses(http.MethodPost, "/v1/tenants", sharded("placed", "near"), shut, "body.clusters")
}

func TestTeamsDoNotLearnNodesFromRunawayScripts(t *testing.T) {
	t.Parallel()
	d, node, _ := twoSites(t)
	d.report("g", usage.Tenant{ID: d.served("cart").ID, Seconds: 1, Runaways: []usage.Runaway{{SHA: "abc", Cluster: "near", Node: node, Killed: true, At: time.Now()}}})
	const path = "/v1/tenants/cart/runaway-scripts"
	devtest.Equal(t, "for an admin", itemsAt[api.RunawayScript](d, path)[0].Node, node)
	devtest.Equal(t, "for an owner", itemsAt[api.RunawayScript](d.as(team, api.RoleOwner), path)[0].Node, "(hidden)")
}

func TestTokenIsShownOnceAndWorksUntilItOrItsTeamIsDeleted(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	first, second := d.issueToken(team, api.RoleOwner), d.issueToken(team, api.RoleViewer)
	d.peer().holding(first.Secret).must(http.MethodGet, "/v1/teams/shop", nil, nil)
	d.problem("GET "+snapshot.FeedPath+"?gateway=g&applied=0", first.Secret, "", http.StatusUnauthorized)
	d.problem("GET /v1/teams", first.Secret+"0", "", http.StatusUnauthorized)

	var stored string
	devtest.Check(t, d.postgres().QueryRow(t.Context(), `SELECT string_agg(t::text, ' ') FROM tokens t`).Scan(&stored))
	hides(t, stored, first.Secret)
	mentions(t, stored, snapshot.HashSecret(first.Secret))
	shown := d.text("/v1/teams/shop/tokens") + d.text("/v1/audit") + d.problem("DELETE /v1/teams/shop/tokens/"+first.Secret, adminToken, "", http.StatusNotFound)
	hides(t, shown, first.Secret, snapshot.HashSecret(first.Secret))
	mentions(t, shown, first.ID, second.ID)

	d.must(http.MethodDelete, "/v1/teams/shop/tokens/"+first.ID, nil, nil)
	d.problem("GET /v1/teams", first.Secret, "", http.StatusUnauthorized)
	d.holding(second.Secret).must(http.MethodGet, "/v1/teams", nil, nil)
	d.must(http.MethodDelete, "/v1/teams/shop", nil, nil)
	d.prepare()
	d.problem("GET /v1/teams", second.Secret, "", http.StatusUnauthorized)
	hides(t, d.as(team, api.RoleViewer).text("/v1/audit"), first.ID, second.ID) // from a new team of the same name
}

func TestTokensAreCheckedAndBounded(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	const route = "POST /v1/teams/shop/tokens"
	mentions(t, d.problem(route, adminToken, `{"name": "ci", "role": "admin"}`, http.StatusUnprocessableEntity), "body.role")
	mentions(t, d.problem(route, adminToken, `{"name": "", "role": "owner"}`, http.StatusUnprocessableEntity), "body.name")
	mentions(t, d.problem(route, adminToken, `{"name": "a\u0000", "role": "owner"}`, http.StatusUnprocessableEntity), "body.name")
	for range 100 {
		d.issueToken(team, api.RoleViewer)
	}
	mentions(t, d.problem(route, adminToken, `{"name": "ci", "role": "owner"}`, http.StatusConflict), "(100)")
}

func TestTokenExpiresAndMakesNoneThatOutlastsIt(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	var first, second, brief api.IssuedToken
	d.must(http.MethodPost, "/v1/admin-tokens", raw(`{"name": "ops", "expires_in_seconds": 3600}`), &first)
	d.holding(first.Secret).must(http.MethodPost, "/v1/teams/shop/tokens", raw(`{"name": "ci", "role": "owner"}`), &second)
	devtest.Equal(t, "expiry", *second.ExpiresAt, *first.ExpiresAt)
	d.holding(second.Secret).must(http.MethodPost, "/v1/teams/shop/tokens", raw(`{"name": "ci", "role": "viewer", "expires_in_seconds": 1}`), &brief)
	devtest.Eventually(t, func() error {
		if _, answer := d.exchange("GET /v1/me", brief.Secret, ""); !strings.Contains(string(answer), "the token expired at") {
			return fmt.Errorf("got %s", answer)
		}
		return nil
	})
	mentions(t, d.text("/v1/teams/shop/tokens"), `"expired":true`)
	mentions(t, d.text("/v1/admin-tokens"), first.ID, "last_used_at")
	d.refuses(http.MethodDelete, "/v1/admin-tokens/"+second.ID, nil, http.StatusNotFound)
	d.refuses(http.MethodDelete, "/v1/teams/shop/tokens/"+first.ID, nil, http.StatusNotFound)
}

func TestOnlyAnAdminUndoesWhatAnAdminDidToScripts(t *testing.T) {
	t.Parallel()
	d, _ := withTenant(t)
	member, on, off := d.as(team, api.RoleMember), raw(`{"policy": {"scripts": true}}`), raw(`{"policy": {"scripts": false}}`)
	member.must(http.MethodPatch, "/v1/tenants/cart", off, nil)
	member.must(http.MethodPatch, "/v1/tenants/cart", on, nil)
	d.must(http.MethodPatch, "/v1/tenants/cart", off, nil)
	member.refuses(http.MethodPatch, "/v1/tenants/cart", on, http.StatusForbidden, "only an admin")
	d.must(http.MethodPatch, "/v1/tenants/cart", on, nil)
	devtest.Equal(t, "suspension", d.suspension("cart"), "")
}

func TestOnlyAdminsRaiseTheLimitsOfACommand(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace(), solo(t, devstack.ClusterOptions{}))
	owner := d.as(team, api.RoleOwner)
	d.create(single("cart"))
	for field, usual := range map[string]int{"max_command_ms": 250, "script_memory_bytes": 64 * mib} {
		const path = "/v1/tenants/cart"
		set := func(value int) any { return raw(fmt.Sprintf(`{"policy": {%q: %d}}`, field, value)) }
		owner.refuses(http.MethodPost, "/v1/tenants", raw(fmt.Sprintf(`{"name": "big", "team": "shop", "mode": "single", "policy": {%q: %d}}`, field, usual+1)),
			http.StatusForbidden, "only an admin", field)
		owner.refuses(http.MethodPatch, path, set(usual+1), http.StatusForbidden, "only an admin", "back up to the default")
		owner.must(http.MethodPatch, path, set(usual/2), nil)
		owner.must(http.MethodPatch, path, set(usual), nil)
		d.must(http.MethodPatch, path, set(4*usual), nil)
		owner.must(http.MethodPatch, path, set(4*usual), nil)
		owner.must(http.MethodPatch, path, set(2*usual), nil)
		owner.refuses(http.MethodPatch, path, set(3*usual), http.StatusForbidden, "only an admin")
	}
	policy := d.served("cart").Policy
	devtest.Equal(t, "the time in the snapshot", policy.MaxCommandMS, 500)
	devtest.Equal(t, "the memory in the snapshot", policy.ScriptMemoryBytes, 128*mib)
}
