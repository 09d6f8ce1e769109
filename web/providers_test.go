package web_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

const (
	mockClient      = "console"
	mockAccessToken = "access-token-of-this-test"
)

// shape is how a provider treats scopes.
type shape struct {
	// listed is its scopes_supported. It refuses any other, unless it lists none.
	listed []string
	// refusal is the query with which it sends a browser back for such a scope. Without one it shows a page of its own.
	refusal string
	// needed, unless empty, is a scope without which it leaves the groups out.
	needed string
}

// account is the claims of one person besides sub, as members of a JSON object.
type account struct {
	token, groups string
	// info is those at UserInfo, and infoGroups those that follow them there. With infoFails, it answers 500.
	info, infoGroups string
	infoFails        bool
}

// mockProvider signs in whoever it was last told to.
type mockProvider struct {
	shape
	*httptest.Server

	mu     sync.Mutex
	who    account
	signIn url.Values
}

// signingKey is that of every mock provider, since making one takes longer than a test of one.
var signingKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func startMockProvider(t *testing.T, shape shape) *mockProvider {
	key, err := signingKey()
	devtest.Check(t, err)
	m, routes := &mockProvider{shape: shape}, http.NewServeMux()
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		routes.ServeHTTP(w, r)
	}))
	issuer := "http://" + m.Listener.Addr().String()
	routes.Handle("/keys", &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}})
	discovery := func(w http.ResponseWriter, _ *http.Request) {
		scopes, _ := json.Marshal(m.listed) // strings always can be
		_, _ = fmt.Fprintf(w, `{"issuer": %q, "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token",
			"userinfo_endpoint": "%[1]s/userinfo", "jwks_uri": "%[1]s/keys", "scopes_supported": %s}`, issuer, scopes)
	}
	routes.HandleFunc("/.well-known/openid-configuration", discovery)
	routes.HandleFunc("/common/.well-known/openid-configuration", discovery)
	routes.HandleFunc("/authorize", m.authorize)
	routes.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		standard := fmt.Sprintf(`"iss": %q, "aud": %q, "exp": %d, "nonce": %q`, issuer, mockClient, time.Now().Add(time.Hour).Unix(), m.signIn.Get("nonce"))
		_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "id_token": %q}`,
			mockAccessToken, oidctest.SignIDToken(key, "k", oidc.RS256, m.claims(m.who.groups, standard, m.who.token)))
	})
	routes.HandleFunc("/userinfo", func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); m.who.infoFails || sent != "Bearer "+mockAccessToken {
			http.Error(w, "cannot serve "+sent, http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprint(w, m.claims(m.who.infoGroups, m.who.info))
	})
	m.Start()
	t.Cleanup(m.Close)
	return m
}

func (m *mockProvider) authorize(w http.ResponseWriter, r *http.Request) {
	m.signIn = r.URL.Query()
	back := m.signIn.Get("redirect_uri") + "?state=" + m.signIn.Get("state") + "&"
	unknown := slices.ContainsFunc(strings.Fields(m.signIn.Get("scope")), func(scope string) bool { return m.listed != nil && !slices.Contains(m.listed, scope) })
	switch {
	case !unknown:
		http.Redirect(w, r, back+"code=1", http.StatusFound)
	case m.refusal != "":
		http.Redirect(w, r, back+m.refusal, http.StatusFound)
	default:
		http.Error(w, "Some requested scopes were invalid.", http.StatusBadRequest)
	}
}

// claims returns a JSON object. A sub among the members takes the place of the usual one.
func (m *mockProvider) claims(groups string, members ...string) string {
	if m.needed == "" || slices.Contains(strings.Fields(m.signIn.Get("scope")), m.needed) {
		members = append(members, groups)
	}
	if !strings.Contains(strings.Join(members, ""), `"sub"`) {
		members = append(members, `"sub": "u1"`)
	}
	return "{" + strings.Join(slices.DeleteFunc(members, func(member string) bool { return member == "" }), ", ") + "}"
}

// consoleFor starts a console with only the flags that every provider needs, and any further ones.
// The address dev@example.com owns the team shop, and the group devs views it.
func consoleFor(t *testing.T, issuer string, flags ...string) *platform {
	const public = "http://127.0.0.1:1" // signIn never goes there
	p := &platform{t: t, Stack: devtest.Stack(t, devstack.StackOptions{
		Clusters:     []devstack.ClusterOptions{},
		TenantdFlags: append([]string{"--public-url", public, "--oidc-issuer", issuer, "--oidc-client-id", mockClient}, flags...),
	})}
	p.url = p.API.URL
	p.create("/v1/teams", `{"name": "shop"}`)
	p.create("/v1/teams/shop/members", `{"email": "dev@example.com", "role": "owner"}`)
	p.create("/v1/teams/shop/members", `{"email": "kim@example.com", "role": "owner"}`)
	p.create("/v1/teams/shop/members", `{"group": "devs", "role": "viewer"}`)
	return p
}

// signIn returns the page on which a sign-in ends.
func (p *platform) signIn(m *mockProvider, who account) page {
	p.t.Helper()
	m.mu.Lock()
	m.who = who
	m.mu.Unlock()
	u := p.visitor()
	atProvider := u.get(u.get("/sign-in/provider").headers.Get("Location")).says(http.StatusFound)
	back, err := url.Parse(atProvider.headers.Get("Location"))
	devtest.Check(p.t, err)
	return u.get(back.RequestURI()).follow()
}

func TestSignInWithEachKindOfProvider(t *testing.T) {
	t.Parallel()
	const (
		address    = `"email": "Dev@example.com"`
		verified   = address + `, "email_verified": true`
		unverified = address + `, "email_verified": false`
		devs       = `"groups": ["other", "devs"]`
		overage    = `"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "http://127.0.0.1:1/getMemberObjects"}}`
	)
	type outcome struct {
		account
		// role is the one in shop, and told are words of the explanation. Either may be empty.
		role string
		told []string
	}
	says := func(words ...string) []string { return words }
	for name, provider := range map[string]struct {
		shape
		outcomes []outcome
	}{
		"Google": {shape{listed: says("openid", "email", "profile")}, []outcome{
			{account{token: verified, info: verified}, "owner", nil},
			{account{token: unverified, info: unverified}, "", says("has not verified your address dev@example.com")},
			{account{token: `"email": "new@example.com", "email_verified": true`}, "", says("No team has your address new@example.com", "no claim groups")},
			{account{token: `"email": "\u212aim@example.com", "email_verified": true`}, "", says("No team has your address")},
		}},
		"Entra": {shape{listed: says("openid", "profile", "email", "offline_access"), refusal: "error=invalid_client"}, []outcome{
			{account{token: address + `, "xms_edov": true`, info: address}, "owner", nil},
			{account{token: address, groups: devs, info: address}, "viewer", nil},
			{account{token: address, info: address}, "", says("no email_verified", "xms_edov")},
			{account{token: address + `, "xms_edov": false`, info: address}, "", says("has not verified")},
			{account{token: address, groups: overage, info: address}, "", says("too many groups", "assigned to the application")},
			{account{token: address + `, "xms_edov": true`, groups: `"hasgroups": true`, info: address}, "owner", says("too many groups")},
			{account{token: address, groups: devs, infoFails: true}, "viewer", says("UserInfo endpoint could not be read", "500")},
		}},
		"Keycloak": {shape{listed: says("openid", "profile", "email", "roles", "web-origins", "offline_access"), refusal: "error=invalid_scope"}, []outcome{
			{account{token: verified, info: verified}, "owner", nil},
			{account{token: unverified, groups: devs}, "viewer", nil},
			{account{token: unverified, info: verified}, "", says("has not verified", "no claim groups for the scopes openid, email,")},
			{account{groups: `"groups": ["/devs", "<b>x"]`}, "", says("names them: /devs, <b>x.", "no email address")},
		}},
		"Okta": {shape{listed: says("openid", "email", "profile", "address", "phone", "offline_access", "groups"), needed: "groups"}, []outcome{
			{account{token: address, info: verified}, "owner", nil},
			{account{token: address, info: unverified, infoGroups: devs}, "viewer", nil},
			{account{token: address, info: `"email": "other@example.com", "email_verified": true`}, "", says("No team has your address other@example.com")},
			{account{token: address, info: `"email_verified": true`}, "", says("no email_verified")},
			{account{token: address, info: verified + `, "sub": ""`, infoGroups: devs}, "", says("no sub")},
			{account{token: address, infoFails: true}, "", says("UserInfo endpoint could not be read")},
		}},
		"Dex": {shape{listed: says("openid", "email", "groups", "profile", "offline_access"), needed: "groups"}, []outcome{
			{account{token: verified, groups: devs, infoFails: true}, "owner", nil},
			{account{token: unverified, groups: devs}, "viewer", nil},
		}},
		"one that lists no scopes": {shape{needed: "groups"}, []outcome{{account{groups: `"groups": "devs"`}, "viewer", nil}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mock := startMockProvider(t, provider.shape)
			p := consoleFor(t, mock.URL)
			for _, want := range provider.outcomes {
				t.Logf("%+v", want.account)
				first := p.signIn(mock, want.account).says(http.StatusOK, "Sign out")
				if want.told == nil {
					lacks(t, first.body, "missing-roles")
				} else {
					devtest.Check(t, has(first.shown("missing-roles"), want.told...))
				}
				if team := first.get("/teams/shop"); want.role == "" {
					team.says(http.StatusNotFound)
				} else {
					team.says(http.StatusOK, "Your role: "+want.role)
				}
				lacks(t, first.body+p.log(), mockAccessToken)
			}
			p.signIn(mock, account{token: address, info: verified + `, "sub": "u2"`}).says(http.StatusUnauthorized, "about another person")
		})
	}
}

func TestFlagsThatAProviderRefusesAreNamed(t *testing.T) {
	t.Parallel()
	entra := startMockProvider(t, shape{
		listed:  []string{"openid", "email"},
		refusal: "error=invalid_client&error_description=" + url.QueryEscape("AADSTS650053: there is no scope 'groups'"),
	})
	consoleFor(t, entra.URL, "--oidc-scopes", "email,groups").signIn(entra, account{}).
		says(http.StatusUnauthorized, "AADSTS650053", "openid, email, groups", "--oidc-scopes")
	consoleFor(t, entra.URL+"/common").visitor().get("/sign-in/provider").says(http.StatusServiceUnavailable, "--oidc-issuer is not", entra.URL)
}
