package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestAnAdminEndsAPersonsSessionsAndDeletesTheirTokens(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/teams/shop/members", `{"email": "dev@example.com", "role": "owner"}`)
	account := mockoidc.MockUser{Subject: "1", Email: "dev@example.com", EmailVerified: true}
	laptop, phone := p.person(account), p.person(account)
	colleague := p.person(mockoidc.MockUser{Subject: "2", Email: "other@example.com", Groups: []string{"shop-devs"}})
	admin, unrelated := p.holder(p.API.Token), p.holder(p.token("shop", "owner").Secret)

	t.Log("The person makes a token, that makes another, and the first is deleted")
	first := api.Client{URL: p.API.URL, Token: laptop.get("/teams/shop/people").submit("/shop/tokens", "name", "first", "role", "owner").shown("token")}
	second := devtest.Must(first.CreateToken(t.Context(), "shop", api.NewToken{NewAdminToken: api.NewAdminToken{Name: "second"}, Role: "viewer"}))(t)
	devtest.Equal(t, "the origin", second.Origin, "person/dev@example.com")
	devtest.Check(t, p.API.DeleteToken(t.Context(), "shop", strings.TrimPrefix(second.CreatedBy, "token/")))
	script, withToken := api.Client{URL: p.API.URL, Token: second.Secret}, p.holder(second.Secret)
	var link api.Link
	devtest.Check(t, script.Do(t.Context(), http.MethodPost, "/v1/me/sign-in-link", nil, &link))

	people := admin.get("/people").says(http.StatusOK, "person/dev@example.com 4 1", "person/2other@example.com, not verified 1 0")
	people.send(http.MethodPost, "/people/sign-out", "actor=Dev@example.com").confirm("/people/sign-out").follow().says(http.StatusOK, "Sessions ended: 4", "person/dev@example.com 0 1")
	for _, u := range []*user{laptop, phone, withToken} {
		devtest.Equal(t, "status", u.get("/").status, http.StatusSeeOther)
	}
	p.visitor().get(link.Path).submit("/sign-in/link").says(http.StatusUnauthorized)
	devtest.Check(t, script.Do(t.Context(), http.MethodGet, "/v1/me", nil, nil))

	again := p.person(account)
	tokens := admin.get("/people/tokens?actor=person/dev@example.com").says(http.StatusOK, "second", "Delete from shop")
	tokens.submit("/people/sign-out").confirm("/people/sign-out").follow().says(http.StatusOK, "Tokens deleted: 1")
	devtest.Equal(t, "the token's status", api.Status(script.Do(t.Context(), http.MethodGet, "/v1/me", nil, nil)), http.StatusUnauthorized)
	devtest.Equal(t, "status", again.get("/").status, http.StatusSeeOther)
	colleague.get("/teams/shop").says(http.StatusOK)
	unrelated.get("/audit").says(http.StatusOK, "token.delete", "token/"+second.ID)
	admin.get("/audit").says(http.StatusOK, "person.sign_out")
}

func TestAPersonWhoseAddressIsNotVerifiedIsFoundByIt(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/teams/shop/members", `{"group": "leads", "role": "owner"}`)
	account := mockoidc.MockUser{Subject: "opaque", Email: "dev@example.com", Groups: []string{"leads"}}
	first := api.Client{URL: p.API.URL, Token: p.person(account).get("/teams/shop/people").submit("/shop/tokens", "name", "first", "role", "owner").shown("token")}
	second := devtest.Must(first.CreateToken(t.Context(), "shop", api.NewToken{NewAdminToken: api.NewAdminToken{Name: "second"}, Role: "viewer"}))(t)
	unrelated := p.holder(p.token("shop", "owner").Secret)

	devtest.Equal(t, "signing out", call[api.Revoked](p, http.MethodPost, "/v1/people/sign-out", `{"actor": "dev@example.com"}`),
		api.Revoked{Actor: "person/dev@example.com", SessionsEnded: 1, TokensLeft: 2})
	p.holder(p.API.Token).get("/people").says(http.StatusOK, "person/opaquedev@example.com, not verified 0 2")
	call[api.Revoked](p, http.MethodPost, "/v1/people/sign-out", `{"actor": "dev@example.com", "delete_tokens": true}`)
	for _, secret := range []string{first.Token, second.Secret} {
		script := api.Client{URL: p.API.URL, Token: secret}
		devtest.Equal(t, "a token's status", api.Status(script.Do(t.Context(), http.MethodGet, "/v1/me", nil, nil)), http.StatusUnauthorized)
	}
	unrelated.get("/teams/shop").says(http.StatusOK)
}
