package web_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// marks checks that one input is marked, and that the page tells its fault once.
func (p page) marks(name, fault string) page {
	p.t.Helper()
	var marked []string
	for node := range p.root.Descendants() {
		if _, invalid := attribute(node, "aria-invalid"); invalid {
			input, _ := attribute(node, "name")
			about, _ := attribute(node, "aria-describedby")
			if marked = append(marked, input); about != "" {
				devtest.Check(p.t, has(p.shown(about), fault))
			}
		}
	}
	devtest.Equal(p.t, "inputs marked for "+fault, strings.Join(slices.Compact(marked), " "), name)
	devtest.Equal(p.t, "times that the page says "+fault, strings.Count(p.text(), fault), 1)
	devtest.Equal(p.t, "names from the API", regexp.MustCompile(`\w+_(bytes|ms|seconds?|tenants)|sentinel\.\w+|\baddrs\b|\blru\b`).FindString(p.text()), "")
	return p
}

func TestRegistrationMarksTheInputThatIsWrong(t *testing.T) {
	t.Parallel()
	p := start(t)
	const form = "/new-cluster"
	c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Replicas: 1, Sentinel: true})
	opened := p.holder(p.API.Token).get(form)
	direct := []string{"name", "extra", "kind", "standalone", "addrs", c.Addrs()[0], "username", c.Admin.Name, "password", c.Admin.Password}
	monitored := append(slices.Clone(direct), "addrs", strings.Join(c.Registration().Addrs, " "),
		"sentinel.name", c.Name, "sentinel.username", c.SentinelAdmin.Name, "sentinel.password", c.SentinelAdmin.Password)
	for _, wrong := range []struct {
		others             []string
		name, value, fault string
	}{
		{direct, "password", "wrong", "refuses the username and password"},
		{direct, "kind", "cluster", "is of kind standalone"},
		{direct, "tls", "true", "turn “Reach the nodes over TLS” off"},
		{direct, "addrs", "nowhere elsewhere", "must be HOST:PORT"},
		{monitored, "password", "wrong", "refuses the username and password"},
		{monitored, "sentinel.password", "wrong", "refuses “Sentinels' user” and “Sentinels' password”"},
		{monitored, "sentinel.name", "other", "monitors no primary"},
	} {
		opened.submit(form, append(slices.Clone(wrong.others), wrong.name, wrong.value)...).
			says(http.StatusUnprocessableEntity).marks(wrong.name, wrong.fault).holds(form, "name", "extra")
	}
}

func TestARefusalComesBeforeTheQuestionAndKeepsThePage(t *testing.T) {
	t.Parallel()
	p := start(t)
	admin := p.holder(p.API.Token)
	admin.get("/faults").submit("/faults", "tenant", "cart", "duration_seconds", "2d").marks("duration_seconds", "must be from 1s to 1d").
		submit("/faults", "duration_seconds", "1m", "zone", "east").marks("zone", `no zone "east"`)
	admin.get("/tenants/cart/settings").submit("/pools", "pools", "memory").marks("pools", "no pool named")
	admin.get("/tenants/cart/settings").submit("/settings", "policy.timeout_ms", "1h").marks("policy.timeout_ms", "from 1ms to 10m")
	admin.send(http.MethodPost, "/clusters/alpha/delete", "").says(http.StatusConflict, "still holds tenants", "Nodes up")
	admin.get("/new-migration?tenant=cart").holds("/new-migration", "to", "alpha").submit("/new-migration").marks("to", "nothing would move")
	p.holder(p.token("shop", "member").Secret).get("/teams/shop").submit("/requests", "reason", "More").
		marks("budget.memory_bytes", "“Memory”, “Operations a second” or both").
		submit("/requests", "budget.memory_bytes", "1MiB").marks("budget.memory_bytes", "has that much already")

	admin.get("/rebalance?drain=gamma").marks("drain", "no cluster named")
	admin.get("/rebalance?tenant=cart&memory=0").marks("memory", "must be from")
	admin.get("/people/tokens?actor=nobody").marks("actor", "must be an email address")
	for path, kept := range map[string]string{
		"/?team=nobody&search=ca":                `name="search" value="ca"`,
		"/new-migration?tenant=nobody":           `value="nobody"`,
		"/teams/shop/usage?month=May":            "Download CSV",
		"/tenants/cart/keys?match=a*&cursor=bad": `name="match" value="a*"`,
	} {
		refused := admin.get(path)
		devtest.Equal(t, path+": refused", refused.status/100, 4)
		devtest.Check(t, has(refused.body, `id="trouble"`, kept))
		lacks(t, refused.body, "nobody\" hx-trigger")
	}
}

func TestWhatIsSaidToBeLeftOfABudgetCanBeHad(t *testing.T) {
	t.Parallel()
	p := start(t)
	const form = "/new-tenant"
	for i, budget := range []int64{2340 << 20, 2340<<20 - 1} {
		team := fmt.Sprint("team-", i)
		p.create("/v1/teams", fmt.Sprintf(`{"name": %q, "budget": {"memory_bytes": %d}}`, team, budget))
		opened := p.holder(p.token(team, "member").Secret).get(form)
		opened.submit(form, "name", team, "quota.memory_bytes", "325MiB").says(http.StatusOK)
		opened = opened.get(form)
		left := regexp.MustCompile(`\(([^()]+) left\)`).FindStringSubmatch(opened.text())[1]
		devtest.Equal(t, "left", left, fmt.Sprint(2015-i, " MiB"))
		opened.submit(form, "name", "large", "quota.memory_bytes", "2.0 GiB").marks("quota.memory_bytes", "there is "+left+" left for this tenant")
		// The budget lets it pass, and placement finds no cluster as large.
		lacks(t, opened.submit(form, "name", "large", "quota.memory_bytes", left).text(), "over its budget")
		devtest.Must(p.API.DeleteTenant(t.Context(), team))(t)
	}
	call[created](p, http.MethodPatch, "/v1/teams/shop", `{"budget": {"memory_bytes": 100000000}}`)
	opened := p.holder(p.token("shop", "member").Secret).get(form).says(http.StatusOK, "79 MiB and")
	opened.submit(form, "name", "rest", "quota.memory_bytes", "79 MiB").says(http.StatusOK, "works now")

	p.create("/v1/tenants", `{"name": "wide", "team": "team-0", "quota": {"memory_bytes": 1258291200}}`)
	p.holder(p.API.Token).get("/teams/team-0").says(http.StatusOK, "1200 MiB of 2340 MiB")
}

func TestNothingIsSaidToWorkThatDoesNot(t *testing.T) {
	t.Parallel()
	p := start(t)
	admin := p.holder(p.API.Token)
	const credentials, settings = "/tenants/cart/credentials", "/tenants/cart/settings"
	opened := admin.get(credentials)
	secret := opened.submit(credentials, "description", "new").says(http.StatusOK, "works now").shown("url")
	id := slices.MaxFunc(call[api.Page[api.Credential]](p, http.MethodGet, "/v1"+credentials, "").Items,
		func(a, b api.Credential) int { return a.CreatedAt.Compare(b.CreatedAt) }).ID
	p.create("/v1"+credentials+"/"+id+"/rotate", "{}")
	lacks(t, opened.submit(credentials, "description", "new").says(http.StatusOK, "has since been rotated").text(), "works now")
	call[created](p, http.MethodDelete, "/v1"+credentials+"/"+id, "")
	lacks(t, opened.submit(credentials, "description", "new").follow().says(http.StatusOK, "has since been revoked").text(), "works now", secret)

	opened = admin.get("/admin-tokens")
	secret = opened.submit("/admin-tokens", "name", "ci").shown("token")
	admin.get("/admin-tokens").submit("/delete").confirm("/delete")
	lacks(t, opened.submit("/admin-tokens", "name", "ci").follow().says(http.StatusOK, "has since been deleted").text(), secret)

	p.create("/v1/pools", `{"name": "empty", "url": "redis://empty.example:6380"}`)
	for _, answer := range []func() page{
		func() page { return admin.get(settings).submit("/pools", "pools", "empty").confirm("/pools") },
		func() page { return admin.get(settings).submit(settings, "quota.connections", "9") },
		func() page { return admin.get(credentials).submit(credentials) },
		func() page { return admin.get("/faults").submit("/faults", "tenant", "cart").confirm("/faults") },
	} {
		lacks(t, answer().follow().says(http.StatusOK, "saved, but no gateway is connected").text(), "in force", "works now")
	}
}

func TestPurposeChoosesWhatTheFormLeavesOut(t *testing.T) {
	t.Parallel()
	p := start(t)
	const form = "/new-tenant"
	admin := p.holder(p.API.Token)
	for i, c := range []struct {
		typed      []string
		want, note string
	}{
		{nil, "single volatile-lru 8", ""},
		{[]string{"purpose", "cache"}, "single lru 16", ""},
		{[]string{"purpose", "cache", "mode", "sharded", "quota.burst_memory_bytes", "8MiB"}, "sharded lru 8", ""},
		{[]string{"purpose", "cache", "policy.eviction", "none"}, "single none 8", ""},
		{[]string{"purpose", "queues"}, "single none 8", ""},
		{[]string{"purpose", "queues", "policy.eviction", "lru"}, "single lru 8", "Its eviction is “Evict idle keys”, so it can lose jobs"},
		{[]string{"purpose", "queues", "clusters", "beta"}, "sharded none 8", "get CROSSSLOT"},
	} {
		name := fmt.Sprint("t", i)
		admin.get(form).submit(form, append([]string{"name", name, "team", "rivals", "quota.memory_bytes", "8MiB"}, c.typed...)...).says(http.StatusOK, c.note)
		made := devtest.Must(p.API.GetTenant(t.Context(), name))(t)
		devtest.Equal(t, fmt.Sprint(c.typed), fmt.Sprint(made.Mode, " ", made.Policy.Eviction, " ", made.Quota.BurstMemoryBytes>>20), c.want)
	}
	t.Log("Queues that outgrow a node are refused, where a cache is sharded")
	admin.get(form).submit(form, "name", "large", "team", "rivals", "quota.memory_bytes", "600MiB", "purpose", "queues").marks("quota.memory_bytes", "does not fit").
		holds(form, "purpose", "queues").submit(form, "purpose", "cache").says(http.StatusOK, "its mode is sharded")
}

func TestTheSoakCountsDownAndTimesAreTakenBackAsShown(t *testing.T) {
	t.Parallel()
	p := start(t)
	id := p.create("/v1/migrations", `{"tenant": "cart", "to": ["beta"], "auto": true, "soak_seconds": 2592000, "pause_limit_ms": 20500}`).ID
	admin, page := p.holder(p.API.Token), "/migrations/"+id
	devtest.Eventually(t, func() error { return has(admin.get(page).text(), "The soak ends in 30 days.") })
	admin.get(page).holds(page, "soak_seconds", "30d").holds(page, "pause_limit_ms", "20s500ms").
		submit(page, "soak_seconds", "1d12h").follow().says(http.StatusOK, "The soak ends in 1 day 12 h.").holds(page, "soak_seconds", "1d12h")
}
