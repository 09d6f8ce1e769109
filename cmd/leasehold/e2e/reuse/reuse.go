// Package reuse passes a tenant on from one test to the next, since creating and deleting
// one costs more than most tests do. A tenant that is passed on has no keys, scripts, slow log,
// clients or dedicated connections. Its counters go on from where they were.
package reuse

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// Tenants holds the shared stack's tenants that no test is using. The zero value is ready for use.
type Tenants struct {
	mu sync.Mutex
	// idle is by the request that created them, as JSON.
	idle map[string][]api.CreatedTenant
}

// Borrow is devtest.Tenant on the shared stack, for a test that uses only the given gateways.
// A test that changes more than the tenant's data calls discard, and the tenant is then
// deleted when that test ends.
func (p *Tenants) Borrow(t *testing.T, gateways []*devstack.Gateway, wanted api.NewTenant) (tenant api.CreatedTenant, discard func()) {
	t.Helper()
	stack := devtest.SharedStack(t)
	kind, err := json.Marshal(wanted)
	devtest.Check(t, err)
	tenant, found := p.take(string(kind))
	if !found {
		tenant = devtest.Tenant(lasting{t}, stack, wanted)
	}
	var discarded atomic.Bool
	t.Cleanup(func() {
		if t.Failed() || discarded.Load() || !empty(t, gateways, tenant) {
			_, err := stack.API.DeleteTenant(context.Background(), tenant.Name)
			devtest.Check(t, err)
			return
		}
		p.put(string(kind), tenant)
	})
	return tenant, func() { discarded.Store(true) }
}

func (p *Tenants) take(kind string) (tenant api.CreatedTenant, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[kind]
	if len(idle) == 0 {
		return tenant, false
	}
	p.idle[kind] = idle[1:]
	return idle[0], true
}

func (p *Tenants) put(kind string, tenant api.CreatedTenant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = make(map[string][]api.CreatedTenant)
	}
	p.idle[kind] = append(p.idle[kind], tenant)
}

// empty removes a tenant's keys, scripts and slow log, once its clients have gone. It reports false
// if a gateway keeps a dedicated connection for the next borrower, which a test could count.
func empty(t *testing.T, gateways []*devstack.Gateway, tenant api.CreatedTenant) bool {
	t.Helper()
	for _, gateway := range gateways {
		var page probe.Page
		held := func(name string) float64 {
			return page.Sum(t, "leasehold_gateway_"+name, probe.Label("tenant", tenant.Name))
		}
		devtest.Eventually(t, func() error {
			page = probe.Scrape(lasting{t}, gateway)
			if left := held("connections"); left > 0 {
				return fmt.Errorf("%v of the test's clients are still connected", left)
			}
			return nil
		})
		if held("dedicated_connections") > 0 {
			return false
		}
	}
	for _, gateway := range gateways {
		c := wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
		c.Want("+OK", "FLUSHALL")
		c.Want("+OK", "SCRIPT", "FLUSH")
		c.Want("+OK", "SLOWLOG", "RESET")
		c.Want("+OK", "QUIT")
		c.WantClosed()
	}
	return true
}

// lasting is a test for work that outlasts it: its context does not end, and it cleans nothing up.
type lasting struct{ testing.TB }

func (lasting) Context() context.Context { return context.Background() }
func (lasting) Cleanup(func())           {}
