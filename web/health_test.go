//go:build browser

package web_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Neither page is ever reloaded, so each change reaches it by itself. With -v, the test tells how long each took.
func TestBrowserNamesEachOutageAndQuotaAndClearsIt(t *testing.T) {
	p := &platform{t: t, Stack: devtest.Stack(t, devstack.StackOptions{Gateways: 2})}
	p.url = p.API.URL
	p.create("/v1/teams", `{"name": "shop"}`)
	p.cart = devtest.Tenant(t, p.Stack, api.NewTenant{
		Name: "cart", Team: "shop", Clusters: []string{"solo-1"}, Quota: api.QuotaPatch{MemoryBytes: new(int64(4 << 20))}, Policy: api.PolicyPatch{Eviction: new(snapshot.EvictVolatileLRU)},
	})
	p.tenant("search", "alpha")
	admin, member := p.browser(), p.browser()
	for token, b := range map[string]browser{p.API.Token: admin, p.token("shop", "member").Secret: member} {
		b.open("/sign-in")
		b.fill("API token", token)
		b.press("Sign in with the token")
	}
	member.open("/tenants/cart")
	admin.sees("Nothing is wrong")

	quota := func(field string, n int) {
		call[created](p, http.MethodPatch, "/v1/tenants/cart", fmt.Sprintf(`{"quota": {%q: %d}}`, field, n))
	}
	node, gateway := p.Cluster("solo-1").Nodes()[0], p.Gateways[1]
	value := strings.Repeat("v", 20_000)
	for _, trouble := range []struct {
		kind, status, tenants string
		// words are from the admin's cause and remedy.
		words      []string
		begin, end func()
		// command, unless nil, is sent meanwhile through both gateways, by clients that wait for each reply.
		command func(i int) []string
	}{
		{
			"shard_lost", "down", "cart", []string{node.Addr, "Restart the node"},
			func() { devtest.Check(t, node.Kill()) }, func() { devtest.Check(t, node.RestartEmpty(t.Context())) },
			func(int) []string { return []string{"GET", "k"} },
		},
		{
			"gateway_lost", "degraded", "cart search", []string{gateway.Addr, "Restart it"},
			func() { devtest.Check(t, gateway.Kill()) }, func() { devtest.Check(t, gateway.Restart(t.Context())) }, nil,
		},
		{
			"ops_quota", "limited", "cart", []string{"Operations a second"},
			func() { quota("ops_per_second", 50) }, func() { quota("ops_per_second", 50_000) },
			func(int) []string { return []string{"GET", "k"} },
		},
		{
			"bytes_quota", "limited", "cart", []string{"Traffic a second"},
			func() { quota("bytes_per_second", 200_000) }, func() { quota("bytes_per_second", 100<<20) },
			func(int) []string { return []string{"SET", "k", value} },
		},
		{
			"connection_quota", "limited", "cart", []string{"Connections"},
			func() { quota("connections", 2); p.knock(5) }, func() { quota("connections", 1000) },
			func(int) []string { return []string{"PING"} },
		},
		{
			"memory_quota", "limited", "cart", []string{"memory quota", "Raise that quota"},
			func() {}, func() { quota("memory_bytes", 200<<20) },
			func(i int) []string { return []string{"SET", fmt.Sprint("job:", i%1000), value} },
		},
	} {
		stop := p.load(trouble.command)
		trouble.begin()
		began, banner := time.Now(), fmt.Sprintf(`document.querySelector("[data-kind=%s]")`, trouble.kind)
		for _, words := range trouble.words {
			admin.await(fmt.Sprintf(`%s?.innerText.includes(%q)`, banner, words))
		}
		admin.await(fmt.Sprintf(`[...%s?.querySelectorAll("a[href^='/tenants/']") ?? []].map((a) => a.textContent).join(" ") === %q`, banner, trouble.tenants))
		member.await(fmt.Sprintf(`%s && document.querySelector("h1 .badge").textContent === %q && !document.body.innerText.includes("127.0.0.1")`, banner, trouble.status))
		named := time.Since(began)
		admin.look("first page with " + trouble.kind)
		member.look("tenant with " + trouble.kind)
		if page := map[string]string{"shard_lost": "/clusters/solo-1", "gateway_lost": "/gateways"}[trouble.kind]; page != "" {
			admin.open(page)
			admin.await(banner + ` && document.querySelector("main a[href='/tenants/cart']")`)
			admin.look(page + " with " + trouble.kind)
			admin.open("/")
		}

		trouble.end()
		began = time.Now()
		admin.sees("Nothing is wrong")
		member.await(`document.querySelector("h1 .badge").textContent === "ok" && !document.querySelector("[data-kind]")`)
		t.Logf("%s was named after %.1f s, and cleared after %.1f s", trouble.kind, named.Seconds(), time.Since(began).Seconds())
		stop()
	}
}

// load has a client of each gateway send commands one at a time, whatever the replies, until stop.
func (p *platform) load(command func(i int) []string) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var clients sync.WaitGroup
	for i := 0; command != nil && i < len(p.Gateways); i++ {
		c := wire.SignIn(p.t, p.Gateways[i].Addr, p.cart.Credential, 2)
		clients.Go(func() {
			defer func() { _ = c.Close() }()
			for i := 0; ctx.Err() == nil && c.TryWrite(wire.Encode(command(i)...)) == nil; i++ {
				if _, err := c.TryRead(); err != nil {
					return // the test misses the traffic
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	stop = func() { cancel(); clients.Wait() }
	p.t.Cleanup(stop)
	return stop
}

// knock has some more clients try to sign in, and leave.
func (p *platform) knock(clients int) {
	for range clients {
		c := wire.Dial(p.t, p.Gateways[0].Addr)
		c.Do("AUTH", p.cart.Credential.Secret)
		devtest.Check(p.t, c.Close())
	}
}
