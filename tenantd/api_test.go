package tenantd_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/reference"
	"example.com/leasehold/tenantd/rest"
)

func raw(text string) json.RawMessage { return json.RawMessage(text) }

func hides(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("the secret %q shows in: %.2000s", secret, text)
		}
	}
}

// problem sends a request as `curl -d` does, and checks that the answer is a
// problem with the given status.
func (d *daemon) problem(route, token, body string, status int) string {
	d.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(d.t.Context(), method, d.URL+path, strings.NewReader(body))
	devtest.Check(d.t, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	devtest.Check(d.t, err)
	text, err := io.ReadAll(response.Body)
	devtest.Check(d.t, err)
	devtest.Check(d.t, response.Body.Close())
	if kind := response.Header.Get("Content-Type"); response.StatusCode != status || kind != "application/problem+json" {
		d.t.Errorf("%s %.100s: got %d %s %s, want status %d", route, body, response.StatusCode, kind, text, status)
	}
	return string(text)
}

func TestEachTokenOpensOnlyItsOwnRoutes(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	d.Token = ""
	d.must(http.MethodGet, "/openapi.json", nil, &document)
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		d.must(method, "/healthz", nil, nil)
		d.must(method, "/readyz", nil, nil)
	}
	routes := 0
	for path, methods := range document.Paths {
		for method := range methods {
			routes++
			for _, token := range []string{"", gatewayToken, adminToken + "x"} {
				d.problem(strings.ToUpper(method)+" "+strings.NewReplacer("{", "", "}", "").Replace(path), token, "{}", http.StatusUnauthorized)
			}
		}
	}
	declared := 0
	for _, topic := range reference.Of(rest.Document()).Topics {
		declared += len(topic.Operations)
	}
	devtest.Equal(t, "served routes, against those in the manual's reference", routes, declared)
	for _, token := range []string{"", adminToken} {
		d.problem("GET "+snapshot.FeedPath+"?gateway=g&applied=0", token, "", http.StatusUnauthorized)
	}
	mentions(t, d.problem("GET "+snapshot.FeedPath+"?gateway=g&applied=x", gatewayToken, "", http.StatusBadRequest), "applied")
	mentions(t, d.problem("GET "+snapshot.FeedPath+"?gateway=%00&applied=0", gatewayToken, "", http.StatusBadRequest), "gateway")
}

func TestBadRequestsGetAProblemThatNamesTheField(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	tenant := func(fields string) string { return `{"name": "a", "team": "shop", ` + fields + `}` }
	cluster := func(fields string) string {
		return `{"name": "a", "kind": "cluster", "password": "hunter2", ` + fields + `}`
	}
	for _, c := range []struct {
		route, body string
		status      int
		word        string
	}{
		{"POST /v1/tenants", ``, 400, "body"},
		{"POST /v1/tenants", `{"name": `, 400, "body"},
		{"POST /v1/tenants", `[]`, 422, "body"},
		{"POST /v1/tenants", `null`, 422, "body"},
		{"POST /v1/tenants", `{"name": "a"}`, 422, "body.team"},
		{"POST /v1/teams", `{"name": "a"} {}`, 400, "body"},
		{"POST /v1/tenants", `{"name": "a", "team": "nobody"}`, 422, "body.team"},
		{"POST /v1/tenants", `{"name": "default", "team": "shop"}`, 422, "body.name"},
		{"POST /v1/tenants", `{"name": "a\u0000'; --", "team": "shop"}`, 422, "body.name"},
		{"POST /v1/tenants", `{"name": "a\n", "team": "shop"}`, 422, "body.name"},
		{"POST /v1/tenants", `{"name": 7, "team": "shop"}`, 422, "body.name"},
		{"POST /v1/tenants", tenant(`"mode": "both"`), 422, "body.mode"},
		{"POST /v1/tenants", tenant(`"qouta": {}`), 422, "body.qouta"},
		{"POST /v1/tenants", tenant(`"clusters": ["x", "x"]`), 422, "body.clusters"},
		{"POST /v1/tenants", tenant(`"clusters": ["\u0000"]`), 422, "body.clusters"},
		{"POST /v1/tenants", tenant(`"mode": "single", "clusters": ["x", "y"]`), 422, "body.clusters"},
		{"POST /v1/tenants", tenant(`"quota": {"memory_bytes": -1}`), 422, "body.quota.memory_bytes"},
		{"POST /v1/tenants", tenant(`"quota": {"memory_bytes": "1gb"}`), 422, "body.quota.memory_bytes"},
		{"POST /v1/tenants", tenant(`"quota": {"memory_bytes": 1e30}`), 422, "body.quota.memory_bytes"},
		{"POST /v1/tenants", tenant(`"quota": {"connections": -1e999}`), 422, "body.quota.connections"},
		{"POST /v1/teams", `{"name": "b", "budget": {"memory_bytes": 9007199254740993}}`, 422, "body.budget.memory_bytes"},
		{"POST /v1/tenants", tenant(`"quota": {"ops_per_second": 0}`), 422, "body.quota.ops_per_second"},
		{"POST /v1/tenants", tenant(`"quota": {"bytes_per_second": 0}`), 422, "body.quota.bytes_per_second"},
		{"POST /v1/tenants", tenant(`"quota": {"connections": 1.5}`), 422, "connections"},
		{"POST /v1/tenants", tenant(`"policy": {"eviction": "lfu"}`), 422, "body.policy.eviction"},
		{"POST /v1/tenants", tenant(`"policy": {"timeout_ms": 0}`), 422, "body.policy.timeout_ms"},
		{"POST /v1/tenants", tenant(`"policy": {"max_command_ms": 0}`), 422, "body.policy.max_command_ms"},
		{"POST /v1/tenants", tenant(`"policy": {"script_memory_bytes": 64}`), 422, "body.policy.script_memory_bytes"},
		{"POST /v1/tenants", tenant(`"policy": {"hot_key_ops_per_second": -1}`), 422, "body.policy.hot_key_ops_per_second"},
		{"POST /v1/tenants", tenant(`"mode": "single"`), 409, "none is registered"},
		{"POST /v1/tenants", tenant(`"mode": "` + strings.Repeat("x", 300<<10) + `"`), 413, "too large"},
		{"POST /v1/teams", `{"name": "shop"}`, 409, "body.name"},
		{"POST /v1/teams", `{"name": "b", "budget": {"ops_per_second": -1}}`, 422, "body.budget.ops_per_second"},
		{"PATCH /v1/teams/shop", `{"budget": {"memory_bytes": "all"}}`, 422, "body.budget.memory_bytes"},
		{"PATCH /v1/teams/shop", `{"budget": {"memory_bytes": 1e30}}`, 422, "body.budget.memory_bytes"},
		{"POST /v1/clusters", cluster(`"username": "u"`), 422, "body.addrs"},
		{"POST /v1/clusters", cluster(`"username": "u", "addrs": [], "nodes": [{}]`), 422, "body.nodes[0].addr"},
		{"POST /v1/clusters", cluster(`"username": "u", "addrs": [], "nodes": [{"addr": "a:1"}, {"addr": "a:1"}]`), 422, "body.nodes[1].addr"},
		{"POST /v1/clusters", cluster(`"username": "u", "addrs": []`), 422, "body.addrs"},
		{"POST /v1/clusters", cluster(`"username": "u", "addrs": ["nowhere"]`), 422, "body.addrs[0]"},
		{"POST /v1/clusters", cluster(`"username": "\u001b[2J", "addrs": []`), 422, "body.username"},
		{"POST /v1/clusters", cluster(`"username"`), 400, "body"},
		{"POST /v1/tenants/a/credentials", `{"read_only": "yes"}`, 422, "body.read_only"},
		{"POST /v1/tenants/a/credentials", ``, 404, "no tenant"},
		{"GET /v1/tenants/%00%ff", ``, 404, "no tenant"},
		{"GET /v1/tenants?limit=0", ``, 422, "limit"},
		{"GET /v1/tenants?cursor=%00", ``, 422, "cursor"},
		{"GET /v1/tenants?team=nobody", ``, 404, "no team"},
		{"PUT /v1/tenants", ``, 405, "method"},
		{"GET /docs", ``, 404, "route"},
	} {
		text := d.problem(c.route, adminToken, c.body, c.status)
		mentions(t, text, c.word)
		hides(t, text, "hunter2")
	}
	mentions(t, d.metrics(), `leasehold_tenantd_request_duration_seconds_count{code="413",operation="create-tenant"} 1`)
}

func TestBodiesAsOtherProgramsWriteThem(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	for i, c := range []struct {
		kind, prefix, number string
		want                 int64
	}{
		{"application/json", "", "1e8", 100_000_000},
		{"application/json", "", "1610612736.0", 1536 << 20},
		{"application/json", "", "9007199254740991", 1<<53 - 1},
		{"application/json; charset=utf-8", "\ufeff", "1", 1},
		{"application/x-www-form-urlencoded; charset=UTF-8", "", "2", 2},
	} {
		body := fmt.Sprintf(`%s{"name": "t%d", "budget": {"memory_bytes": %s}}`, c.prefix, i, c.number)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, d.URL+"/v1/teams", strings.NewReader(body))
		devtest.Check(t, err)
		request.Close = true
		request.Header.Set("Content-Type", c.kind)
		request.Header.Set("Authorization", "Bearer "+adminToken)
		response, err := http.DefaultClient.Do(request)
		devtest.Check(t, err)
		var got struct{ Budget map[string]int64 }
		devtest.Check(t, json.NewDecoder(response.Body).Decode(&got))
		devtest.Check(t, response.Body.Close())
		devtest.Equal(t, c.kind+" "+body, got.Budget["memory_bytes"], c.want)
	}
}

func TestListsArePaged(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	for _, name := range []string{"d", "a_b", "a-c", "b", "gone"} {
		d.must(http.MethodPost, "/v1/teams", api.NewTeam{Name: name}, nil)
	}
	d.must(http.MethodDelete, "/v1/teams/gone", nil, nil)
	var pages [][]string
	for cursor := ""; ; {
		var page api.Page[api.Team]
		d.must(http.MethodGet, "/v1/teams?limit=2&cursor="+cursor, nil, &page)
		var names []string
		for _, team := range page.Items {
			names = append(names, team.Name)
		}
		if pages, cursor = append(pages, names), page.Next; cursor == "" {
			break
		}
	}
	devtest.Equal(t, "pages", fmt.Sprint(pages), "[[a-c a_b] [b d] [shop]]")
	text, err := d.Text(t.Context(), "/v1/tenants")
	devtest.Check(t, err)
	devtest.Equal(t, "an empty list", strings.TrimSpace(text), `{"items":[],"next":""}`)
}
