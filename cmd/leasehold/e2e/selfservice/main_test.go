// Package selfservice tests what teams and admins do to a tenant through the API, as
// its applications see it at a gateway.
package selfservice

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/rest"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// tenant is a tenant with the platform that serves it.
type tenant struct {
	rest.Tenant
	t     *testing.T
	stack *devstack.Stack
}

func newTenant(t *testing.T, stack *devstack.Stack, wanted rest.Tenant) tenant {
	t.Helper()
	wanted.Policy.TimeoutMS = 20_000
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

// call sends a request to one of the tenant's routes.
func call[T any](n tenant, method, below string, body any) (answer T) {
	n.t.Helper()
	devtest.Check(n.t, n.stack.API.Do(n.t.Context(), method, "/v1/tenants/"+n.Name+below, body, &answer))
	return answer
}

func get[T any](n tenant, below string) T {
	n.t.Helper()
	return call[T](n, http.MethodGet, below, nil)
}

func wantText(got string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(got, part) {
			return fmt.Errorf("%q is missing from %q", part, got)
		}
	}
	return nil
}
