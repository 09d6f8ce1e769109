package devtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Binary returns the path of a leasehold executable, built once for all tests,
// with the race detector if they have it.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := inCommon(t).binary()
	Check(t, err)
	return binary
}

// BinaryWithoutRace is Binary with no race detector.
func BinaryWithoutRace(t testing.TB) string {
	t.Helper()
	binary, err := build(t.TempDir(), false)
	Check(t, err)
	return binary
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build(dir string, race bool) (string, error) {
	binary := filepath.Join(dir, "leasehold")
	// `go run` keeps what it links in the build cache, and `go build` would link again for every package.
	output, err := exec.Command("go", "run", fmt.Sprintf("-race=%t", race), "-buildvcs=false",
		"-exec", "cp", "example.com/leasehold/cmd/leasehold", binary).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build leasehold: %w\n%s", err, output)
	}
	return binary, nil
}

// Stack starts a platform for this test alone, and fills in options.Binary.
func Stack(t testing.TB, options devstack.StackOptions) *devstack.Stack {
	t.Helper()
	inCommon(t)
	host := Host(t)
	host.PostgresTemplate = shared.stackTemplate
	stack, err := startStack(t.Context(), host, options)
	Check(t, err)
	return stack
}

// SharedStack returns a platform with the default options, started once for
// all tests. They may add tenants to it, but must not harm its processes.
func SharedStack(t testing.TB) *devstack.Stack {
	t.Helper()
	return SharedStackWith(t, "", devstack.StackOptions{})
}

// SharedStackWith is SharedStack with other options. All tests that give a name get one
// platform, which has the options that the first of them gave.
func SharedStackWith(t testing.TB, name string, options devstack.StackOptions) *devstack.Stack {
	t.Helper()
	stack, err := inCommon(t).stack(name, options)()
	Check(t, err)
	return stack
}

func startStack(ctx context.Context, host *devstack.Host, options devstack.StackOptions) (_ *devstack.Stack, err error) {
	if options.Binary, err = shared.binary(); err != nil {
		return nil, err
	}
	// The race detector otherwise lingers for a second at exit.
	options.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, options.Env...)
	// With its small heap, tenantd would otherwise spend a tenth of its time collecting garbage.
	options.TenantdEnv = append([]string{"GOGC=400"}, options.TenantdEnv...)
	return host.StartStack(ctx, options)
}

// Tenant creates a tenant, by default with a new name and in the team Demo. Unless it says
// otherwise or is adopted, it is a sharded cache that evicts any key and answers an MGET in
// part, since that takes more of the gateway's code than the product's defaults do.
// On a shared stack it is deleted when the test ends, to make room.
func Tenant(t testing.TB, stack *devstack.Stack, tenant api.NewTenant) api.CreatedTenant {
	t.Helper()
	tenant.Name = cmp.Or(tenant.Name, "t-"+strings.ToLower(rand.Text()[:12]))
	tenant.Team = cmp.Or(tenant.Team, devstack.Demo)
	if len(tenant.Clusters) == 0 {
		tenant.Mode = cmp.Or(tenant.Mode, snapshot.ModeSharded)
	}
	if len(tenant.Clusters) == 0 || stack.Cluster(tenant.Clusters[0]) != nil {
		tenant.Policy.Eviction = cmp.Or(tenant.Policy.Eviction, new(snapshot.EvictLRU))
		tenant.Policy.PartialReads = cmp.Or(tenant.Policy.PartialReads, new(snapshot.PartialNil))
	}
	created, err := stack.API.CreateTenant(t.Context(), tenant)
	Check(t, err)
	t.Cleanup(func() {
		if !shared.hasStack(stack) {
			return
		}
		if _, err := stack.API.DeleteTenant(context.Background(), created.Name); err != nil && api.Status(err) != http.StatusNotFound {
			t.Error(err)
		}
	})
	return created
}

// Client returns a client that is signed in to a gateway, and closed when the
// test ends. It retries nothing.
func Client(t testing.TB, gateway *devstack.Gateway, credential api.IssuedCredential) valkey.Client {
	t.Helper()
	client, err := gateway.Access(credential).Dial(gateway.Addr)
	Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// RegisterExternal registers a cluster as an external one, whose keys a tenant can adopt.
func RegisterExternal(t testing.TB, stack *devstack.Stack, cluster *devstack.Cluster) {
	t.Helper()
	registration := cluster.Registration()
	registration.Kind = snapshot.KindExternal
	_, err := stack.API.RegisterCluster(t.Context(), registration)
	Check(t, err)
}

// LimitKey throttles one of a tenant's keys. The key can be any bytes.
func LimitKey(t testing.TB, client api.Client, tenant, key string, opsPerSecond int64) {
	t.Helper()
	encoded := base64.StdEncoding.EncodeToString([]byte(key))
	_, err := client.SetKeyLimit(t.Context(), tenant, api.NewKeyLimit{KeyBase64: &encoded, OpsPerSecond: opsPerSecond})
	Check(t, err)
}

// TeamClient returns a client with a new token, which has the given name and a role in a team.
func TeamClient(t testing.TB, admin api.Client, team, name string, role api.Role) api.Client {
	t.Helper()
	token, err := admin.CreateToken(t.Context(), team, api.NewToken{NewAdminToken: api.NewAdminToken{Name: name}, Role: role})
	Check(t, err)
	return api.Client{URL: admin.URL, Token: token.Secret, Transport: admin.Transport}
}

// SetPolicy changes the parts of a tenant's policy that are given.
func SetPolicy(t testing.TB, stack *devstack.Stack, tenant api.CreatedTenant, policy api.PolicyPatch) {
	t.Helper()
	_, err := stack.API.UpdateTenant(t.Context(), tenant.Name, api.TenantPatch{Policy: policy})
	Check(t, err)
}
