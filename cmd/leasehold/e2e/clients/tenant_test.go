package clients

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/reuse"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// setup is the settings of a tenant that a client can tell apart.
type setup struct {
	name     string
	mode     snapshot.Mode
	split    bool
	eviction snapshot.Eviction
	tls      bool
	// fresh asks for a tenant that no other test has used.
	fresh bool
	// defaults asks for a tenant by its name and team alone, so the platform chooses the rest.
	defaults   bool
	clusterAPI bool
	// balanced puts two gateways behind a load balancer, whose address the client gets.
	balanced bool
}

func bothModes() []setup {
	return []setup{{name: "single", mode: snapshot.ModeSingle}, {name: "sharded", mode: snapshot.ModeSharded}}
}

// bothModesAndSplit is for clients that put unrelated keys in one transaction.
func bothModesAndSplit() []setup {
	return append(bothModes(), setup{name: "split", mode: snapshot.ModeSharded, split: true})
}

// overTLS has a gateway of its own, since one that has a certificate speaks only TLS.
var overTLS = setup{name: "tls", mode: snapshot.ModeSingle, tls: true}

// refusesUnrelatedKeys reports whether a transaction must stay within one hash tag.
func (s setup) refusesUnrelatedKeys() bool { return s.mode == snapshot.ModeSharded && !s.split }

// tenant is what an application is given to connect with.
type tenant struct {
	setup
	addr       string
	credential api.IssuedCredential
	trusted    *devstack.Certificates // nil without TLS
}

func (t tenant) url() string { return t.urlAs(t.credential.Username) }

func (t tenant) urlAs(user string) string {
	scheme := "redis"
	if t.tls {
		scheme = "rediss"
	}
	return (&url.URL{Scheme: scheme, User: url.UserPassword(user, t.credential.Secret), Host: t.addr}).String()
}

// tenants are those that the tests have finished with.
var tenants reuse.Tenants

// withTenants runs a test once for each setup, with an empty tenant.
func withTenants(t *testing.T, setups []setup, test func(*testing.T, tenant)) {
	t.Helper()
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			stack, trusted := s.stack(t)
			addr := stack.Gateways[0].Addr
			if s.balanced {
				addr = balance(t, stack)
			}
			given := s.tenant(t, stack)
			if s.defaults {
				s.mode = given.Mode
			}
			s.eviction = given.Policy.Eviction
			test(t, tenant{s, addr, given.Credential, trusted})
		})
	}
}

// tenant returns an empty tenant that has the setup's settings.
func (s setup) tenant(t *testing.T, stack *devstack.Stack) api.CreatedTenant {
	t.Helper()
	if s.defaults {
		// devtest.Tenant would fill in a mode and a policy.
		asked := api.NewTenant{Name: "t-" + strings.ToLower(rand.Text()[:12]), Team: devstack.Demo}
		given := must(t, of(stack.API.CreateTenant(t.Context(), asked)))
		t.Cleanup(func() {
			_, err := stack.API.DeleteTenant(context.Background(), given.Name)
			devtest.Check(t, err)
		})
		return given
	}
	// No limit is under test here, and a busy machine must not trip one.
	asked := api.NewTenant{
		Mode:   s.mode,
		Quota:  api.QuotaPatch{MemoryBytes: new(int64(128 << 20)), OpsPerSecond: new(int64(1_000_000)), BytesPerSecond: new(int64(1 << 30)), Connections: new(int64(5000))},
		Policy: api.PolicyPatch{TimeoutMS: new(int64(30_000)), SplitTransactions: &s.split, ClusterAPI: &s.clusterAPI},
	}
	if s.eviction != "" {
		asked.Policy.Eviction = &s.eviction
	}
	if s.mode == snapshot.ModeSharded {
		asked.Clusters = []string{"alpha", "beta"}
	}
	if !s.tls && !s.fresh && !s.clusterAPI && !s.balanced {
		given, _ := tenants.Borrow(t, stack.Gateways, asked)
		return given
	}
	return devtest.Tenant(t, stack, asked)
}

// stack returns a platform for the setup, and its gateway's authority if it has one.
func (s setup) stack(t *testing.T) (*devstack.Stack, *devstack.Certificates) {
	t.Helper()
	if s.balanced {
		return devtest.SharedStackWith(t, "balanced", devstack.StackOptions{Gateways: 2}), nil
	}
	if !s.tls {
		return devtest.SharedStack(t), nil
	}
	trusted := devtest.Certificates(t)
	return devtest.Stack(t, devstack.StackOptions{
		GatewayTLS: trusted, Clusters: []devstack.ClusterOptions{{Name: "solo-1", Kind: snapshot.KindStandalone}},
	}), trusted
}

// bounded returns a context that ends a call which would wait for ever.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}
