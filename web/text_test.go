package web_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestUsersTextStaysTextEverywhere(t *testing.T) {
	t.Parallel()
	p := start(t)
	quoted, err := json.Marshal(hostile)
	devtest.Check(t, err)
	for _, request := range []string{
		`PATCH /v1/tenants/cart {"description": TEXT}`,
		`PATCH /v1/teams/shop {"description": TEXT}`,
		`POST /v1/tenants/cart/credentials {"description": TEXT}`,
		`POST /v1/teams/shop/members {"group": TEXT, "role": "viewer"}`,
		`POST /v1/teams/shop/tokens {"name": TEXT, "role": "viewer"}`,
		`POST /v1/budget-requests {"team": "shop", "budget": {"ops_per_second": 2000000}, "reason": TEXT}`,
	} {
		parts := strings.SplitN(request, " ", 3)
		call[created](p, parts[0], parts[1], strings.ReplaceAll(parts[2], "TEXT", string(quoted)))
	}
	c := p.connect(p.cart.Credential)
	c.Want("+OK", "CLIENT", "SETNAME", hostile)
	c.Want("-ERR unknown command...", hostileKey)
	c.Want("-ERR unknown command...", "FLY", hostileKey)
	c.Want("-NOPERM...", "SHUTDOWN")
	c.Want("+OK", "SET", hostileKey, hostileKey)
	c.Want(":1", "HSET", "hash", hostileKey, hostile)
	p.keepSending(p.cart.Credential, func(int) [][]string { return slices.Repeat([][]string{{"GET", hostileKey}}, 50) })

	admin := p.person(mockoidc.MockUser{Subject: hostile + "\n\u202e", Groups: []string{"sre"}})
	spelled := strconv.Quote(hostileKey)
	devtest.Eventually(t, func() error {
		hot, _, _ := strings.Cut(admin.get("/tenants/cart/hot-keys").shown("live"), "Big keys")
		return errors.Join(has(hot, spelled, "Throttle"), has(admin.get("/tenants/cart/commands").text(), "client "+hostile, "shutdown", "Check the spelling"))
	})
	admin.get("/tenants/cart/hot-keys?key="+url.QueryEscape(spelled)).submit("/key-limits").follow().says(http.StatusOK, "Throttled keys")
	devtest.Equal(t, "throttled key", devtest.Must(p.API.ListKeyLimits(t.Context(), "cart"))(t).Items[0].Name(), hostileKey)

	pages := crawl(admin)
	for _, path := range []string{"/?search=", "/tenants/", "/audit?team=", "/rebalance?drain=", "/sign-in?next=/", "/sign-in/link?code=", "/new-migration?tenant="} {
		pages[path] = admin.get(path + url.QueryEscape(hostileKey))
	}
	for path, page := range pages {
		if strings.HasPrefix(path, "/teams/shop/usage.csv") {
			rows, err := csv.NewReader(strings.NewReader(page.body)).ReadAll()
			devtest.Check(t, err)
			devtest.Equal(t, "description", rows[1][3], "'"+hostile)
		} else if !utf8.ValidString(page.body) || strings.Contains(page.body, "<img/") || strings.Contains(page.body, "<script>") {
			t.Errorf("%s does not keep it as text", path)
		}
	}
	for _, path := range []string{"/", "/teams", "/teams/shop", "/teams/shop/people", "/requests", "/audit", "/tenants/cart/credentials", "/tenants/cart/keys/value?key=hash"} {
		pages[path].says(http.StatusOK, hostile)
		lacks(t, pages[path].body, "\u202e")
	}
	admin.get("/tenants/cart/keys/value?key="+url.QueryEscape(hostileKey)).says(http.StatusOK, spelled)
	pages["/tenants/cart/hot-keys"].submit("/key-limits/delete").follow().says(http.StatusOK, "lifted")

	for line := range strings.Lines(p.log()) {
		if !strings.HasPrefix(line, "time=") || !utf8.ValidString(line) || strings.Contains(line, "\u202e") {
			t.Errorf("the log has the line %q", line)
		}
	}
}

func TestReferenceHasEveryOperationAndObject(t *testing.T) {
	t.Parallel()
	p := start(t)
	document := call[struct {
		Paths map[string]map[string]struct{ OperationID string }
	}](p, http.MethodGet, "/openapi.json", "")
	page := p.visitor().get("/docs")
	for path, methods := range document.Paths {
		for method, operation := range methods {
			devtest.Check(t, has(page.shown(operation.OperationID), strings.ToUpper(method)+" "+path, "401"))
		}
	}
	for _, link := range regexp.MustCompile(`href="#([^"]+)"`).FindAllStringSubmatch(page.body, -1) {
		devtest.Check(t, has(page.body, `id="`+link[1]+`"`))
	}
	devtest.Check(t, has(page.shown("create-tenant"), "Idempotency-Key", "NewTenant", "CreatedTenant"))
	devtest.Check(t, has(page.shown("NewTenant"), "sharded | single", "list of string"))
}
