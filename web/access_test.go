package web_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-chi/chi/v5"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/web"
)

func routes(t *testing.T) (all []string) {
	t.Helper()
	console := web.New(web.Config{}, &service.Service{}, huma.DefaultConfig("", "").OpenAPI)
	devtest.Check(t, chi.Walk(console, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		all = append(all, method+" "+pattern)
		return nil
	}))
	slices.Sort(all)
	return all
}

// outcomes are the statuses for nobody, another team's owner, a viewer, a member, an owner and an admin.
type outcomes [6]int

// signIn stands for being sent there.
const signIn = -1

func TestEveryRouteAnswersEachRoleAsExpected(t *testing.T) {
	t.Parallel()
	const ok, done, shut, hidden, unfit, clash = 200, 303, 403, 404, 422, 409
	var (
		open    = func(s int) outcomes { return outcomes{s, s, s, s, s, s} }
		known   = outcomes{signIn, ok, ok, ok, ok, ok}
		viewers = outcomes{signIn, hidden, ok, ok, ok, ok}
		members = func(s int) outcomes { return outcomes{signIn, hidden, shut, s, s, s} }
		owners  = func(s int) outcomes { return outcomes{signIn, hidden, shut, shut, s, s} }
		// overseers are admins, at a team's object.
		overseers = func(s int) outcomes { return outcomes{signIn, hidden, shut, shut, shut, s} }
		admins    = func(s int) outcomes { return outcomes{signIn, shut, shut, shut, shut, s} }
	)
	expected := map[string]struct {
		form string
		outcomes
	}{
		"GET /static/*":         {"", open(ok)},
		"GET /docs":             {"", open(ok)},
		"GET /sign-in":          {"", open(ok)},
		"POST /sign-in":         {"token=wrong", open(401)},
		"GET /sign-in/link":     {"", open(ok)},
		"POST /sign-in/link":    {"code=wrong", outcomes{401, done, done, done, done, done}},
		"GET /sign-in/provider": {"", open(done)},
		"GET /sign-in/callback": {"", open(401)},
		"POST /sign-out":        {"", open(done)},

		"GET /":                                        {"", known},
		"GET /new-tenant":                              {"", outcomes{signIn, ok, shut, ok, ok, ok}},
		"POST /new-tenant":                             {"name=new-WHO&team=shop&quota.memory_bytes=1MiB", members(ok)},
		"GET /tenants/{name}":                          {"", viewers},
		"GET /tenants/{name}/health":                   {"", viewers},
		"GET /tenants/{name}/chart":                    {"", viewers},
		"GET /tenants/{name}/connect":                  {"", viewers},
		"GET /tenants/{name}/settings":                 {"", viewers},
		"POST /tenants/{name}/settings":                {"description=WHO", members(done)},
		"POST /tenants/{name}/delete":                  {"confirm=old-WHO", members(done)},
		"POST /tenants/{name}/suspend":                 {"confirm=yes&reason=abuse", overseers(done)},
		"POST /tenants/{name}/resume":                  {"", overseers(done)},
		"GET /tenants/{name}/commands":                 {"", members(ok)},
		"GET /tenants/{name}/hot-keys":                 {"", members(ok)},
		"GET /tenants/{name}/keys":                     {"", members(ok)},
		"GET /tenants/{name}/keys/value":               {"", members(ok)},
		"POST /tenants/{name}/key-limits":              {"key=WHO&ops_per_second=5", members(done)},
		"POST /tenants/{name}/key-limits/delete":       {"key=WHO", members(done)},
		"GET /tenants/{name}/credentials":              {"", members(ok)},
		"POST /tenants/{name}/credentials":             {"", members(ok)},
		"POST /tenants/{name}/credentials/{id}/rotate": {"confirm=yes", members(ok)},
		"POST /tenants/{name}/credentials/{id}/revoke": {"confirm=yes", members(done)},

		"GET /teams":                             {"", known},
		"POST /teams":                            {"name=new", admins(done)},
		"GET /teams/{name}":                      {"", viewers},
		"POST /teams/{name}":                     {"description=WHO", overseers(done)},
		"POST /teams/{name}/delete":              {"confirm=shop", overseers(clash)},
		"GET /teams/{name}/usage":                {"", viewers},
		"GET /teams/{name}/usage.csv":            {"", viewers},
		"GET /teams/{name}/people":               {"", viewers},
		"POST /teams/{name}/members":             {"group=WHO&role=owner", owners(done)},
		"POST /teams/{name}/members/{id}":        {"role=owner", owners(done)},
		"POST /teams/{name}/members/{id}/remove": {"confirm=yes", owners(done)},
		"POST /teams/{name}/tokens":              {"name=ci&role=owner", owners(ok)},
		"POST /teams/{name}/tokens/{id}/delete":  {"confirm=yes", owners(done)},
		"POST /teams/{name}/requests":            {"budget.memory_bytes=1TiB&reason=growth", members(done)},
		"GET /requests":                          {"", known},
		"POST /requests/{id}/approve":            {"", overseers(done)},
		"POST /requests/{id}/decline":            {"", overseers(done)},
		"POST /requests/{id}/withdraw":           {"", members(done)},

		"GET /audit":            {"", known},
		"GET /faults":           {"", known},
		"POST /faults":          {"confirm=yes&kind=error&duration_seconds=1m&tenant=cart&command=ping", members(done)},
		"POST /faults/{id}/end": {"", members(done)},

		"GET /admin-tokens":                  {"", admins(ok)},
		"POST /admin-tokens":                 {"name=ci", admins(ok)},
		"POST /admin-tokens/{id}/delete":     {"confirm=yes", admins(done)},
		"GET /people":                        {"", admins(ok)},
		"GET /people/tokens":                 {"", admins(ok)},
		"POST /people/sign-out":              {"confirm=yes&actor=admin", admins(done)},
		"GET /memory":                        {"", admins(ok)},
		"GET /clusters":                      {"", admins(ok)},
		"GET /new-cluster":                   {"", admins(ok)},
		"POST /new-cluster":                  {"", admins(unfit)},
		"GET /clusters/{name}":               {"", admins(ok)},
		"POST /clusters/{name}":              {"max_tenants=99", admins(done)},
		"POST /clusters/{name}/delete":       {"confirm=alpha", admins(clash)},
		"GET /gateways":                      {"", admins(ok)},
		"POST /gateways/{id}/forget":         {"", admins(hidden)},
		"POST /pools":                        {"name=new&url=redis://127.0.0.1:1", admins(done)},
		"POST /pools/{name}":                 {"state=closed", admins(done)},
		"POST /pools/{name}/delete":          {"confirm=yes", admins(done)},
		"POST /tenants/{name}/pools":         {"confirm=yes&pools=default", overseers(done)},
		"GET /recovery":                      {"", admins(ok)},
		"POST /recovery":                     {"confirm=yes", admins(clash)},
		"GET /rebalance":                     {"", admins(ok)},
		"POST /rebalance":                    {"confirm=yes&plan={}", admins(done)},
		"GET /migrations":                    {"", admins(ok)},
		"GET /new-migration":                 {"", admins(ok)},
		"POST /new-migration":                {"", admins(unfit)},
		"GET /migrations/{id}":               {"", admins(ok)},
		"POST /migrations/{id}":              {"keys_per_second=9", admins(clash)},
		"POST /migrations/{id}/switch":       {"confirm=yes", admins(clash)},
		"POST /migrations/{id}/rollback":     {"confirm=yes", admins(clash)},
		"POST /migrations/{id}/decommission": {"confirm=yes", admins(clash)},
		"POST /migrations/{id}/cancel":       {"confirm=yes", admins(done)},
	}
	p := start(t)
	p.connect(p.cart.Credential).Want("+OK", "SET", "k", "v")
	ended := p.create("/v1/migrations", `{"tenant": "cart", "to": ["beta"]}`).ID
	p.create("/v1/migrations/"+ended+"/cancel", "")
	budget := 2_000_000
	// aim returns the path of one of the team's objects: a new one, if the route uses it up.
	aim := func(pattern, who string) string {
		id := ended
		switch {
		case strings.Contains(pattern, "/members/"):
			id = p.create("/v1/teams/shop/members", `{"group": "`+rand.Text()+`", "role": "viewer"}`).ID
		case strings.Contains(pattern, "/credentials/"):
			id = p.create("/v1/tenants/cart/credentials", `{}`).ID
		case strings.Contains(pattern, "/tokens/"):
			id = p.token("shop", "viewer").ID
		case strings.HasPrefix(pattern, "/admin-tokens/"):
			id = p.create("/v1/admin-tokens", `{"name": "old"}`).ID
		case strings.HasPrefix(pattern, "/faults/"):
			id = p.create("/v1/faults", `{"kind": "error", "duration_seconds": 600, "tenant": "cart", "command": "ping"}`).ID
		case strings.HasPrefix(pattern, "/requests/"):
			for _, old := range call[api.Page[created]](p, http.MethodGet, "/v1/budget-requests?state=pending", "").Items {
				p.create("/v1/budget-requests/"+old.ID+"/withdraw", "")
			}
			budget++
			id = p.create("/v1/budget-requests", fmt.Sprintf(`{"team": "shop", "budget": {"ops_per_second": %d}, "reason": "growth"}`, budget)).ID
		case strings.HasPrefix(pattern, "/pools/"):
			name := strings.ToLower(rand.Text())
			p.create("/v1/pools", `{"name": "`+name+`", "url": "redis://127.0.0.1:1"}`)
			return strings.Replace(pattern, "{name}", name, 1)
		case pattern == "/people/tokens":
			return pattern + "?actor=admin"
		case pattern == "/tenants/{name}/delete":
			return "/tenants/" + p.tenant("old-"+who).Name + "/delete"
		}
		return strings.NewReplacer("*", "icon.svg", "{id}", id, "teams/{name}", "teams/shop", "clusters/{name}", "clusters/alpha", "{name}", "cart", "/value", "/value?key=k").Replace(pattern)
	}
	names := []string{"nobody", "stranger", "viewer", "member", "owner", "admin"}
	tokens := []string{"", p.token("rivals", "owner").Secret, p.token("shop", "viewer").Secret, p.token("shop", "member").Secret, p.token("shop", "owner").Secret, p.API.Token}
	newest := func() string {
		return call[api.Page[created]](p, http.MethodGet, "/v1/audit?limit=1", "").Items[0].ID
	}

	devtest.Equal(t, "routes", len(routes(t)), len(expected))
	for _, route := range routes(t) {
		want, found := expected[route]
		if !found {
			t.Errorf("%s has no expectation", route)
			continue
		}
		method, pattern, _ := strings.Cut(route, " ")
		for i, who := range names {
			u := p.visitor()
			if who != "nobody" {
				u.send(http.MethodPost, "/sign-in", "token="+tokens[i])
			}
			target, form := aim(pattern, who), strings.ReplaceAll(want.form, "WHO", who)
			before := newest()
			if method == http.MethodPost {
				for _, from := range []http.Header{{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"https://elsewhere.example"}}} {
					(&user{p, u.client, from}).send(method, target, form).says(shut, "another site")
				}
				devtest.Equal(t, route+" from another site: the newest change", newest(), before)
			}
			answer := u.send(method, target, form)
			got := answer.status
			if strings.HasPrefix(answer.headers.Get("Location"), "/sign-in?next=") {
				got = signIn
			}
			if got != want.outcomes[i] {
				t.Errorf("%s as %s: got %d, want %d: %.600s", route, who, got, want.outcomes[i], answer.text())
			}
			devtest.Check(t, has(answer.headers.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';", "frame-ancestors 'none'"))
			changes := method == http.MethodPost && (got == ok || got == done) && !strings.HasPrefix(pattern, "/sign-") && pattern != "/rebalance" &&
				pattern != "/migrations/{id}/cancel" // The migration has been cancelled already.
			devtest.Equal(t, route+" as "+who+": audited", newest() != before, changes || method == http.MethodPost && (got == shut || got == clash))
			if who == "stranger" && got == ok && pattern != "/docs" {
				lacks(t, answer.text(), "shop", "cart")
			}
		}
	}
}

func TestViewerIsOfferedNothingThatItMayNotDo(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/faults", `{"kind": "error", "duration_seconds": 600, "tenant": "cart"}`)
	p.create("/v1/budget-requests", `{"team": "shop", "budget": {"ops_per_second": 2000000}, "reason": "growth"}`)
	pages := crawl(p.holder(p.token("shop", "viewer").Secret))
	for path, page := range pages {
		if path == "/tenants/cart/settings" {
			devtest.Check(t, has(page.body, "<fieldset disabled>"))
		} else {
			devtest.Equal(t, path+": forms besides the one to sign out", strings.Count(page.body, `method="post"`)-strings.Count(page.body, `action="/sign-out"`), 0)
		}
	}
	if len(pages) < 12 {
		t.Errorf("only %d pages were reached", len(pages))
	}
}

// crawl follows every link, each of which must lead to a page.
func crawl(u *user) map[string]page {
	u.t.Helper()
	pages := map[string]page{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if _, seen := pages[path]; seen {
			continue
		}
		pages[path] = u.get(path)
		devtest.Equal(u.t, path, pages[path].status, http.StatusOK)
		for node := range pages[path].root.Descendants() {
			href, _ := attribute(node, "href")
			if href, _, _ = strings.Cut(href, "#"); strings.HasPrefix(href, "?") {
				href = strings.Split(path, "?")[0] + href
			}
			if node.Data == "a" && href != "" && href != "/openapi.json" {
				queue = append(queue, href)
			}
		}
	}
	return pages
}
