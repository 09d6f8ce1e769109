// Package upgrades tests that restarts lose nothing, that what earlier releases stored
// still opens, and that a registry from a backup harms no data.
package upgrades

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// platform is a stack for one test.
type platform struct {
	*devstack.Stack
	t *testing.T
}

func start(t *testing.T, options devstack.StackOptions) platform {
	t.Helper()
	return platform{devtest.Stack(t, options), t}
}

func standalone(name string, replicas int) devstack.ClusterOptions {
	return devstack.ClusterOptions{Name: name, Kind: snapshot.KindStandalone, Replicas: replicas}
}

// create returns a small tenant that meets no deadline, once the gateways serve it.
func (p platform) create(name, cluster string) api.CreatedTenant {
	p.t.Helper()
	wanted := api.NewTenant{Name: name, Clusters: []string{cluster}, Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000))}}
	if p.Cluster(cluster).Kind == snapshot.KindStandalone {
		wanted.Mode = snapshot.ModeSingle
	}
	tenant := devtest.Tenant(p.t, p.Stack, wanted)
	p.awaitReply(tenant.Credential, "+PONG", "PING")
	return tenant
}

func (p platform) signIn(tenant api.CreatedTenant) *wire.Conn {
	p.t.Helper()
	return wire.SignIn(p.t, p.Gateways[0].Addr, tenant.Credential, 2)
}

// awaitReply waits until the reply on each gateway, or else its refusal of the credential, starts with want.
func (p platform) awaitReply(credential api.IssuedCredential, want string, command ...string) {
	p.t.Helper()
	for _, gateway := range p.Gateways {
		devtest.Eventually(p.t, func() error {
			c := wire.Dial(p.t, gateway.Addr)
			defer func() { _ = c.Close() }()
			reply, err := exchange(c, "AUTH", credential.Secret)
			if err == nil && reply.Kind != '-' {
				reply, err = exchange(c, command...)
			}
			if err == nil && !strings.HasPrefix(reply.String(), want) {
				err = fmt.Errorf("%s as %s: got %s, want %s", command, credential.Username, reply, want)
			}
			return err
		})
	}
}

func exchange(c *wire.Conn, command ...string) (wire.Value, error) {
	if err := c.TryWrite(wire.Encode(command...)); err != nil {
		return wire.Value{}, err
	}
	return c.TryRead()
}

func (p platform) migrate(tenant, to string) (id string) {
	p.t.Helper()
	m, err := p.API.CreateMigration(p.t.Context(), api.NewMigration{Tenant: tenant, To: []string{to}, MigrationPatch: api.MigrationPatch{PauseLimitMS: new(int64(15_000))}})
	devtest.Check(p.t, err)
	return m.ID
}

func (p platform) migration(id string) api.Migration {
	p.t.Helper()
	m, err := p.API.GetMigration(p.t.Context(), id)
	devtest.Check(p.t, err)
	return m
}

func (p platform) awaitSync(id string) {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		if m := p.migration(id); !m.Progress.InSync {
			return fmt.Errorf("the migration of %s is not in sync: %s", m.Tenant, m.Progress.Problem)
		}
		return nil
	})
}

// step takes steps of a migration, each once it is in sync.
func (p platform) step(id string, steps ...string) {
	p.t.Helper()
	for _, step := range steps {
		p.awaitSync(id)
		// A mover that has just taken over may not have withdrawn the last one's word yet.
		devtest.Eventually(p.t, func() error { _, err := devstack.StepMigration(p.t.Context(), p.API, id, step, api.Step{}); return err })
	}
}

// cli runs a command as the admin, and returns its output with single spaces.
func (p platform) cli(args ...string) string {
	p.t.Helper()
	command := exec.CommandContext(p.t.Context(), devtest.Binary(p.t), args...)
	command.Env = append(os.Environ(), "LEASEHOLD_API="+p.API.URL, "LEASEHOLD_TOKEN="+p.API.Token, "GORACE=atexit_sleep_ms=0")
	output, err := command.CombinedOutput()
	if err != nil {
		p.t.Fatalf("leasehold %s: %v\n%s", args, err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	devtest.Check(t, err)
	return string(text)
}
