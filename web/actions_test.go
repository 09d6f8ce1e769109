package web_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// use is one use of an action, through the form that a page has for it.
type use struct {
	route, page string
	// by is nil for the admin.
	by *user
	// typed has the inputs that are filled in, each as a name and a value.
	typed []string
	// asks is what the question must name, if there is one. word is what it has typed.
	asks []string
	word string
	// says is in the answer.
	says string
}

// TestEveryActionAsksClearlyAndIsHarmlessToRepeat fails for an action that it does not take.
func TestEveryActionAsksClearlyAndIsHarmlessToRepeat(t *testing.T) {
	t.Parallel()
	p := start(t)
	admin := p.holder(p.API.Token)
	untried := slices.DeleteFunc(routes(t), func(route string) bool {
		return !strings.HasPrefix(route, "POST ") || strings.HasPrefix(route, "POST /sign-")
	})
	var late []func()
	take := func(name, id string, u use) {
		t.Helper()
		untried = slices.DeleteFunc(untried, func(route string) bool { return route == "POST "+u.route })
		fill := strings.NewReplacer("{name}", name, "{id}", id)
		u.route, u.page = fill.Replace(u.route), fill.Replace(u.page)
		late = append(late, cmp.Or(u.by, admin).takeTwice(u))
	}
	newest := func(list string) string {
		return call[api.Page[created]](p, http.MethodGet, list, "").Items[0].ID
	}

	take("", "", use{route: "/teams", page: "/teams", typed: []string{"name", "search"}, says: "Team search is created"})
	take("search", "", use{route: "/teams/{name}", page: "/teams/search", typed: []string{"description", "Finds"}, says: "The team is saved"})
	const people = "/teams/search/people"
	take("search", "", use{route: "/teams/{name}/members", page: people, typed: []string{"email", "ann@example.com"}, says: "is added"})
	member := newest("/v1/teams/search/members")
	take("search", member, use{route: "/teams/{name}/members/{id}", page: people, typed: []string{"role", "owner"}, says: "is now owner"})
	take("search", member, use{route: "/teams/{name}/members/{id}/remove", page: people, asks: []string{"ann@example.com", "team search"}, says: "is removed"})
	take("search", "", use{route: "/teams/{name}/tokens", page: people, typed: []string{"name", "deploy"}, says: "Copy the token"})
	take("search", newest("/v1/teams/search/tokens"), use{route: "/teams/{name}/tokens/{id}/delete", page: people, asks: []string{"deploy", "team search"}, says: "is deleted"})
	take("", "", use{route: "/admin-tokens", page: "/admin-tokens", typed: []string{"name", "oncall"}, says: "Copy the token"})
	take("", newest("/v1/admin-tokens"), use{route: "/admin-tokens/{id}/delete", page: "/people/tokens?actor=admin", asks: []string{"oncall"}, says: "is deleted"})
	p.person(mockoidc.MockUser{Subject: "1", Email: "bo@example.com", EmailVerified: true})
	take("", "", use{route: "/people/sign-out", page: "/people", asks: []string{"bo@example.com"}, says: "Sessions ended: 1"})

	developer := p.holder(p.token("shop", "member").Secret)
	for i, decision := range []struct {
		by         *user
		verb, says string
	}{{admin, "approve", "is approved"}, {admin, "decline", "is declined"}, {developer, "withdraw", "is withdrawn"}} {
		take("shop", "", use{route: "/teams/{name}/requests", page: "/teams/shop", by: developer, typed: []string{"budget.memory_bytes", fmt.Sprint(i+1, "GiB"), "reason", "Growth"}, says: "with the admins"})
		take("", newest("/v1/budget-requests"), use{route: "/requests/{id}/" + decision.verb, page: "/requests", by: decision.by, says: decision.says})
	}

	take("", "", use{route: "/new-tenant", page: "/new-tenant", typed: []string{"name", "jobs", "team", "shop"}, says: "works now"})
	const settings, credentials, hot = "/tenants/jobs/settings", "/tenants/jobs/credentials", "/tenants/jobs/hot-keys"
	take("jobs", "", use{route: "/tenants/{name}/settings", page: settings, typed: []string{"quota.connections", "7"}, says: "saved, and in force"})
	first := newest("/v1/tenants/jobs/credentials")
	take("jobs", "", use{route: "/tenants/{name}/credentials", page: credentials, typed: []string{"description", "Worker"}, says: "works now"})
	take("jobs", first, use{route: "/tenants/{name}/credentials/{id}/rotate", page: credentials, typed: []string{"overlap_seconds", "7d"}, asks: []string{first, "of jobs"}, says: "works now"})
	take("jobs", first, use{route: "/tenants/{name}/credentials/{id}/revoke", page: credentials, asks: []string{first, "of jobs"}, says: "is revoked"})
	take("jobs", "", use{route: "/tenants/{name}/key-limits", page: hot, typed: []string{"key", "k"}, says: "is throttled"})
	take("jobs", "", use{route: "/tenants/{name}/key-limits/delete", page: hot, says: "is lifted"})
	take("jobs", "", use{route: "/tenants/{name}/suspend", page: settings, typed: []string{"reason", "It floods"}, asks: []string{"tenant jobs"}, says: "disconnected"})
	take("jobs", "", use{route: "/tenants/{name}/resume", page: settings, says: "sign in again"})
	take("", "", use{route: "/faults", page: "/faults", typed: []string{"tenant", "jobs", "kind", "error", "percent", "5%"}, asks: []string{"tenant=jobs", "5%"}, says: "in force"})
	take("", newest("/v1/faults"), use{route: "/faults/{id}/end", page: "/faults", says: "has ended"})

	take("", "", use{route: "/pools", page: "/gateways", typed: []string{"name", "spare", "url", "redis://spare.example:6380"}, says: "--pool spare"})
	take("spare", "", use{route: "/pools/{name}", page: "/gateways", typed: []string{"state", "open"}, says: "The pool is saved"})
	take("spare", "", use{route: "/pools/{name}/delete", page: "/gateways", asks: []string{"pool spare"}, says: "is deleted"})
	p.sql(`INSERT INTO gateways (id, name, poll, applied, expires_at, hung_up) VALUES ('gone', 'old-host', '', 0, now(), true)`)
	take("", "gone", use{route: "/gateways/{id}/forget", page: "/gateways", says: "is forgotten"})
	p.create("/v1/pools", `{"name": "other", "url": "redis://other.example:6380"}`)
	take("jobs", "", use{route: "/tenants/{name}/pools", page: settings, typed: []string{"pools", "default, other"}, asks: []string{"jobs from default to default, other"}, says: "in force"})

	solo := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	take("", "", use{route: "/new-cluster", page: "/new-cluster", says: "is registered",
		typed: []string{"name", "extra", "kind", "standalone", "addrs", solo.Addrs()[0], "username", solo.Admin.Name, "password", solo.Admin.Password}})
	take("extra", "", use{route: "/clusters/{name}", page: "/clusters/extra", typed: []string{"max_tenants", "9"}, says: "is saved"})
	take("extra", "", use{route: "/clusters/{name}/delete", page: "/clusters/extra", asks: []string{"cluster extra"}, word: "extra", says: "is forgotten"})

	const migration = "/migrations/{id}"
	way := []string{"cart", "from alpha to beta"}
	for _, steps := range [][][2]string{
		{{"cancel", "is cancelled"}},
		{{"switch", "is switched"}, {"rollback", "is rolled back"}, {"switch", "is switched"}, {"decommission", "are decommissioned"}},
	} {
		take("", "", use{route: "/new-migration", page: "/new-migration?tenant=cart", typed: []string{"to", "beta"}, says: "has started"})
		id := newest("/v1/migrations")
		take("", id, use{route: migration, page: migration, typed: []string{"pause_limit_ms", "20s"}, says: "are saved"})
		for _, step := range steps {
			p.awaitSync(id)
			take("", id, use{route: migration + "/" + step[0], page: migration, asks: way, says: step[1]})
			if step[0] == "rollback" {
				p.awaitSync(id)
				late[len(late)-2]()
				devtest.Equal(t, "phase after the old Switch form", devtest.Must(p.API.GetMigration(t.Context(), id))(t).Phase, "ready")
			}
		}
		devtest.Eventually(t, func() error {
			return has(fmt.Sprint(devtest.Must(p.API.GetMigration(t.Context(), id))(t).Cleaning), "false")
		})
	}

	t.Log("Much later, no form undoes what has come after it")
	for _, repeat := range late {
		repeat()
	}
	take("jobs", "", use{route: "/tenants/{name}/delete", page: settings, asks: []string{"tenant jobs"}, word: "jobs", says: "Tenant jobs is"})
	take("search", "", use{route: "/teams/{name}/delete", page: "/teams/search", asks: []string{"team search"}, word: "search", says: "is deleted"})
	take("", "", use{route: "/rebalance", page: "/rebalance?drain=beta", asks: []string{"Drain cluster beta", "cart, from beta to alpha"}, says: "Migrations started: 1"})
	p.sql(`UPDATE clusters SET stale = true WHERE name = 'solo-1'`)
	take("", "", use{route: "/recovery", page: "/recovery", asks: []string{"the registry"}, says: "is recovered"})
	devtest.Equal(t, "actions that were not taken", strings.Join(untried, ", "), "")
}

// takeTwice answers a form's question, first with Go back, and then sends copies of the form at the same moment.
// It returns a function that sends the form once more.
func (u *user) takeTwice(taken use) (repeat func()) {
	u.t.Helper()
	u.t.Log(taken.route)
	before, opened := u.changes(), u.get(taken.page).says(http.StatusOK)
	action, values := opened.filled(taken.route, taken.typed...)
	if !values.Has("retry") {
		u.t.Errorf("the form for %s lacks the template guards", taken.route)
	}
	final := values
	if taken.asks != nil {
		question := u.send(http.MethodPost, action, values.Encode()).says(http.StatusOK, "Go back")
		devtest.Check(u.t, has(question.shown("main"), taken.asks...))
		back := question.submit(taken.route, "back", "yes").follow().says(http.StatusOK)
		_, kept := back.form(taken.route)
		kept.Set("retry", values.Get("retry"))
		devtest.Equal(u.t, "the form after Go back", kept.Encode(), values.Encode())
		devtest.Equal(u.t, "changes before the answer", len(u.changes()), len(before))
		if action, final = question.form(taken.route); taken.word != "" {
			final.Set("confirm", taken.word)
		}
	}
	answers := make([]page, 3)
	var copies sync.WaitGroup
	for i := range answers {
		copies.Go(func() { answers[i] = u.send(http.MethodPost, action, final.Encode()) })
	}
	copies.Wait()
	for _, answer := range answers {
		// The notices' cookies have overwritten each other, so each is read from its own answer.
		notice, _ := url.QueryUnescape(answer.headers.Get("Set-Cookie"))
		if answer.status != http.StatusSeeOther {
			notice = answer.says(http.StatusOK).text()
		}
		devtest.Check(u.t, has(notice, taken.says))
	}
	lacks(u.t, answers[0].follow().says(http.StatusOK).body, `id="trouble"`)
	made := map[string]int{}
	for id, change := range u.changes() {
		if before[id] == "" {
			made[change]++
		}
	}
	if len(made) == 0 || slices.Max(slices.Collect(maps.Values(made))) > 1 {
		u.t.Errorf("%s made the changes %v", taken.route, made)
	}
	repeat = func() {
		u.t.Helper()
		before := len(u.changes())
		for _, sent := range []url.Values{values, final} {
			answer := u.send(http.MethodPost, action, sent.Encode())
			if answer.status != http.StatusSeeOther {
				lacks(u.t, answer.says(http.StatusOK).body, `id="trouble"`)
			}
			answer.follow() // which takes its notice
		}
		devtest.Equal(u.t, "changes after a repeat of "+taken.route, len(u.changes()), before)
	}
	repeat()
	return repeat
}

// changes returns by id what the audit log has, but for what tenantd did by itself.
func (p *platform) changes() map[string]string {
	p.t.Helper()
	changes := map[string]string{}
	for _, e := range devtest.Must(p.API.ListAudit(p.t.Context(), api.AuditFilter{}, api.PageRequest{Limit: 500}))(p.t).Items {
		if e.Actor != "auto" {
			changes[e.ID] = e.Action + " " + e.Subject
		}
	}
	return changes
}

func (p *platform) awaitSync(migration string) {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		if m := devtest.Must(p.API.GetMigration(p.t.Context(), migration))(p.t); !m.Progress.InSync || m.Phase == "dual_write" {
			return fmt.Errorf("the migration is at %+v", m)
		}
		return nil
	})
}

func (p *platform) sql(statement string, args ...any) {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), p.Postgres.URL())
	devtest.Check(p.t, err)
	_, err = conn.Exec(p.t.Context(), statement, args...)
	devtest.Check(p.t, errors.Join(err, conn.Close(p.t.Context())))
}

func TestAFormIsCarriedOutOnceAcrossTenantdsAndAfterItsOwnSessionEnds(t *testing.T) {
	t.Parallel()
	p := start(t)
	_, second, err := p.StartTenantd(t.Context())
	devtest.Check(t, err)
	owner := p.holder(p.token("shop", "owner").Secret)
	action, values := owner.get("/teams/shop/people").submit("/delete").form("/delete")
	before := len(p.changes())
	// A cookie is for all ports of its host, so a second jar keeps the notices apart.
	twin := p.visitor()
	address, err := url.Parse(p.url)
	devtest.Check(t, err)
	twin.client.Jar.SetCookies(address, owner.client.Jar.Cookies(address))
	var copies sync.WaitGroup
	var here, there page
	copies.Go(func() { here = owner.send(http.MethodPost, action, values.Encode()) })
	copies.Go(func() { there = twin.send(http.MethodPost, second.URL+action, values.Encode()) })
	copies.Wait()
	for _, answer := range []page{here, there} {
		answer.follow().says(http.StatusOK, "The token is deleted", "Sign in with the token")
	}
	owner.send(http.MethodPost, action, values.Encode()).follow().says(http.StatusOK, "The token is deleted", "changed nothing more")
	devtest.Equal(t, "changes", len(p.changes()), before+1)
}

func TestAFormWhosePageIsGoneLeadsToTheFirstPage(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/teams/shop/members", `{"email": "ann@example.com", "role": "owner"}`)
	p.create("/v1/teams/rivals/members", `{"email": "ann@example.com", "role": "viewer"}`)
	ann := p.person(mockoidc.MockUser{Subject: "1", Email: "ann@example.com", EmailVerified: true})
	settings := ann.get("/tenants/cart/settings")
	settings.submit("/settings", "quota.connections", "7").follow().says(http.StatusOK, "are saved")
	devtest.Must(p.API.DeleteTenant(t.Context(), "cart"))(t)
	settings.submit("/settings", "quota.connections", "7").follow().says(http.StatusOK, "changed nothing more", "no longer there")
	ann.get("/tenants/cart/settings").says(http.StatusNotFound)

	members := devtest.Must(p.API.ListMembers(t.Context(), "shop", api.PageRequest{}))(t).Items
	leave := members[slices.IndexFunc(members, func(m api.Member) bool { return m.Email != "" })].ID + "/remove"
	ann.get("/teams/shop/people").submit(leave).confirm(leave).follow().says(http.StatusOK, "The member is removed")
}
