package web_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestProviderDecidesWhoIsWhoAndTheRegistryWhatTheyMay(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/teams/rivals/members", `{"email": "dev@example.com", "role": "viewer"}`)
	own := p.create("/v1/teams/shop/members", `{"email": "DEV@example.com", "role": "owner"}`)

	dev := p.person(mockoidc.MockUser{Subject: "1", Email: "Dev@Example.com", EmailVerified: true, Groups: []string{"other", "shop-devs"}})
	dev.get("/teams/shop").says(http.StatusOK, "person/dev@example.com", "Your role: owner")
	dev.get("/teams/rivals").says(http.StatusOK, "Your role: viewer")
	dev.get("/clusters").says(http.StatusForbidden)
	devtest.Check(t, p.API.RemoveMember(t.Context(), "shop", own.ID))
	dev.get("/teams/shop").says(http.StatusOK, "Your role: member")

	unverified := p.person(mockoidc.MockUser{Subject: "2", Email: "dev@example.com"})
	unverified.get("/").says(http.StatusOK, "person/2", "You are in no team yet")
	unverified.get("/teams/rivals").says(http.StatusNotFound)
	p.person(mockoidc.MockUser{Subject: "3", Groups: []string{"sre"}}).get("/clusters").says(http.StatusOK, "alpha")

	t.Log("It leads back to the page that was asked for")
	u := p.visitor()
	p.provider.QueueUser(&mockoidc.MockUser{Subject: "4", Groups: []string{"shop-devs"}})
	devtest.Check(t, has(u.get("/tenants/cart/keys?match=a").follow().body, `/sign-in/provider?next=%2ftenants%2fcart%2fkeys%3fmatch%3da`))
	u.get("/sign-in/provider?next=%2ftenants%2fcart%2fkeys%3fmatch%3da").follow().says(http.StatusOK, "No key matches")

	t.Log("A way back works only in the browser that set out, and once")
	first, second := p.visitor(), p.visitor()
	callback := first.get(first.get("/sign-in/provider").headers.Get("Location")).headers.Get("Location")
	second.get(callback).says(http.StatusUnauthorized, "not started in this browser")
	second.get("/sign-in/provider")
	second.get(callback).says(http.StatusUnauthorized, "not started in this browser")
	first.get(callback).follow().says(http.StatusOK, "Sign out")
	first.get(callback).says(http.StatusUnauthorized)

	t.Log("A token for another nonce is refused")
	target, err := url.Parse(second.get("/sign-in/provider").headers.Get("Location"))
	devtest.Check(t, err)
	query := target.Query()
	query.Set("nonce", "other")
	target.RawQuery = query.Encode()
	second.get(target.String()).follow().says(http.StatusUnauthorized, "for another sign-in")

	t.Log("Without the provider, tokens still work")
	callback = second.get(second.get("/sign-in/provider").headers.Get("Location")).headers.Get("Location")
	devtest.Check(t, p.provider.Server.Close())
	second.get(callback).says(http.StatusUnauthorized, "The sign-in failed")
	p.holder(p.API.Token)
	lacks(t, p.log(), p.provider.ClientSecret, p.API.Token)
}

func TestSessionsBeginAndEnd(t *testing.T) {
	t.Parallel()
	p := start(t)
	link := func() string { return devtest.Must(p.API.CreateLink(t.Context(), api.NewLink{}))(t).Path }

	t.Log("A link that is typed in works at once, and once")
	typed, other, path := p.visitor(), p.visitor(), link()
	typed.header.Set("Sec-Fetch-Site", "none")
	other.header.Set("Sec-Fetch-Site", "none")
	answer := typed.get(path)
	devtest.Check(t, has(answer.headers.Get("Set-Cookie"), "HttpOnly", "SameSite=Lax"))
	answer.follow().says(http.StatusOK, "Clusters")
	other.get(path).says(http.StatusUnauthorized, "has been used")

	t.Log("One that another site, or a preview, follows does nothing until the button is pressed")
	led, path := p.visitor(), link()
	led.header.Set("Sec-Fetch-Site", "cross-site")
	asked := led.get(path)
	led.header.Del("Sec-Fetch-Site")
	devtest.Equal(t, "status", led.get("/").status, http.StatusSeeOther)
	asked.submit("/sign-in/link").follow().says(http.StatusOK, "Clusters")

	t.Log("Signing out ends the session, not only the cookie")
	site, err := url.Parse(p.url)
	devtest.Check(t, err)
	cookies := led.client.Jar.Cookies(site)
	led.get("/").submit("/sign-out").follow().says(http.StatusOK, "You are signed out")
	led.client.Jar.SetCookies(site, cookies)
	devtest.Equal(t, "status", led.get("/").status, http.StatusSeeOther)

	t.Log("So does signing in again")
	cookies = typed.client.Jar.Cookies(site)
	typed.get(link()).follow().says(http.StatusOK, "Clusters")
	typed.client.Jar.SetCookies(site, cookies)
	devtest.Equal(t, "status", typed.get("/").status, http.StatusSeeOther)

	t.Log("A session ends with its token, and opens nothing in the API")
	token := p.token("shop", "member")
	member := p.holder(token.Secret)
	devtest.Equal(t, "status", member.get("/v1/tenants").status, http.StatusUnauthorized)
	settings := member.get("/tenants/cart/settings")
	devtest.Check(t, p.API.DeleteToken(t.Context(), "shop", token.ID))
	settings.submit("/settings", "description", "late").follow().says(http.StatusOK, "nothing was changed").holds("/sign-in", "next", "/tenants/cart/settings")
	member.header.Set("HX-Request", "true")
	devtest.Equal(t, "where a poll leads", member.get("/faults").headers.Get("HX-Redirect"), "/sign-in?next=%2Ffaults")

	t.Log("Behind a proxy that ends TLS, the cookie is never sent in the clear")
	proxied := p.visitor()
	proxied.header.Set("X-Forwarded-Proto", "https")
	devtest.Check(t, has(strings.Join(proxied.send(http.MethodPost, "/sign-in", "token="+p.API.Token).headers.Values("Set-Cookie"), "\n"), "__Host-leasehold_session", "Secure"))

	t.Log("Signing in never leads to another site")
	for _, next := range []string{"//elsewhere.example", "https://elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example", "/.//elsewhere.example", "/#/../\\elsewhere.example"} {
		to := p.visitor().send(http.MethodPost, "/sign-in", url.Values{"token": {p.API.Token}, "next": {next}}.Encode()).headers.Get("Location")
		if !strings.HasPrefix(to, "/") || strings.HasPrefix(to, "//") || strings.ContainsAny(to, "\\\t") {
			t.Errorf("%q leads to %q", next, to)
		}
	}
	lacks(t, p.visitor().get("/sign-in").submit("/sign-in", "token", token.Secret).says(http.StatusUnauthorized, "not known").body+p.log(), token.Secret, cookies[0].Value)
}
