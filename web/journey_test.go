//go:build browser

package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/oauth2-proxy/mockoidc"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// Every step is taken by keyboard.
func TestBrowserTakesATeamFromSignInToMigration(t *testing.T) {
	p := start(t)
	dev := p.browser()
	p.provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "dev@example.com", EmailVerified: true, Groups: []string{"shop-devs"}})
	dev.open("/")
	dev.press("Sign in with your company account")
	dev.sees("person/dev@example.com")

	t.Log("Create a tenant, and use its URL")
	dev.press("New tenant")
	dev.fill("Name", "pages")
	dev.fill("Description", hostile)
	dev.fill("Memory", "128MiB")
	dev.press("Create the tenant")
	dev.sees(hostile)
	first := dev.credential()
	old := p.connect(first)
	old.Want("+OK", "SET", "greeting", "hello")

	t.Log("See the traffic arrive in the chart")
	dev.press("Overview")
	const peak = `Number(document.querySelector("[data-chart=ops] output").dataset.peak)`
	dev.await(peak + " < 20")
	p.keepSending(first, func(int) [][]string { return slices.Repeat([][]string{{"GET", "greeting"}}, 50) })
	dev.await(peak + ` > 50 && document.querySelector("[data-chart=hits] output").dataset.peak === "1"`)
	dev.await(`(() => {
		const canvas = document.querySelector("[data-chart=ops] canvas");
		const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height / 2).data;
		return pixels.some((red, i) => i % 4 === 0 && red === 0x0f && pixels[i + 1] === 0x76);
	})()`)

	t.Log("Throttle the hot key")
	dev.press("Hot and big keys")
	dev.press("Throttle")
	dev.fill("Operations a second", "20")
	dev.press("Throttle the key")
	dev.press("Commands")
	dev.sees("Cache this key in the application")
	dev.press("Hot and big keys")
	dev.press("Lift the limit")

	t.Log("Rotate the credential: both work until the old one is revoked")
	dev.press("Credentials")
	dev.press("Rotate")
	dev.sees("after 1d")
	dev.press("Rotate")
	second := dev.credential()
	fresh := p.connect(second)
	fresh.Want(":1", "INCR", "visits")
	old.Want(":2", "INCR", "visits")
	dev.press("Credentials")
	run(dev, chromedp.Click(chromedp.CSS("tr:has(.badge) button.danger")))
	dev.sees("Revoke credential")
	dev.press("Revoke")
	old.WantClosed()

	t.Log("Outgrow the budget, and ask for more")
	dev.press("Settings")
	dev.fill("Memory", "600MiB")
	dev.press("Save")
	dev.press("ask for a larger budget")
	dev.fill("Memory", "1GiB")
	dev.fill("What is it for?", "The winter sale")
	dev.press("Send the request")
	dev.sees("pending")

	t.Log("Approve it as admin")
	admin := p.browser()
	admin.open(devtest.Must(p.API.CreateLink(t.Context(), api.NewLink{}))(t).Path)
	admin.press("See the requests")
	admin.sees("The winter sale")
	admin.press("Approve")
	admin.sees("Nothing is waiting")

	t.Log("Outgrow one node, and change the mode as the refusal says")
	dev.open("/tenants/pages/settings")
	dev.fill("Memory", "600MiB")
	dev.press("Save")
	dev.sees("would fit in mode sharded")
	dev.open("/tenants/pages/settings")
	dev.fill("Mode", "Sharded")
	dev.press("Save")
	dev.sees("moving to the mode sharded")
	devtest.Eventually(t, func() error {
		if m := devtest.Must(p.API.ListMigrations(t.Context(), api.MigrationFilter{Tenant: "pages"}, api.PageRequest{}))(t).Items[0]; m.Phase != "done" {
			return fmt.Errorf("the change of mode is in phase %s", m.Phase)
		}
		return nil
	})
	fresh.Want(`"hello"`, "GET", "greeting")
	dev.open("/tenants/pages/settings")
	dev.fill("Memory", "600MiB")
	dev.press("Save")
	dev.sees("The settings are saved")

	t.Log("Migrate it, with a rollback on the way")
	from := devtest.Must(p.API.GetTenant(t.Context(), "pages"))(t).Clusters
	admin.open("/tenants/pages")
	admin.press("Move")
	admin.sees("it stays here")
	run(admin, chromedp.Focus(chromedp.CSS("input[name=to]:is([value=alpha], [value=beta]):not(:checked)")))
	run(admin, chromedp.KeyEvent(" "))
	admin.sees("is added")
	admin.press("Start the migration")
	for i, step := range []struct {
		button, phase string
		clusters      int
	}{{"Switch", "switched", 2}, {"Roll back", "ready", len(from)}, {"Switch", "switched", 2}, {"Decommission", "done", 2}} {
		admin.sees("Both sides are in sync")
		admin.press(step.button)
		admin.press(step.button)
		admin.await(`document.querySelector("[data-phase=` + step.phase + `]")`)
		devtest.Equal(t, "clusters after "+step.button, len(devtest.Must(p.API.GetTenant(t.Context(), "pages"))(t).Clusters), step.clusters)
		fresh.Want(fmt.Sprint(":", 3+i), "INCR", "visits")
	}

	t.Log("A page on another origin cannot send a form with the admin's cookie")
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><link rel="icon" href="data:,"><h1>A prize</h1><form method="post" action="%s/teams"><input name="name" value="forged"><button>Go</button></form>`, p.url)
	}))
	defer elsewhere.Close()
	admin.allowed.Store(elsewhere.URL + "/")
	run(admin, chromedp.Navigate(elsewhere.URL))
	admin.press("Go")
	admin.sees("another site")
	devtest.Equal(t, "status of the forged team", api.Status(p.API.Do(t.Context(), http.MethodGet, "/v1/teams/forged", nil, nil)), http.StatusNotFound)
}
