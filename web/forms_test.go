package web_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

func TestRefusedFormKeepsWhatWasTypedAndNamesTheCause(t *testing.T) {
	t.Parallel()
	p := start(t)
	member := p.holder(p.token("shop", "member").Secret)
	const form = "/new-tenant"
	again := member.get(form).says(http.StatusOK, "shop (496 MiB and 950,000 ops/s left)", "Sharded", "Single").
		submit(form, "name", "jobs", "description", hostile, "mode", "single", "quota.memory_bytes", "1,5GiB", "policy.eviction", "none").
		says(http.StatusUnprocessableEntity, `"1,5GiB" is not a size`).holds(form, "description", hostile).holds(form, "mode", "single").
		submit(form, "quota.memory_bytes", "2 gb").says(http.StatusConflict, "over its budget of 512 MiB", "ask for a larger budget")
	devtest.Check(t, has(again.body, `href="/teams/shop#request"`, `aria-invalid="true"`))

	t.Log("Sending it twice creates one tenant, and shows one secret")
	first, second := again.submit(form, "quota.memory_bytes", " 32mib "), again.submit(form, "quota.memory_bytes", " 32mib ")
	devtest.Equal(t, "URL", second.says(http.StatusOK).shown("url"), first.says(http.StatusOK, "cannot be shown again").shown("url"))
	jobs := devtest.Must(p.API.GetTenant(t.Context(), "jobs"))(t)
	devtest.Equal(t, "tenant", fmt.Sprintln(jobs.Mode, jobs.Quota.MemoryBytes, jobs.Policy.Eviction, jobs.Description), fmt.Sprintln("single", 32<<20, "none", hostile))
	again.submit(form, "name", "other", "quota.memory_bytes", "1MiB").says(http.StatusOK, "redis://other:")

	t.Log("Deleting takes the name")
	question := member.get("/tenants/jobs/settings").submit("/delete")
	question.confirm("/delete", "confirm", "cart").says(http.StatusUnprocessableEntity, "nothing was done")
	member.get("/tenants/jobs").says(http.StatusOK)
	question.confirm("/delete", "confirm", "jobs").follow().says(http.StatusOK, "Tenant jobs is")
	lacks(t, member.get("/").text(), "Tenant jobs is")

	member.send(http.MethodPost, form, "name="+strings.Repeat("x", 2<<20)).says(http.StatusUnprocessableEntity, "too large")
	member.get("/tenants/cart/keys?cursor=wrong").says(http.StatusUnprocessableEntity, "Cursor must be", "Overview")
	member.get("/nowhere").says(http.StatusNotFound, "no such page", "Sign out")
}

func TestSettingsLoseNobodysChange(t *testing.T) {
	t.Parallel()
	p := start(t)
	const form = "/tenants/cart/settings"
	call[created](p, http.MethodPatch, "/v1/tenants/cart", `{"quota": {"memory_bytes": 17000001}}`)
	member := p.holder(p.token("shop", "member").Secret)
	opened := member.get(form)
	opened.submit(form).follow().says(http.StatusOK, "Nothing was changed")

	call[created](p, http.MethodPatch, "/v1/tenants/cart", `{"quota": {"connections": 7}, "policy": {"timeout_ms": 90000}}`)
	opened.submit(form, "quota.connections", "many").says(http.StatusUnprocessableEntity, "not a whole number").
		submit(form, "quota.connections", "2,000", "policy.scripts", "false").
		says(http.StatusPreconditionFailed, "Somebody else changed this", "It is now 7").
		holds(form, "quota.connections", "2,000").holds(form, "policy.timeout_ms", "1m30s").holds(form, "policy.scripts", "false").
		submit(form, "policy.eviction", "volatile-lru", "policy.partial_reads", "fail", "policy.read_from", "nearest", "policy.hot_key_cache", "true",
			"policy.split_transactions", "true", "policy.hot_key_ops_per_second", "9", "quota.bytes_per_second", "1GB", "quota.ops_per_second", "11",
			"policy.max_command_ms", "1s", "policy.script_memory_bytes", "8MiB", "quota.databases", "3", "policy.cluster_api", "true", "policy.notify_keyspace_events", "Ex").
		says(http.StatusForbidden, "Only an admin can raise the time limit of a command above 250ms").submit(form, "policy.max_command_ms", "100ms").
		follow().says(http.StatusOK, "saved")
	cart := devtest.Must(p.API.GetTenant(t.Context(), "cart"))(t)
	devtest.Equal(t, "quota", cart.Quota, snapshot.Quota{MemoryBytes: 17000001, OpsPerSecond: 11, BytesPerSecond: 1e9, Connections: 2000, Databases: 3, BurstMemoryBytes: 17000001})
	devtest.Equal(t, "policy", cart.Policy, snapshot.Policy{
		Eviction: snapshot.EvictVolatileLRU, TimeoutMS: 90000, PartialReads: snapshot.PartialFail, SplitTransactions: true,
		HotKeyCache: true, HotKeyOpsPerSecond: 9, ReadFrom: snapshot.ReadNearest, MaxCommandMS: 100, ScriptMemoryBytes: 8 << 20, ClusterAPI: true, NotifyKeyspaceEvents: "xE",
	})
	opened.submit("/delete").says(http.StatusPreconditionFailed, "Somebody else changed this")
}

func TestBurstFollowsTheMemoryUntilItIsSet(t *testing.T) {
	t.Parallel()
	p := start(t)
	const form = "/tenants/cart/settings"
	member := p.holder(p.token("shop", "member").Secret)
	member.get(form).submit(form, "quota.memory_bytes", "2MiB").follow().holds(form, "quota.burst_memory_bytes", "2MiB").
		submit(form, "quota.burst_memory_bytes", "1MiB").says(http.StatusUnprocessableEntity, "from the memory quota of 2MiB").
		submit(form, "quota.burst_memory_bytes", "8MiB").follow().
		submit(form, "quota.memory_bytes", "4MiB").follow().holds(form, "quota.burst_memory_bytes", "8MiB")
	member.get("/new-tenant").submit("/new-tenant", "name", "eager", "quota.memory_bytes", "1MiB", "quota.burst_memory_bytes", "3MiB")
	member.get("/tenants/eager/settings").holds("/tenants/eager/settings", "quota.burst_memory_bytes", "3MiB")
}

func TestOwnerManagesPeopleAndTokens(t *testing.T) {
	t.Parallel()
	p := start(t)
	owner := p.holder(p.token("shop", "owner").Secret)
	people := owner.get("/teams/shop/people").submit("/members", "email", "nobody").says(http.StatusUnprocessableEntity, "must be an address").
		submit("/members", "email", "dev@example.com", "role", "viewer").follow().says(http.StatusOK, "dev@example.com")
	group := slices.MaxFunc(devtest.Must(p.API.ListMembers(t.Context(), "shop", api.PageRequest{}))(t).Items,
		func(a, b api.Member) int { return cmp.Compare(a.Group, b.Group) }).ID
	people.holds(group, "role", "member").submit(group, "role", "owner").follow().holds(group, "role", "owner")
	lacks(t, people.submit(group+"/remove").confirm("/remove").follow().says(http.StatusOK, "removed").text(), "shop-devs")

	secret := people.submit("/tokens", "name", "ci", "role", "viewer", "expires_in_seconds", "30d").shown("token")
	var me api.Caller
	devtest.Check(t, api.Client{URL: p.API.URL, Token: secret}.Do(t.Context(), http.MethodGet, "/v1/me", nil, &me))
	devtest.Equal(t, "days", time.Until(*me.ExpiresAt).Round(time.Hour), 30*24*time.Hour)
	lacks(t, owner.get("/teams/shop/people").body+owner.get("/audit").body, secret)
	owner.get("/teams/shop/people").submit("/delete").confirm("/delete").follow().says(http.StatusOK, "The token is deleted")
	devtest.Equal(t, "status", api.Status(api.Client{URL: p.API.URL, Token: secret}.Do(t.Context(), http.MethodGet, "/v1/me", nil, nil)), http.StatusUnauthorized)
}

func TestAdminRunsTheFleet(t *testing.T) {
	t.Parallel()
	p := start(t)
	admin := p.holder(p.API.Token)
	admin.get("/teams").submit("/teams", "name", "search", "budget.memory_bytes", "2GiB").follow()
	admin.get("/teams/search").says(http.StatusOK, "of 2.0 GiB", "of unlimited").
		submit("/search", "budget.memory_bytes", "Unlimited", "budget.ops_per_second", "70,000").follow().says(http.StatusOK, "0 B of unlimited", "of 70,000").
		submit("/delete").confirm("/delete", "confirm", "search").follow().says(http.StatusOK, "Team search is deleted")

	admin.get("/tenants/cart/settings").submit("/suspend", "reason", "It floods").confirm("/suspend").follow().says(http.StatusOK, "suspended", "It floods").
		submit("/resume").follow().says(http.StatusOK, "sign in again")

	admin.get("/faults").submit("/faults", "tenant", "cart", "percent", "NaN").says(http.StatusUnprocessableEntity, "not a number").
		submit("/faults", "percent", "12.5 %").confirm("/faults").follow().says(http.StatusOK, "latency 250ms", "tenant=cart", "12.5%").
		submit("/end").follow().says(http.StatusOK, "No fault is injected")

	solo := p.Clusters[3]
	admin.get("/clusters/"+solo.Name).submit("/delete").confirm("/delete", "confirm", solo.Name).follow().says(http.StatusOK, "forgotten")
	refused := admin.get("/new-cluster").submit("/new-cluster", "name", "Again", "kind", "standalone", "addrs", solo.Nodes()[0].Addr,
		"username", solo.Admin.Name, "password", solo.Admin.Password).says(http.StatusUnprocessableEntity, "lowercase")
	lacks(t, refused.body, solo.Admin.Password)
	refused.submit("/new-cluster", "name", "again", "password", solo.Admin.Password).follow().says(http.StatusOK, "registered", "primary")
	admin.get("/gateways").says(http.StatusOK, p.Gateways[0].Addr).
		submit("/pools", "name", "spare", "url", "redis://spare.example:6380").follow().says(http.StatusOK, "--pool spare").
		submit("/spare/delete").confirm("/spare/delete").follow().says(http.StatusOK, "The pool is deleted")
	admin.get("/admin-tokens").submit("/admin-tokens", "name", "a\xffb").says(http.StatusUnprocessableEntity, "UTF-8")

	admin.get("/rebalance?tenant=cart&memory=lots").says(http.StatusUnprocessableEntity, "not a size")
	admin.get("/rebalance?drain=alpha").says(http.StatusOK, "The plan to drain alpha", "cart").
		submit("/rebalance").confirm("/rebalance").follow().says(http.StatusOK, "Migrations started: 1", "automatic", "beta")
	devtest.Equal(t, "tenants allowed", devtest.Must(p.API.GetCluster(t.Context(), "alpha"))(t).MaxTenants, 0)
	admin.get("/audit").says(http.StatusOK, "migration.create", "max_tenants256 0")

	devtest.Check(t, p.Postgres.Stop())
	admin.get("/").says(http.StatusServiceUnavailable, "Postgres is not answering")
}

func TestLongListsHavePages(t *testing.T) {
	t.Parallel()
	p := start(t)
	for i := range 50 {
		p.create("/v1/teams", fmt.Sprintf(`{"name": "t%02d"}`, i))
	}
	c := p.connect(p.cart.Credential)
	for i := range 300 {
		c.Want("+OK", "SET", fmt.Sprintf("key-%03d", i), "v")
	}
	admin := p.holder(p.API.Token)
	for _, list := range []struct {
		path, row string
		want      int
	}{{"/teams", `href="/teams/t`, 50}, {"/tenants/cart/keys?match=key-*", `>key-`, 300}, {"/audit", `team/t`, 50}} {
		rows, pages := 0, 0
		for path := list.path; path != ""; pages++ {
			page := admin.get(path).says(http.StatusOK)
			rows, path = rows+strings.Count(page.body, list.row), ""
			for node := range page.root.Descendants() {
				if rel, _ := attribute(node, "rel"); rel == "next" {
					path, _ = attribute(node, "href")
				}
			}
		}
		if rows != list.want || pages < 2 {
			t.Errorf("%s: %d rows on %d pages", list.path, rows, pages)
		}
	}
}

func TestNodeTimeAndStallsAreShown(t *testing.T) {
	t.Parallel()
	p := start(t)
	node := p.reportStall("<b>sort")
	member := p.holder(p.token("shop", "member").Secret)
	member.get("/tenants/cart").says(http.StatusOK, "Node time a second")
	member.get("/tenants/cart/commands").says(http.StatusOK, "command <B>SORT", "silent", "The node answered nobody")
	member.get("/teams/shop/usage").says(http.StatusOK, "Node time", "90 s")
	p.holder(p.API.Token).get("/clusters/alpha").says(http.StatusOK, "Top tenants by node time", node+" cart shop 90 s")
}

// reportStall has a gateway report that a command of cart's silenced a node, which it returns.
func (p *platform) reportStall(command string) (node string) {
	p.t.Helper()
	const micros = 90_000_000
	node = p.Cluster("alpha").Addrs()[0]
	report := usage.Report{Gateway: "stalled", Serial: 1, Tenants: []usage.Tenant{{
		ID: probe.Locate(p.t, p.Stack, "cart").ID, Seconds: 1, Counts: usage.Counts{NodeMicros: micros},
		Nodes:    []usage.NodeTime{{Cluster: "alpha", Node: node, Micros: micros}},
		Runaways: []usage.Runaway{{SHA: "abc", Command: command, Cluster: "alpha", Node: node, Silent: true, At: time.Now()}},
	}}}
	devtest.Check(p.t, api.Client{URL: p.API.URL, Token: p.GatewayToken}.Do(p.t.Context(), http.MethodPost, usage.ReportPath, report, nil))
	return node
}
