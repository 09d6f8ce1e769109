// Package data_test runs `leasehold data` against real gateways, Valkey and Redis.
package data_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/cmd/leasehold/transfer"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const mib = 1 << 20

// tenant is one that a test exports or imports, with a client of it.
type tenant struct {
	api.CreatedTenant
	*wire.Conn
	t     *testing.T
	stack *devstack.Stack
	// env and stdin are for the CLI.
	env   []string
	stdin io.Reader
}

// newTenant is single and has 32 MiB, unless like says otherwise.
func newTenant(t *testing.T, like api.NewTenant) *tenant {
	t.Helper()
	return tenantOn(t, devtest.SharedStack(t), like)
}

func tenantOn(t *testing.T, stack *devstack.Stack, like api.NewTenant) *tenant {
	t.Helper()
	if like.Mode == "" {
		like.Mode = snapshot.ModeSingle
	}
	like.Quota.MemoryBytes = cmp.Or(like.Quota.MemoryBytes, new(int64(32*mib)))
	like.Policy.TimeoutMS = new(int64(5000)) // The machine may be busy.
	created := devtest.Tenant(t, stack, like)
	return &tenant{CreatedTenant: created, Conn: wire.SignIn(t, stack.Gateways[0].Addr, created.Credential, 2), t: t, stack: stack}
}

// run is one run of the CLI.
type run struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr strings.Builder
}

func (tn *tenant) start(verb string, args ...string) *run {
	tn.t.Helper()
	r := &run{t: tn.t, Cmd: exec.CommandContext(tn.t.Context(), devtest.Binary(tn.t), append([]string{"data", verb, tn.Name}, args...)...)}
	r.Env = append([]string{"LEASEHOLD_API=" + tn.stack.API.URL, "LEASEHOLD_TOKEN=" + tn.stack.API.Token, "GORACE=atexit_sleep_ms=0"}, tn.env...)
	r.Stdin, r.Stdout, r.Stderr = tn.stdin, &r.stdout, &r.stderr
	devtest.Check(tn.t, r.Start())
	return r
}

// report is for a run with --json.
func (r *run) report() (report transfer.Report) {
	r.t.Helper()
	if err := r.Wait(); err != nil {
		r.t.Fatalf("%v: %s", err, &r.stderr)
	}
	devtest.Check(r.t, json.Unmarshal([]byte(r.stdout.String()), &report))
	return report
}

func (r *run) failure(words ...string) string {
	r.t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](r.Wait()); !ok || exit.ExitCode() != 1 || r.stdout.Len() > 0 {
		r.t.Fatalf("%q ended with %v, and printed %q and %q", r.Args[1:], exit, &r.stdout, &r.stderr)
	}
	mentions(r.t, r.stderr.String(), words...)
	return r.stderr.String()
}

// data runs a verb that must succeed, and leave no credential behind.
func (tn *tenant) data(verb string, args ...string) transfer.Report {
	tn.t.Helper()
	report := tn.start(verb, append(args, "--json")...).report()
	devtest.Equal(tn.t, "credentials", len(tn.credentials()), 1)
	return report
}

// refuses runs an import that must fail, and leave no credential behind.
func (tn *tenant) refuses(source string, words ...string) string {
	tn.t.Helper()
	message := tn.start("import", source).failure(words...)
	devtest.Equal(tn.t, "credentials", len(tn.credentials()), 1)
	return message
}

func (tn *tenant) export() (path string) {
	tn.t.Helper()
	path = filepath.Join(tn.t.TempDir(), "dump.rdb")
	tn.data("export", path)
	return path
}

func (tn *tenant) credentials() []api.Credential {
	tn.t.Helper()
	return devtest.Must(tn.stack.API.ListCredentials(tn.t.Context(), tn.Name, api.PageRequest{}))(tn.t).Items
}

// awaitTransfer returns the credential of the one that is running.
func (tn *tenant) awaitTransfer() (credential api.Credential) {
	tn.t.Helper()
	devtest.Eventually(tn.t, func() error {
		for _, credential = range tn.credentials() {
			if credential.ExpiresAt != nil {
				return nil
			}
		}
		return errors.New("no transfer is running")
	})
	return credential
}

// audited returns the tenant's transfers in the audit log, oldest first.
func (tn *tenant) audited() (text string) {
	tn.t.Helper()
	page, err := tn.stack.API.ListAudit(tn.t.Context(), api.AuditFilter{}, api.PageRequest{Limit: api.MaxPageSize})
	devtest.Check(tn.t, err)
	for _, entry := range page.Items {
		if entry.Subject == "tenant/"+tn.Name && strings.HasPrefix(entry.Action, "data.") {
			text = fmt.Sprintln(entry.Action, entry.Outcome, entry.After) + text
		}
	}
	return text
}

// server is a Redis or a Valkey of its own, with a client of it.
type server struct {
	devtest.Stock
	*wire.Conn
}

func startServer(t *testing.T, tool tools.Tool, program string, options ...string) server {
	t.Helper()
	stock := devtest.StockServer(t, tool, program, options...)
	s := server{stock, wire.Dial(t, stock.Addr)}
	devtest.Eventually(t, func() error {
		if reply := s.Do("PING"); strings.HasPrefix(reply.Text, "LOADING") {
			return errors.New(reply.Text)
		}
		return nil
	})
	return s
}

func valkey(t *testing.T, options ...string) server {
	t.Helper()
	return startServer(t, tools.Valkey(), "valkey-server", options...)
}

func (s server) url() string { return "redis://" + s.Addr }

func (s server) save() (path string) {
	s.Want("+OK", "SAVE")
	return filepath.Join(s.Dir, "dump.rdb")
}

func writeFile(t *testing.T, content []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	devtest.Check(t, os.WriteFile(path, content, 0o600))
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	devtest.Check(t, err)
	return content
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
