// Package selfservice tests what teams and admins do to a tenant through the API, as
// its applications see it at a gateway.
package selfservice

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// tenant is a tenant with the platform that serves it.
type tenant struct {
	api.CreatedTenant
	t     *testing.T
	stack *devstack.Stack
}

func newTenant(t *testing.T, stack *devstack.Stack, wanted api.NewTenant) tenant {
	t.Helper()
	wanted.Policy.TimeoutMS = new(int64(20_000))
	return tenant{devtest.Tenant(t, stack, wanted), t, stack}
}

func (n tenant) signIn(secret string) *wire.Conn {
	n.t.Helper()
	c := wire.Dial(n.t, n.stack.Gateways[0].Addr)
	// tenantd does not wait long for a slow gateway.
	devtest.Eventually(n.t, func() error { return wantText(c.Do("AUTH", secret).Text, "OK") })
	return c
}

func (n tenant) refusesSignIn(secret, words string) {
	n.t.Helper()
	devtest.Check(n.t, wantText(wire.Dial(n.t, n.stack.Gateways[0].Addr).Do("AUTH", secret).Text, words))
}

// get asks one of the client's methods about the tenant, as in get(n, api.Client.GetUsage).
func get[T any](n tenant, read func(api.Client, context.Context, string) (T, error)) T {
	n.t.Helper()
	return devtest.Must(read(n.stack.API, n.t.Context(), n.Name))(n.t)
}

func wantText(got string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(got, part) {
			return fmt.Errorf("%q is missing from %q", part, got)
		}
	}
	return nil
}
