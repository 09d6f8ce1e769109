package web_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestTheAuditLogNamesOutcomePersonAndTenantAndKeepsItsFilters(t *testing.T) {
	t.Parallel()
	p := start(t)
	ann := p.person(mockoidc.MockUser{Subject: "ann", Email: "ann@example.com", EmailVerified: true, Groups: []string{"sre"}})
	ann.get("/tenants/cart/settings").submit("/settings", "quota.memory_bytes", "600MiB").says(http.StatusConflict)
	p.holder(p.token("shop", "viewer").Secret).send(http.MethodPost, "/tenants/cart/delete", "").says(http.StatusForbidden)
	ann.get("/audit?team=shop&tenant=cart&outcome=refused").says(http.StatusOK, "person/ann@example.com", "tenant.update", "over its budget", "tenant.delete")
	ann.get("/new-tenant").submit("/new-tenant", "name", "huge", "team", "rivals", "quota.memory_bytes", "1TiB").says(http.StatusConflict)
	lacks(t, ann.get("/audit?tenant=huge").says(http.StatusOK, "tenant.create", "team rivals", "refused").text(), " bytes)")

	// tenantd takes the steps of an automatic migration for the person whose token started it.
	issued := ann.get("/admin-tokens").submit("/admin-tokens", "name", "ci")
	client := p.API
	client.Token = regexp.MustCompile(`lht_[\w-]+`).FindString(issued.body)
	_, err := client.CreateMigration(t.Context(), api.NewMigration{
		Tenant: "cart", To: []string{"beta"}, MigrationPatch: api.MigrationPatch{Auto: new(true), PauseLimitMS: new(int64(15_000)), SoakSeconds: new(int64(0))},
	})
	devtest.Check(t, err)
	devtest.Eventually(t, func() error {
		return has(ann.get("/audit?team=shop&actor=ann@example.com").text(), "migration.create", "tenant.move", "migration.decommission", "for person/ann@example.com")
	})
	last := devtest.Must(p.API.ListAudit(t.Context(), api.AuditFilter{}, api.PageRequest{}))(t).Items[0]
	devtest.Equal(t, "who decommissioned it", last.Actor+" "+last.Person, "auto person/ann@example.com")

	ann.get("/audit?tenant=none").says(http.StatusOK, "No entry matches")
	unknown := ann.get("/audit?team=none&tenant=cart").says(http.StatusNotFound, `no team named "none"`)
	devtest.Check(t, has(unknown.body, `value="none"`, `value="cart"`, `aria-invalid`))
}

func TestTheKeyBrowserSaysWhatItLeavesOutAndKeepsItsSearchBox(t *testing.T) {
	t.Parallel()
	p := start(t)
	member, c := p.holder(p.token("shop", "member").Secret), p.connect(p.cart.Credential)
	for range 60 {
		c.Do("XADD", "orders", "*", "a", "1", "b", "2", "c", "3")
	}
	member.get("/tenants/cart/keys/value?key=orders").says(http.StatusOK, "the first 33 of 60 entries")
	member.get("/tenants/cart/keys?match=ord*").says(http.StatusOK, "orders", "All keys have been searched")
	refused := member.get("/tenants/cart/keys?match=*a*b*c*d*").says(http.StatusUnprocessableEntity, "has 5 stars")
	devtest.Check(t, has(refused.body, `value="*a*b*c*d*"`, `aria-invalid`))
}
