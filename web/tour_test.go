//go:build browser

package web_test

import (
	"flag"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this `folder`")

// faultsOfPage lists what would hinder somebody on a phone, or with a screen reader.
const faultsOfPage = `[
	document.documentElement.scrollWidth > innerWidth && "it is wider than the window",
	[...document.querySelectorAll(".table")].some((t) => t.scrollWidth > t.clientWidth) && "a table hides columns",
	document.querySelectorAll("h1").length !== 1 && "it has not one h1",
	...[...document.querySelectorAll("input:not([type=hidden]), select")].map((i) => !i.labels.length && !i.ariaLabel && i.name + " has no label"),
	...[...document.querySelectorAll("[id]")].map((e) => document.getElementById(e.id) !== e && "the id " + e.id + " is used twice"),
	matchMedia("(prefers-color-scheme: dark)").matches !== parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128 && "it ignores the colour scheme",
].filter(Boolean).join("; ")`

// look checks the present page on each device, and saves its pictures under a name.
func (b browser) look(name string) {
	b.t.Helper()
	for _, device := range []struct {
		width  int64
		scheme string
	}{{375, "dark"}, {1280, "dark"}, {1280, "light"}} {
		b.emulate(device.width, device.scheme)
		b.await(`[...document.querySelectorAll(".uplot")].every((plot) => plot.clientWidth === plot.parentNode.clientWidth)`)
		devtest.Equal(b.t, fmt.Sprintf("faults of %s at %d", name, device.width), run(b, chromedp.Evaluate[string](faultsOfPage)), "")
		if *screenshots != "" {
			file := fmt.Sprintf("%s-%d-%s.png", regexp.MustCompile(`\W+`).ReplaceAllString(strings.Trim(name, "/"), "-"), device.width, device.scheme)
			devtest.Check(b.t, os.WriteFile(filepath.Join(*screenshots, strings.TrimPrefix(file, "-")), run(b, chromedp.FullScreenshot(100)), 0o644))
		}
	}
}

func TestBrowserShowsEveryPageOnADeskAndOnAPhone(t *testing.T) {
	p := start(t)
	migration := p.furnish()
	b := p.browser()
	b.open("/sign-in")
	b.look("signed-out")
	b.fill("API token", p.API.Token)
	b.press("Sign in with the token")
	b.open("/tenants/cart/commands")
	b.sees("Have the script do less")
	if *screenshots != "" {
		time.Sleep(time.Minute) // for the charts to fill
	}
	p.reportBorrowing()
	b.open("/tenants/cart")
	b.await(`document.querySelector("#curve canvas") && document.querySelector("#curve output").textContent.includes("quota 16 MiB")`)
	b.look("borrower")
	for _, route := range routes(t) {
		pattern, isPage := strings.CutPrefix(route, "GET ")
		if !isPage || slices.Contains([]string{"/static/*", "/sign-in/provider", "/teams/{name}/usage.csv", "/tenants/{name}/chart"}, pattern) {
			continue
		}
		b.open(strings.NewReplacer("{id}", migration, "teams/{name}", "teams/shop", "clusters/{name}", "clusters/alpha", "{name}", "cart",
			"/value", "/value?key=cart:1", "/people/tokens", "/people/tokens?actor=admin", "/rebalance", "/rebalance?drain=alpha").Replace(pattern))
		b.await(`[...document.querySelectorAll("figure output")].every((caption) => caption.textContent)`)
		b.look(pattern)
	}
	for _, span := range []string{"hour", "day", "month"} {
		b.open("/tenants/cart?range=" + span)
		b.await(`document.querySelector("[data-chart=ops] output").dataset.peak > 0`)
		b.look("chart-" + span)
	}
	for _, step := range [][]string{
		{"/tenants/cart/settings", "Delete the tenant"},
		{"/tenants/cart/credentials", "Create the credential"},
		{"/new-tenant", "Name", "Bad name", "Create the tenant"},
		{"/admin-tokens", "Name", "deploy", "Create the token"},
	} {
		if b.open(step[0]); len(step) > 2 {
			b.fill(step[1], step[2])
		}
		b.press(step[len(step)-1])
		b.look("after " + step[len(step)-1])
	}
	b.open("/new-migration?tenant=cart")
	b.look("move")
	b.open("/tenants/none")
	b.look("missing")
}

// furnish gives every page something to show, and returns the id of a migration.
func (p *platform) furnish() string {
	for _, tenant := range []string{
		`{"name": "sessions", "team": "shop", "description": "Signed-in shoppers", "quota": {"memory_bytes": 134217728}, "clusters": ["beta"]}`,
		`{"name": "jobs", "team": "shop", "description": "Order emails", "mode": "single", "policy": {"eviction": "none"}}`,
		`{"name": "` + strings.Repeat("long", 15) + `", "team": "rivals"}`,
	} {
		p.create("/v1/tenants", tenant)
	}
	call[created](p, http.MethodPatch, "/v1/tenants/cart", `{"description": "Baskets and product pages", "quota": {"ops_per_second": 3000}}`)
	p.token("shop", "member")
	p.create("/v1/teams/shop/members", `{"email": "dev@example.com", "role": "owner"}`)
	p.create("/v1/budget-requests", `{"team": "shop", "budget": {"memory_bytes": 2147483648}, "reason": "The winter sale"}`)
	p.create("/v1/faults", `{"kind": "latency", "latency_ms": 250, "percent": 10, "duration_seconds": 600, "tenant": "jobs"}`)
	devtest.LimitKey(p.t, p.API, "cart", "banner", 50)

	c := p.connect(p.cart.Credential)
	c.Want("+OK", "CLIENT", "SETNAME", "checkout")
	c.Want(":2", "HSET", "cart:1", "sku-17", "2", "sku-90", "1")
	c.Want("-CROSSSLOT...", "RENAME", "cart:1", "cart:2")
	c.Want("-NOPERM...", "SHUTDOWN")
	c.Want(":1", "EVAL", `local start = os.clock() while os.clock() - start < 0.03 do end return 1`, "1", "cart:1")
	p.reportStall("sort")
	call[created](p, http.MethodPatch, "/v1/tenants/cart", `{"quota": {"burst_memory_bytes": 67108864}}`)
	value := strings.Repeat("x", 2000)
	p.keepSending(p.cart.Credential, func(round int) (batch [][]string) {
		for range 50 + int(25*math.Sin(float64(round)/70)) {
			key := fmt.Sprint("product:", int(mathrand.ExpFloat64()*2500))
			batch = append(batch, [][]string{{"SET", key, value, "EX", "3600"}, {"GET", key}, {"GET", key}, {"GET", "front-page"}}[mathrand.IntN(4)])
		}
		return append(batch, slices.Repeat([][]string{{"GET", "banner"}}, 1+round/150%2*4)...)
	})
	c.Want("+OK", "SET", "front-page", value)

	sessions := p.connect(devtest.Must(p.API.CreateCredential(p.t.Context(), "sessions", api.NewCredential{}))(p.t))
	for i := range 500 {
		sessions.Want("+OK", "SET", fmt.Sprint("session:", i), value)
	}
	migration := p.create("/v1/migrations", `{"tenant": "sessions", "to": ["alpha", "beta"]}`).ID
	p.awaitPhase(migration, "ready")
	return migration
}

func (p *platform) awaitPhase(id, phase string) {
	p.t.Helper()
	devtest.EventuallyWithin(p.t, 2*time.Minute, func() error {
		return has(string(devtest.Must(p.API.GetMigration(p.t.Context(), id))(p.t).Phase), phase)
	})
}
