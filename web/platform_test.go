package web_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const (
	// hostile would do harm in a page, or in a spreadsheet, that did not keep it as text.
	hostile    = `=1+1"><img/src=x/onerror=alert(1)><script>alert(2)</script>`
	hostileKey = hostile + "\xff\x00\u202e"
)

// platform has a console behind a proxy, an identity provider, the team shop with its
// tenant cart, and the team rivals.
type platform struct {
	*devstack.Stack
	t        *testing.T
	url      string
	provider *mockoidc.MockOIDC
	cart     api.CreatedTenant
}

func start(t *testing.T) *platform {
	t.Helper()
	provider, err := mockoidc.Run()
	devtest.Check(t, err)
	t.Cleanup(func() { _ = provider.Server.Close() })
	front := httptest.NewUnstartedServer(nil)
	t.Cleanup(front.Close)
	p := &platform{t: t, url: "http://" + front.Listener.Addr().String(), provider: provider}
	p.Stack = devtest.Stack(t, devstack.StackOptions{
		TenantdFlags: []string{"--public-url", p.url + "/", "--oidc-issuer", provider.Issuer(), "--oidc-client-id=" + provider.ClientID, "--oidc-admin-group", "sre"},
		Env:          []string{"LEASEHOLD_OIDC_CLIENT_SECRET=" + provider.ClientSecret + "\n"},
	})
	back, err := url.Parse(p.API.URL)
	devtest.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(back)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a browser drops its polls when it leaves a page
	// The server closes a request's body once the answer begins. If the proxy has yet to
	// find that body's end, it cuts the answer short. So it is given a copy.
	front.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil { // or the client has gone
			r.Body = io.NopCloser(bytes.NewReader(body))
			proxy.ServeHTTP(w, r)
		}
	})
	front.Start()

	p.create("/v1/teams", `{"name": "shop", "budget": {"memory_bytes": 536870912, "ops_per_second": 1000000}}`)
	p.create("/v1/teams", `{"name": "rivals"}`)
	p.create("/v1/teams/shop/members", `{"group": "shop-devs", "role": "member"}`)
	p.cart = p.tenant("cart", "alpha")
	return p
}

func (p *platform) tenant(name string, clusters ...string) api.CreatedTenant {
	p.t.Helper()
	return devtest.Tenant(p.t, p.Stack, api.NewTenant{
		Name: name, Team: "shop", Clusters: clusters, Quota: api.QuotaPatch{MemoryBytes: new(int64(16 << 20))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000))},
	})
}

// call is the admin's, over REST.
func call[T any](p *platform, method, path, body string) (answer T) {
	p.t.Helper()
	var sent, into any = json.RawMessage(body), &answer
	if body == "" {
		sent = nil
	}
	if method == http.MethodDelete {
		into = nil
	}
	devtest.Check(p.t, p.API.Do(p.t.Context(), method, path, sent, into))
	return answer
}

type created struct{ ID, Secret string }

func (p *platform) create(path, body string) created {
	p.t.Helper()
	return call[created](p, http.MethodPost, path, body)
}

func (p *platform) token(team, role string) created {
	p.t.Helper()
	return p.create("/v1/teams/"+team+"/tokens", `{"name": "test", "role": "`+role+`"}`)
}

func (p *platform) connect(credential api.IssuedCredential) *wire.Conn {
	p.t.Helper()
	c := wire.Dial(p.t, p.Gateways[0].Addr)
	// tenantd does not wait long for a slow gateway.
	devtest.Eventually(p.t, func() error { return has(c.Do("AUTH", credential.Username, credential.Secret).Text, "OK") })
	return c
}

// keepSending repeats some commands until the test ends.
func (p *platform) keepSending(credential api.IssuedCredential, commands func(round int) [][]string) {
	p.t.Helper()
	c := p.connect(credential)
	var sender sync.WaitGroup
	p.t.Cleanup(sender.Wait)
	sender.Go(func() {
		for round := 0; p.t.Context().Err() == nil; round++ {
			var text strings.Builder
			batch := commands(round)
			for _, command := range batch {
				text.WriteString(wire.Encode(command...))
			}
			err := c.TryWrite(text.String())
			for i := 0; i < len(batch) && err == nil; i++ {
				_, err = c.TryRead()
			}
			if err != nil {
				return // the test misses the traffic, if it still needs it
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func (p *platform) log() string {
	p.t.Helper()
	var all []byte
	for _, process := range []*devstack.Process{p.Tenantd, p.Gateways[0].Process} {
		text, err := os.ReadFile(process.LogPath())
		devtest.Check(p.t, err)
		all = append(all, text...)
	}
	return string(all)
}

func has(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from %.3000q", part, text)
		}
	}
	return nil
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %.3000q", part, text)
		}
	}
}
