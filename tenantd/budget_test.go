package tenantd_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestATeamGetsMoreOnceAnAdminApproves(t *testing.T) {
	t.Parallel()
	d, _ := withTenant(t)
	member := d.as(team, api.RoleMember)
	d.must(http.MethodPatch, "/v1/teams/shop", raw(`{"budget": {"memory_bytes": 67108864, "ops_per_second": 100000}}`), nil)
	ask := func(budget string) json.RawMessage {
		return raw(`{"team": "shop", "reason": "sale", "budget": ` + budget + `}`)
	}
	file := func(budget string) string {
		var request api.BudgetRequest
		member.must(http.MethodPost, "/v1/budget-requests", ask(budget), &request)
		return "/v1/budget-requests/" + request.ID
	}
	grow := raw(`{"quota": {"memory_bytes": 104857600}}`)
	member.refuses(http.MethodPatch, "/v1/tenants/cart", grow, http.StatusConflict, "over its budget")
	member.refuses(http.MethodPost, "/v1/budget-requests", ask(`{"memory_bytes": 1048576}`), http.StatusConflict, "the new total")
	member.refuses(http.MethodPost, "/v1/budget-requests", ask(`{}`), http.StatusUnprocessableEntity, "body.budget")

	declined := file(`{"memory_bytes": 1e12}`)
	small, large := file(`{"memory_bytes": 70000000}`), file(`{"memory_bytes": 104857600, "ops_per_second": 5}`)
	d.must(http.MethodPost, declined+"/decline", raw(`{"note": "too much"}`), nil)
	d.must(http.MethodPost, declined+"/decline", raw(`{"note": "again"}`), nil)
	devtest.Equal(t, "the audited decisions", strings.Count(d.audited(""), "budget_request.decline"), 1)
	d.refuses(http.MethodPost, declined+"/approve", nil, http.StatusConflict, "declined already")
	mentions(t, member.text(declined), `"state":"declined"`, "too much", `"decided_by":"admin"`)
	member.refuses(http.MethodPatch, "/v1/tenants/cart", grow, http.StatusConflict)
	devtest.Equal(t, "pending", len(itemsAt[api.BudgetRequest](d, "/v1/budget-requests?state=pending")), 2)

	d.must(http.MethodPost, large+"/approve", nil, nil)
	d.must(http.MethodPost, small+"/approve", nil, nil)
	mentions(t, member.text("/v1/teams/shop"), `"budget":{"memory_bytes":104857600,"ops_per_second":100000}`)
	member.must(http.MethodPatch, "/v1/tenants/cart", grow, nil)

	for range 10 {
		file(`{"memory_bytes": 1e12}`)
	}
	member.refuses(http.MethodPost, "/v1/budget-requests", ask(`{"memory_bytes": 1e12}`), http.StatusConflict, "withdraw one")
}
