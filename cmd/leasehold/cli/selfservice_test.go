package cli_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// as returns the shell of a new token of a team.
func (s shell) as(team, role string) shell {
	s.t.Helper()
	s.api.Token = decode[api.IssuedToken](s, "tokens create "+team+" test --expires-in 90d --role "+role).Secret
	return s
}

func TestTeamOutgrowsItsBudgetAndAsksForMore(t *testing.T) {
	sh := admin(t)
	sh.prints("teams create growing --memory 10mib")
	owner := sh.as("growing", "owner")
	owner.prints("whoami", "role owner of growing\n")
	owner.prints("tenants create sprout --team growing --memory 8MiB")
	owner.fails("tenants update sprout --memory 20MiB", "budget")

	const ask = "requests create growing --memory 32MiB --reason sale"
	withdrawn := decode[api.BudgetRequest](owner, ask).ID
	owner.prints("requests withdraw "+withdrawn, "state withdrawn\n")
	declined := decode[api.BudgetRequest](owner, ask).ID
	sh.prints("requests decline --note later "+declined, "state declined\n", "note later\n", "memory 32MiB 10MiB\n")
	approved := decode[api.BudgetRequest](owner, ask).ID
	owner.fails("requests approve "+approved, "admin")
	sh.prints("requests list --team growing --state pending", approved+" growing pending 32MiB - sale\n")
	sh.prints("requests approve " + approved)
	owner.prints("requests show "+approved, "state approved\n", "memory 32MiB 32MiB\n")
	owner.prints("tenants update sprout --memory 20MiB", "memory 20MiB\n")

	sh.prints("tenants suspend sprout --reason unpaid")
	owner.prints("tenants show sprout", "state suspended\n", "unpaid")
	owner.fails("tenants resume sprout", "admin")
	owner.fails("tenants delete sprout --yes", "only an admin", "unpaid")
	sh.prints("tenants resume sprout", "state active\n")
	owner.prints("audit list", "tenant.update", "tenant.suspend", "budget_request.approve")
	owner.prints("audit list --outcome refused --tenant sprout", "tenant.resume", "tenant.delete")
	for _, entry := range decode[api.Page[api.AuditEntry]](sh.as("growing", "viewer"), "audit list --outcome succeeded").Items {
		secret := strings.HasPrefix(entry.Action, "token.") || strings.HasPrefix(entry.Action, "credential.")
		devtest.Equal(t, "whether a viewer sees the subject of "+entry.Action, entry.After != nil, !secret)
	}
	owner.prints("requests create growing --memory 11263551734 --reason odd", "memory 11263551734B 32MiB\n")
}

func TestMembersAndAdminTokensComeAndGo(t *testing.T) {
	sh := admin(t)
	sh.prints("teams create staffed")
	id := decode[api.Member](sh, "members add staffed --email Dev@Example.com --role viewer").ID
	sh.prints("members add staffed --group devs --role member")
	sh.prints("members update staffed --role owner " + id)
	sh.prints("members list staffed", id+" dev@example.com - owner ", " - devs member ")
	sh.prints("members remove staffed " + id)
	sh.fails("members remove staffed "+id, "no member")

	token := decode[api.IssuedToken](sh, "admin-tokens create deploy --expires-in 1h")
	deploy := sh
	deploy.api.Token = token.Secret
	deploy.prints("gateways list", " current ")
	sh.prints("admin-tokens list", token.ID+" deploy admin ")
	sh.prints("admin-tokens delete " + token.ID)
	deploy.fails("whoami", "token")
}

func TestCreateIsRepeatedSafelyAndAStaleUpdateIsRefused(t *testing.T) {
	sh := admin(t)
	const create = "tenants create retried --team demo --memory 1MiB --retry-key once"
	first, again := decode[api.CreatedTenant](sh, create), decode[api.CreatedTenant](sh, create)
	devtest.Equal(t, "the repeated secret", again.Credential.Secret, first.Credential.Secret)
	sh.prints("tenants update retried --connections 5 --if-revision " + first.Revision)
	sh.fails("tenants update retried --connections 6 --if-revision "+first.Revision, "changed")
	sh.prints("tenants show retried", "connections 5\n")

	rotated := decode[api.IssuedCredential](sh, "credentials rotate retried --overlap 90s "+first.Credential.ID)
	for _, c := range decode[api.Page[api.Credential]](sh, "credentials list retried").Items {
		devtest.Equal(t, "whether it expires", c.ExpiresAt != nil, c.ID != rotated.ID)
	}
}

func TestUsersTextStaysTextInTheTerminal(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	const formula, key, spelled = "=1+1<b>", "<b>\xff\x1b[2J\u202e\u009b", `"<b>\xff\x1b[2J\u202e\u009b"`
	sh.prints("teams create texts")
	tenant := devtest.Tenant(t, stack, api.NewTenant{Team: "texts"})
	sh.prints("tenants update "+tenant.Name+" --description "+formula, "description "+formula+"\n")
	sh.fails("tenants update "+tenant.Name+" --description a\x1b[2J", "description")
	sh.fails("tenants update "+tenant.Name+" --description a\xff", "UTF-8")
	c := wire.Dial(t, stack.Gateways[0].Addr)
	c.Want("+OK", "AUTH", tenant.Name, tenant.Credential.Secret)
	c.Want("+OK", "CLIENT", "SETNAME", formula)
	c.Want(":1", "HSET", key, key, key)
	c.Want("-ERR unknown command...", "FLY", key)
	devtest.Eventually(t, func() error {
		if list := sh.prints("usage refused-commands " + tenant.Name); !strings.Contains(list, formula) {
			return fmt.Errorf("the client is not in %q", list)
		}
		return nil
	})
	sh.prints("keys list "+tenant.Name, " never "+spelled+"\n")
	sh.prints("keys show --quoted "+tenant.Name+" "+spelled, "type hash\n", spelled+" "+spelled+"\n")

	for _, line := range []string{"keys list T", "keys show --quoted T " + spelled, "usage refused-commands T", "tenants show " + key, "tenants show \x1b[2J", "tenants \x1b[2J", "teams report texts"} {
		for _, format := range []string{"", " --json"} {
			stdout, stderr, _ := sh.run(strings.Replace(line, " T", " "+tenant.Name, 1) + format)
			if text := stdout + stderr; text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q printed %q", line+format, text)
			}
		}
	}
	const description = formula + "\u00a0👩\u200d🎨"
	_, _, ok := sh.run("tenants update "+tenant.Name+" --description", description)
	devtest.Equal(t, "success", ok, true)
	rows, err := csv.NewReader(strings.NewReader(sh.prints("teams report texts --csv"))).ReadAll()
	devtest.Check(t, err)
	devtest.Equal(t, "the description's cell", rows[1][3], "'"+description)
}

func TestConsoleLinkSignsInOnce(t *testing.T) {
	link, err := url.Parse(strings.TrimSpace(admin(t).prints("console")))
	devtest.Check(t, err)
	for _, want := range []bool{true, false} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link.String(), nil)
		devtest.Check(t, err)
		request.Header.Set("Sec-Fetch-Site", "none") // as from a browser's address bar
		answer, err := http.DefaultTransport.RoundTrip(request)
		devtest.Check(t, err)
		devtest.Check(t, answer.Body.Close())
		devtest.Equal(t, "whether it leads to the tenants", answer.Header.Get("Location") == "/", want)
	}
}

func TestShellCompletesCommandsFlagsAndNames(t *testing.T) {
	sh := admin(t)
	sh.prints("teams create completed")
	for line, want := range map[string]string{
		"leasehold cred":                      "credentials\n",
		"leasehold tenants sus":               "suspend\n",
		"leasehold tenants create x --evi":    "--eviction\n",
		"leasehold teams show compl":          "completed\n",
		"leasehold tenants list --team compl": "completed\n",
	} {
		cmd := exec.CommandContext(t.Context(), devtest.Binary(t))
		cmd.Env = append(sh.env(), "COMP_LINE="+line)
		words, err := cmd.Output()
		devtest.Check(t, err)
		devtest.Equal(t, line, string(words), want)
	}
	tokenFile := filepath.Join(t.TempDir(), "token")
	devtest.Check(t, os.WriteFile(tokenFile, []byte(sh.api.Token), 0o600))
	byFile := exec.CommandContext(t.Context(), devtest.Binary(t))
	byFile.Env = append(sh.env(), "LEASEHOLD_TOKEN=", "LEASEHOLD_TOKEN_FILE="+tokenFile, "COMP_LINE=leasehold teams show compl")
	words, err := byFile.Output()
	devtest.Check(t, err)
	devtest.Equal(t, "with the token in a file", string(words), "completed\n")

	registered, err := exec.CommandContext(t.Context(), "bash", "-c", sh.prints("completion bash")+"complete -p leasehold").Output()
	devtest.Check(t, err)
	mentions(t, string(registered), "-C 'leasehold' leasehold")
}

func TestReportHasTheLastSecondOfADeletedTenant(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	sh.prints("teams create brief")
	tenant := decode[api.CreatedTenant](sh, "tenants create brief --team brief --memory 1MiB")
	c := wire.Dial(t, stack.Gateways[0].Addr)
	c.Want("+OK", "AUTH", tenant.Name, tenant.Credential.Secret)
	for range 50 {
		c.Want("+OK", "SET", "k", "v")
	}
	sh.prints("tenants delete brief --yes")
	devtest.Eventually(t, func() error {
		if n := decode[api.UsageReport](sh, "teams report brief").Total.Operations; n < 50 {
			return fmt.Errorf("the report has %d operations", n)
		}
		return nil
	})
}
