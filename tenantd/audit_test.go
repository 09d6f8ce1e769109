package tenantd_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/service"
)

func TestAuditSaysWhoChangedWhatNewestFirst(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	token := d.issueToken(team, auth.Member)
	id := d.holding(token.Secret).inject(outageOf("cart"))
	devtest.Check(t, d.DeleteFault(t.Context(), id))
	d.must(http.MethodDelete, "/v1/teams/shop/tokens/"+token.ID, nil, nil)
	d.issueToken("rivals", auth.Owner)

	var lines []string
	for page := (service.Page[service.AuditEntry]{}); lines == nil || page.Next != ""; {
		path := "/v1/audit?team=shop&limit=3&cursor=" + page.Next
		page = service.Page[service.AuditEntry]{}
		d.must(http.MethodGet, path, nil, &page)
		if len(page.Items) == 0 {
			t.Fatalf("%s is empty", path)
		}
		for _, e := range page.Items {
			lines = append(lines, fmt.Sprint(e.Actor, " ", e.Action, " ", e.Subject, " ", e.Team, " ", e.Before["id"], " ", e.After["id"]))
		}
	}
	equal(t, "entries", strings.Join(lines, "\n"), strings.NewReplacer("T", token.ID, "F", id, "C", d.served("cart").Credentials[0].ID).Replace(`admin token.delete token/T shop T <nil>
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
	id, token := d.inject(outageOf("cart")), d.issueToken(team, auth.Viewer)
	before := d.text("/v1/faults") + d.text("/v1/teams/shop/tokens")
	d.sql(d.postgres(), `ALTER TABLE audit ADD CHECK (false) NOT VALID`)
	d.refuses(http.MethodPost, "/v1/faults", outageOf("cart"), http.StatusInternalServerError)
	d.refuses(http.MethodDelete, "/v1/faults/"+id, nil, http.StatusInternalServerError)
	d.refuses(http.MethodPost, "/v1/teams/shop/tokens", service.NewToken{NewAdminToken: service.NewAdminToken{Name: "ci"}, Role: auth.Owner}, http.StatusInternalServerError)
	d.refuses(http.MethodDelete, "/v1/teams/shop/tokens/"+token.ID, nil, http.StatusInternalServerError)
	equal(t, "rules and tokens", d.text("/v1/faults")+d.text("/v1/teams/shop/tokens"), before)
}

func TestAuditHasBeforeAndAfterButNoSecretAndNoKeyForViewers(t *testing.T) {
	t.Parallel()
	node := solo(t, devstack.ClusterOptions{Name: "solo"})
	d := start(t, usualPace(), node)
	var created service.CreatedTenant
	var rotated service.IssuedCredential
	d.must(http.MethodPost, "/v1/tenants", single("cart"), &created)
	d.must(http.MethodPost, "/v1/tenants/cart/credentials/"+created.Credential.ID+"/rotate", nil, &rotated)
	d.must(http.MethodPatch, "/v1/clusters/solo", service.ClusterPatch{Password: &node.Admin.Password}, nil)
	d.must(http.MethodPut, "/v1/tenants/cart/key-limits", raw(`{"key": "private\u0000name", "ops_per_second": 1}`), nil)
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"description": "baskets"}`), nil)

	last := itemsAt[service.AuditEntry](d, "/v1/audit")[0]
	equal(t, "the last change", fmt.Sprint(last.Action, " ", last.Before["description"], " ", last.After["description"]), "tenant.update <nil> baskets")
	all := d.text("/v1/audit")
	mentions(t, all, "cluster.create", "cluster.update", "credential.rotate", `private\u0000name`)
	hides(t, all, node.Admin.Password, created.Credential.Secret, rotated.Secret, snapshot.HashSecret(rotated.Secret))
	mentions(t, d.as(team, auth.Member).text("/v1/audit"), "private")
	hides(t, d.as(team, auth.Viewer).text("/v1/audit"), "private", "cluster.")
}
