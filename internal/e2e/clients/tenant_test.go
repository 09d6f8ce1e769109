package clients

import (
	"context"
	"net/url"
	"testing"
	"time"

	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/devstack/rest"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// setup is the settings of a tenant that a client can tell apart.
type setup struct {
	name     string
	mode     snapshot.Mode
	split    bool
	eviction snapshot.Eviction
}

func bothModes() []setup {
	return []setup{{name: "single", mode: snapshot.ModeSingle}, {name: "sharded", mode: snapshot.ModeSharded}}
}

// bothModesAndSplit is for clients that put unrelated keys in one transaction.
func bothModesAndSplit() []setup {
	return append(bothModes(), setup{name: "split", mode: snapshot.ModeSharded, split: true})
}

// refusesUnrelatedKeys reports whether a transaction must stay within one hash tag.
func (s setup) refusesUnrelatedKeys() bool { return s.mode == snapshot.ModeSharded && !s.split }

// tenant is what an application is given to connect with.
type tenant struct {
	setup
	addr       string
	credential rest.Credential
}

func (t tenant) url() string { return t.urlAs(t.credential.Username) }

func (t tenant) urlAs(user string) string {
	return (&url.URL{Scheme: "redis", User: url.UserPassword(user, t.credential.Secret), Host: t.addr}).String()
}

// withTenants runs a test once for each setup, with a new tenant.
func withTenants(t *testing.T, setups []setup, test func(*testing.T, tenant)) {
	t.Helper()
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			// No limit is under test here, and a busy machine must not trip one.
			asked := rest.Tenant{
				Mode:   s.mode,
				Quota:  rest.Quota{OpsPerSecond: 1_000_000, BytesPerSecond: 1 << 30, Connections: 5000},
				Policy: rest.Policy{TimeoutMS: 30_000, SplitTransactions: &s.split, Eviction: s.eviction},
			}
			if s.mode == snapshot.ModeSharded {
				asked.Clusters = []string{"alpha", "beta"}
			}
			stack := devtest.SharedStack(t)
			test(t, tenant{s, stack.Gateways[0].Addr, devtest.Tenant(t, stack, asked).Credential})
		})
	}
}

// bounded returns a context that ends a call which would wait for ever.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}
