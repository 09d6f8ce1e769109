// Package counts tests that what a tenant's clients meet is what its team is shown: errors
// and waits by their causes, latency, and the commands and clients behind them.
package counts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const slowScript = "local start = os.clock() while os.clock() - start < 0.03 do end return 1"

// tenant is a tenant with the platform that serves it.
type tenant struct {
	api.CreatedTenant
	t     *testing.T
	stack *devstack.Stack
}

func newTenant(t *testing.T, stack *devstack.Stack, wanted api.NewTenant) tenant {
	t.Helper()
	wanted.Policy.TimeoutMS = cmp.Or(wanted.Policy.TimeoutMS, new(int64(20_000)))
	return tenant{devtest.Tenant(t, stack, wanted), t, stack}
}

// shared returns a tenant on the platform that tests share.
func shared(t *testing.T, wanted api.NewTenant) tenant {
	t.Helper()
	t.Parallel()
	return newTenant(t, devtest.SharedStack(t), wanted)
}

func (n tenant) signIn() *wire.Conn {
	n.t.Helper()
	return wire.SignIn(n.t, n.stack.Gateways[0].Addr, n.Credential, 2)
}

// get asks one of the client's methods about the tenant, as in get(n, api.Client.GetUsage).
func get[T any](n tenant, read func(api.Client, context.Context, string) (T, error)) T {
	n.t.Helper()
	return devtest.Must(read(n.stack.API, n.t.Context(), n.Name))(n.t)
}

// awaitUsage returns the tenant's usage once it is as it should be.
func (n tenant) awaitUsage(holds func(u api.Usage) bool) (u api.Usage) {
	n.t.Helper()
	devtest.Eventually(n.t, func() error {
		if u = get(n, api.Client.GetUsage); !holds(u) {
			return fmt.Errorf("the usage is %+v", u)
		}
		return nil
	})
	return u
}

// byReason has counts by the names of their reasons.
type byReason = map[string]int64

func withoutZeros(counts byReason) byReason {
	counts = maps.Clone(counts)
	maps.DeleteFunc(counts, func(_ string, n int64) bool { return n == 0 })
	return counts
}

// awaitErrors waits until the tenant has had exactly these errors.
func (n tenant) awaitErrors(want byReason) api.Usage {
	n.t.Helper()
	return n.awaitUsage(func(u api.Usage) bool { return maps.Equal(withoutZeros(u.Totals.Errors), want) })
}

// send sends commands, whose words have no spaces, one at a time.
func send(c *wire.Conn, commands ...string) {
	for _, command := range commands {
		c.Do(strings.Fields(command)...)
	}
}
