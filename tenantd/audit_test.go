package tenantd_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/migrations"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

func TestAuditSaysWhoChangedWhatNewestFirst(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	token := d.issueToken(team, api.RoleMember)
	id := d.holding(token.Secret).inject(outageOf("cart"))
	devtest.Check(t, d.DeleteFault(t.Context(), id))
	d.must(http.MethodDelete, "/v1/teams/shop/tokens/"+token.ID, nil, nil)
	d.issueToken("rivals", api.RoleOwner)

	var lines []string
	for page := (api.Page[api.AuditEntry]{}); lines == nil || page.Next != ""; {
		path := "/v1/audit?team=shop&limit=3&cursor=" + page.Next
		page = api.Page[api.AuditEntry]{}
		d.must(http.MethodGet, path, nil, &page)
		if len(page.Items) == 0 {
			t.Fatalf("%s is empty", path)
		}
		for _, e := range page.Items {
			lines = append(lines, fmt.Sprint(e.Actor, " ", e.Action, " ", e.Subject, " ", e.Team, " ", e.Before["id"], " ", e.After["id"]))
		}
	}
	devtest.Equal(t, "entries", strings.Join(lines, "\n"), strings.NewReplacer("T", token.ID, "F", id, "C", d.served("cart").Credentials[0].ID).Replace(`admin token.delete token/T shop T <nil>
admin fault.delete fault/F shop F <nil>
token/T (ci) fault.create fault/F shop <nil> F
admin token.create token/T shop <nil> T
admin credential.create tenant/cart shop <nil> C
admin tenant.create tenant/cart shop <nil> <nil>
admin team.create team/shop shop <nil> <nil>`))
	d.refuses(http.MethodGet, "/v1/audit?cursor=x", nil, http.StatusUnprocessableEntity, "cursor")

	conn := d.postgres()
	d.sql(conn, `UPDATE audit SET at = now() - '401 days'::interval WHERE team = 'shop'`)
	d.awaitRow(conn, `SELECT string_agg(DISTINCT team, '') FROM audit`, "rivals")
}

func TestChangeThatCannotBeAuditedIsNotMade(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	id, token := d.inject(outageOf("cart")), d.issueToken(team, api.RoleViewer)
	before := d.text("/v1/faults") + d.text("/v1/teams/shop/tokens")
	d.sql(d.postgres(), `ALTER TABLE audit ADD CHECK (false) NOT VALID`)
	d.refuses(http.MethodPost, "/v1/faults", outageOf("cart"), http.StatusInternalServerError)
	d.refuses(http.MethodDelete, "/v1/faults/"+id, nil, http.StatusInternalServerError)
	d.refuses(http.MethodPost, "/v1/teams/shop/tokens", api.NewToken{NewAdminToken: api.NewAdminToken{Name: "ci"}, Role: api.RoleOwner}, http.StatusInternalServerError)
	d.refuses(http.MethodDelete, "/v1/teams/shop/tokens/"+token.ID, nil, http.StatusInternalServerError)
	devtest.Equal(t, "rules and tokens", d.text("/v1/faults")+d.text("/v1/teams/shop/tokens"), before)
}

func TestAuditHasBeforeAndAfterButNoSecretAndNoKeyForViewers(t *testing.T) {
	t.Parallel()
	node := solo(t, devstack.ClusterOptions{Name: "solo"})
	d := start(t, usualPace(), node)
	var created api.CreatedTenant
	var rotated api.IssuedCredential
	d.must(http.MethodPost, "/v1/tenants", single("cart"), &created)
	d.must(http.MethodPost, "/v1/tenants/cart/credentials/"+created.Credential.ID+"/rotate", nil, &rotated)
	d.must(http.MethodPatch, "/v1/clusters/solo", api.ClusterPatch{Password: &node.Admin.Password}, nil)
	d.must(http.MethodPut, "/v1/tenants/cart/key-limits", raw(`{"key": "private\u0000name", "ops_per_second": 1}`), nil)
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"description": "baskets"}`), nil)

	last := itemsAt[api.AuditEntry](d, "/v1/audit")[0]
	devtest.Equal(t, "the last change", fmt.Sprint(last.Action, " ", last.Before["description"], " ", last.After["description"]), "tenant.update <nil> baskets")
	all := d.text("/v1/audit")
	mentions(t, all, "cluster.create", "cluster.update", "credential.rotate", `private\u0000name`)
	hides(t, all, node.Admin.Password, created.Credential.Secret, rotated.Secret, snapshot.HashSecret(rotated.Secret))
	mentions(t, d.as(team, api.RoleMember).text("/v1/audit"), "private")
	hides(t, d.as(team, api.RoleViewer).text("/v1/audit"), "private", "cluster.")
}

// audited lists the entries that match a query, oldest first, as "ACTION SUBJECT TEAM/TENANT OUTCOME".
func (d *daemon) audited(query string) string {
	d.t.Helper()
	var lines []string
	for _, e := range slices.Backward(itemsAt[api.AuditEntry](d, "/v1/audit?limit=1000&"+query)) {
		lines = append(lines, fmt.Sprintf("%s %s %s/%s %s", e.Action, e.Subject, e.Team, e.Tenant, e.Outcome))
	}
	return strings.Join(lines, "; ")
}

func TestRefusedChangesAreAuditedButNotMistakesOrOtherTeamsObjects(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"memory_bytes": 67108864}}`), nil)
	viewer, member, rival := d.as(team, api.RoleViewer), d.as(team, api.RoleMember), d.as("rivals", api.RoleOwner)
	version := d.snapshot().Version
	for range 3 {
		viewer.refuses(http.MethodDelete, "/v1/tenants/cart", nil, http.StatusForbidden)
	}
	member.refuses(http.MethodPatch, "/v1/tenants/cart", raw(`{"quota": {"memory_bytes": 100000000}}`), http.StatusConflict)
	member.refuses(http.MethodPatch, "/v1/tenants/cart", raw(`{"quota": {"memory_bytes": -1}}`), http.StatusUnprocessableEntity)
	member.refuses(http.MethodGet, "/v1/clusters", nil, http.StatusForbidden)
	rival.refuses(http.MethodDelete, "/v1/tenants/cart", nil, http.StatusNotFound)
	rival.refuses(http.MethodPost, "/v1/tenants", raw(`{"name": "cart", "team": "rivals"}`), http.StatusConflict)
	rival.refuses(http.MethodDelete, "/v1/clusters/near", nil, http.StatusForbidden)
	d.refuses(http.MethodDelete, "/v1/teams/shop", nil, http.StatusConflict)
	devtest.Equal(t, "the registry's version", d.snapshot().Version, version)

	const (
		ours   = "tenant.delete tenant/cart shop/cart refused; tenant.update tenant/cart shop/cart refused"
		theirs = "tenant.create tenant/cart rivals/cart refused; cluster.delete cluster/near rivals/ refused"
	)
	devtest.Equal(t, "all refusals", d.audited("outcome=refused"), ours+"; "+theirs+"; team.delete team/shop shop/ refused")
	devtest.Equal(t, "the team's", viewer.audited("outcome=refused"), ours)
	devtest.Equal(t, "the other team's", rival.audited("outcome=refused"), theirs)
	mentions(t, member.text("/v1/audit?outcome=refused"), "over its budget", "this needs the role member")
	mentions(t, viewer.text("/v1/audit?outcome=refused"), "this needs the role member")
	hides(t, viewer.text("/v1/audit?outcome=refused"), "over its budget")
}

func TestOneActorsRefusalsAreBounded(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace())
	viewer, member := d.as(team, api.RoleViewer), d.as(team, api.RoleMember)
	for i := range store.MaxRefusalsADay + 5 {
		viewer.refuses(http.MethodDelete, fmt.Sprint("/v1/pools/p", i), nil, http.StatusForbidden)
	}
	member.refuses(http.MethodDelete, "/v1/pools/p", nil, http.StatusForbidden)
	entries := itemsAt[api.AuditEntry](d, "/v1/audit?outcome=refused&limit=1000")
	devtest.Equal(t, "entries", len(entries), store.MaxRefusalsADay+1)
	devtest.Equal(t, "another actor's", entries[0].Subject, "pool/p")
	mentions(t, entries[1].Cause, "further ones are not recorded")
}

func TestAuditFiltersKeepToTheReadersTeams(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	token := d.issueToken(team, api.RoleMember)
	_, err := d.connect().Exec(t.Context(), `UPDATE tokens SET makers = '{person/ann@example.com}'`)
	devtest.Check(t, err)
	member, rival := d.holding(token.Secret), d.as("rivals", api.RoleOwner)
	member.must(http.MethodDelete, "/v1/tenants/cart", nil, nil)
	d.awaitGone("cart")
	d.create(api.NewTenant{Name: "cart", Team: "rivals", Mode: snapshot.ModeSingle})

	const deleted = "tenant.delete tenant/cart shop/cart succeeded"
	created := func(team string) string {
		return fmt.Sprintf("tenant.create tenant/cart %s/cart succeeded; credential.create tenant/cart %[1]s/cart succeeded", team)
	}
	devtest.Equal(t, "the deleted tenant", member.audited("tenant=cart"), created(team)+"; "+deleted)
	devtest.Equal(t, "its namesake", rival.audited("tenant=cart"), created("rivals"))
	devtest.Equal(t, "both filters", d.audited("tenant=cart&team=rivals"), created("rivals"))
	for _, actor := range []string{"Ann@example.com", "person/ann@example.com", "token/" + token.ID, "token/" + token.ID + " (ci)"} {
		devtest.Equal(t, actor, d.audited("actor="+url.QueryEscape(actor)), deleted)
		devtest.Equal(t, actor+", for another team", rival.audited("actor="+url.QueryEscape(actor)), "")
	}
	for _, unknown := range []string{"tenant=none", "tenant=%00%ff", "actor=none", "actor=%00", "outcome=failed"} {
		devtest.Equal(t, unknown, d.audited(unknown), "")
	}
	d.refuses(http.MethodGet, "/v1/audit?outcome=good", nil, http.StatusUnprocessableEntity, "succeeded, pending")
	d.refuses(http.MethodGet, "/v1/audit?team=%00", nil, http.StatusNotFound)

	d.must(http.MethodDelete, "/v1/teams/shop", nil, nil)
	mentions(t, d.audited("team=shop"), deleted, "team.delete")
	devtest.Check(t, devstack.EnsureTeam(t.Context(), d.Client, team))
	devtest.Equal(t, "a new team of the same name", d.as(team, api.RoleViewer).audited("team=shop&tenant=cart"), "")
}

// olderRegistry returns a tenantd that has not been launched, and its database with the schema up to a step.
func olderRegistry(t *testing.T, step int64) (*daemon, *pgx.Conn) {
	t.Helper()
	old := &daemon{t: t, config: tenantd.Config{PostgresURL: devtest.Database(t)}}
	conn := old.connect()
	db := stdlib.OpenDB(*conn.Config())
	defer func() { _ = db.Close() }()
	schema, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files)
	devtest.Check(t, err)
	_, err = schema.UpTo(t.Context(), step)
	devtest.Check(t, err)
	return old, conn
}

func TestStoredEntriesGetWhatCanBeKnownOfThem(t *testing.T) {
	t.Parallel()
	const released = 12
	old, conn := olderRegistry(t, released)
	// The tokens, the tenants and their migrations have all been deleted since.
	_, err := conn.Exec(t.Context(), `INSERT INTO audit (actor, action, subject, team_id, team, before, after) VALUES
		('person/ann', 'token.create', 'token/a', 0, '', NULL, '{}'),
		('token/a (ci)', 'token.create', 'token/b', 0, '', NULL, '{}'),
		('token/b (ci)', 'tenant.create', 'tenant/cart', 1, 'shop', NULL, '{}'),
		('token/lost (ci)', 'fault.delete', 'fault/f', 1, 'shop', '{"tenant": "cart"}', NULL),
		('admin', 'migration.switch', 'migration/m', 0, '', '{"phase": "ready"}', '{"tenant": "cart", "auto": false, "pending": "switch", "key": "\u0000"}'),
		('auto', 'tenant.move', 'tenant/cart', 1, 'shop', '{}', '{}'),
		('admin', 'migration.rollback', 'migration/m', 0, '', '{"phase": "switched"}', '{"tenant": "cart", "auto": false, "pending": "rollback"}'),
		('admin', 'migration.rollback', 'migration/m', 0, '', '{"phase": "switched", "refusal": "parity failed"}', '{"tenant": "cart", "pending": "rollback"}'),
		('admin', 'tenant.delete', 'tenant/cart', 1, 'shop', '{}', NULL),
		('admin', 'tenant.create', 'tenant/cart', 2, 'rivals', NULL, '{}'),
		('admin', 'migration.switch', 'migration/n', 0, '', '{"phase": "ready"}', '{"tenant": "cart", "pending": "switch"}'),
		('auto', 'tenant.move', 'tenant/cart', 2, 'rivals', '{}', '{}'),
		('admin', 'tenant.create', 'tenant/late', 2, 'rivals', NULL, '{}'),
		('admin', 'tenant.abandon', 'tenant/late', 2, 'rivals', '{}', NULL)`)
	devtest.Check(t, err)

	d := launch(t, old.config)
	devtest.Equal(t, "the first tenant's", d.audited("team=shop&tenant=cart"), "tenant.create tenant/cart shop/cart succeeded; fault.delete fault/f shop/cart succeeded; "+
		"migration.switch migration/m shop/cart succeeded; tenant.move tenant/cart shop/cart succeeded; migration.rollback migration/m shop/cart refused; "+
		"migration.rollback migration/m shop/cart unknown; tenant.delete tenant/cart shop/cart succeeded")
	mentions(t, d.audited("team=rivals"), "migration.switch migration/n rivals/cart succeeded", "tenant.create tenant/late rivals/late failed")
	t.Log("A tenantd of the last release, which may still run, shows a team every entry that has its id")
	d.awaitRow(conn, `SELECT count(*)::text FROM audit WHERE subject LIKE 'migration/%' AND team_id <> 0`, "0")
	devtest.Equal(t, "the cause", itemsAt[api.AuditEntry](d, "/v1/audit?outcome=refused")[0].Cause, "parity failed")
	devtest.Equal(t, "the person's", d.audited("actor=person/ann"), "token.create token/a / succeeded; token.create token/b / succeeded; tenant.create tenant/cart shop/cart succeeded")
}
