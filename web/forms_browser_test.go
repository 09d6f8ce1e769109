//go:build browser

package web_test

import (
	"crypto/rand"
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func (p *platform) adminsBrowser() browser {
	p.t.Helper()
	b := p.browser()
	b.open(devtest.Must(p.API.CreateLink(p.t.Context(), api.NewLink{}))(p.t).Path)
	b.sees("Sign out")
	return b
}

func (b browser) holds(name, value string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.querySelector('[name=%q]:not([type=hidden])').value === %q`, name, value))
}

func TestBrowserUsesTheConsoleOverHTTPS(t *testing.T) {
	p, host, certificates, token := start(t), devtest.Host(t), devtest.Certificates(t), rand.Text()+rand.Text()
	port, err := host.ReservePorts(2)
	devtest.Check(t, err)
	client := api.Client{URL: "https://" + devstack.Addr(port), Token: token, Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig()}}
	_, err = host.Run(t.Context(), devstack.Program{
		Name: "tenantd-tls", Ready: client.Ready,
		Args: []string{devtest.Binary(t), "tenantd", "--listen", devstack.Addr(port), "--http-listen", devstack.Addr(port + 1), "--tls-cert", certificates.CertFile, "--tls-key", certificates.KeyFile},
		Env: []string{
			"LEASEHOLD_POSTGRES_URL=" + devtest.Database(t), "LEASEHOLD_GATEWAY_URL=redis://" + p.Gateways[0].Addr,
			"LEASEHOLD_ADMIN_TOKEN=" + token, "LEASEHOLD_GATEWAY_TOKEN=" + rand.Text() + rand.Text(), "LEASEHOLD_ENCRYPTION_KEY=" + strings.Repeat("5a", 32),
		},
	})
	devtest.Check(t, err)
	p.url = client.URL
	b := p.browser()
	// The test's own authority signed the certificate, which the API's client verifies.
	_, err = chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	devtest.Check(t, err)
	b.open("/teams")
	b.fill("API token", token)
	b.press("Sign in with the token")
	cookies := func() (all []string) {
		found, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
		devtest.Check(t, err)
		for _, c := range found.Cookies {
			all = append(all, fmt.Sprint(c.Name, " ", c.Secure, " ", c.HTTPOnly, " ", c.SameSite))
		}
		return all
	}
	devtest.Equal(t, "cookies", fmt.Sprint(cookies()), "[__Host-leasehold_session true true Lax]")
	b.fill("Name", "secure")
	b.press("Create the team")
	b.sees("Team secure is created")
	devtest.Check(t, client.Do(t.Context(), http.MethodGet, "/v1/teams/secure", nil, nil))
	b.press("Sign out")
	b.sees("You are signed out")
	devtest.Equal(t, "cookies after signing out", len(cookies()), 0)
}

func TestBrowserDownloadsTheChosenMonthOfAReportAcrossAMonthsEnd(t *testing.T) {
	p := start(t)
	now := time.Now().UTC()
	end := time.Date(now.Year(), now.Month()-1, 1, 0, 0, 0, 0, time.UTC)
	// The tenant has held its 16 MiB since 128 hours before the end of a month.
	p.sql(`UPDATE reservations SET since = $1`, end.Add(-128*time.Hour))
	b, folder := p.adminsBrowser(), t.TempDir()
	_, err := chromedp.Call(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
	devtest.Check(t, err)
	for month, hours := range map[string]float64{
		end.AddDate(0, -1, 0).Format(api.MonthLayout): 128, end.Format(api.MonthLayout): end.AddDate(0, 1, 0).Sub(end).Hours(),
	} {
		b.open("/teams/shop/usage")
		run(b, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector("[name=month]").value = %q`, month)))
		b.tabTo("Download CSV")
		run(b, chromedp.KeyEvent("\r"))
		var text []byte
		devtest.Eventually(t, func() (err error) {
			text, err = os.ReadFile(filepath.Join(folder, "leasehold-shop-"+month+".csv"))
			return err
		})
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		devtest.Check(t, err)
		devtest.Equal(t, "the file's row", fmt.Sprint(rows[1][:6]), fmt.Sprintf("[%s shop cart  false %v]", month, hours/64))
		b.press("Show")
		b.holds("month", month)
		b.sees(fmt.Sprintf("%.2f", hours/64))
	}
	b.look("report")
}

func TestBrowserRegistersSentinelAndExternalClusters(t *testing.T) {
	p := start(t)
	b := p.adminsBrowser()
	begin := func(name, kind string, c *devstack.Cluster) {
		b.open("/new-cluster")
		b.fill("Name", name)
		b.fill("Kind", kind)
		b.fill("Addresses", strings.Join(c.Registration().Addrs, ", "))
		b.fill("User", c.Admin.Name)
		b.fill("Password", c.Admin.Password)
	}
	monitored := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Replicas: 1, Sentinel: true})
	begin("watched", "Standalone", monitored)
	b.fill("Monitored name", monitored.Name)
	b.fill("Sentinels' user", monitored.SentinelAdmin.Name)
	b.fill("Sentinels' password", "wrong")
	b.press("Register the cluster")
	b.await(`document.activeElement.name === "sentinel.password" && document.querySelectorAll("[aria-invalid]").length === 1`)
	b.look("wrong-password")
	b.fill("Password", monitored.Admin.Password)
	b.fill("Sentinels' password", monitored.SentinelAdmin.Password)
	b.press("Register the cluster")
	b.sees("The cluster is registered")
	b.sees(monitored.Sentinels[2].Addr)
	p.connect(p.tenant("guarded", "watched").Credential).Want("+OK", "SET", "k", "v")

	legacy := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Redis: true})
	devtest.Check(t, legacy.Primaries()[0].Do(t.Context(), "SET", "old", "kept").Error())
	begin("legacy", "External", legacy)
	b.press("Register the cluster")
	b.sees("The cluster is registered")
	b.open("/new-tenant?team=shop")
	b.fill("Name", "adopted")
	b.fill("Clusters", "legacy")
	b.look("new-tenant-filled")
	b.press("Create the tenant")
	p.connect(b.credential()).Want(`"kept"`, "GET", "old")
}

// doubleClick presses a button again while the first answer is on its way, which the browser then drops.
func (b browser) doubleClick(text string) {
	b.t.Helper()
	b.tabTo(text)
	devtest.Check(b.t, b.Gateways[0].Pause()) // tenantd waits for it before it answers
	run(b, chromedp.Evaluate[bool](`((button) => { button.click(); setTimeout(() => button.click(), 200); return true; })(document.activeElement)`))
	b.sees("changed nothing more")
	devtest.Check(b.t, b.Gateways[0].Resume())
	b.await(`!document.getElementById("trouble")`)
}

func TestBrowserShowsSuccessAfterADoubleClick(t *testing.T) {
	p := start(t)
	p.create("/v1/budget-requests", `{"team": "shop", "budget": {"ops_per_second": 2000000}, "reason": "growth"}`)
	b := p.adminsBrowser()
	b.open("/requests")
	b.doubleClick("Approve")
	b.sees("is approved")

	b.open("/tenants/cart/credentials")
	b.press("Revoke")
	b.look("revoke")
	b.doubleClick("Revoke")
	b.sees("The credential is revoked")
}

func TestBrowserKeepsTheFormOnGoBack(t *testing.T) {
	p := start(t)
	b := p.adminsBrowser()
	b.open("/faults")
	b.fill("Tenant", "cart")
	b.fill("Share of commands", "12%")
	b.press("Inject the fault")
	b.sees("tenant=cart")
	b.press("Go back")
	b.holds("percent", "12%")
	b.holds("tenant", "cart")
	b.sees("No fault is injected")

	b.open("/tenants/cart/settings")
	b.press("Delete the tenant")
	b.press("Go back") // with the name not typed
	b.sees("Quota")

	p.token("shop", "member")
	b.open("/people/tokens?actor=admin")
	b.press("Delete from shop")
	b.press("Go back")
	b.sees("Tokens that admin made")
	b.look("tokens-by-maker")

	b.open("/new-migration")
	b.fill("Tenant", "cart")
	b.press("Go on")
	b.sees("it stays here")
	for _, cluster := range []string{"alpha", "beta"} {
		run(b, chromedp.Click(chromedp.CSS("input[value="+cluster+"]")))
	}
	b.sees("it leaves here")
	b.sees("is added")
	b.look("move-ticked")

	b.open("/rebalance?drain=alpha")
	b.press("Apply the plan")
	b.look("drain")
	b.press("Go back")
	b.sees("The plan to drain alpha")
	b.press("Apply the plan")
	b.press("Start")
	b.press("cart")
	b.sees("The soak ends in 9 min")
	b.look("soak")
}
