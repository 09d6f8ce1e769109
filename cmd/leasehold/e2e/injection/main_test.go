// Package injection tests fault rules, from the API to what a client sees.
package injection

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/rest"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const (
	down     = "-UNAVAILABLE the fault rule ..."
	injected = "-ERR the fault rule ..."
)

// subject is a tenant, with a client signed in.
type subject struct {
	*wire.Conn
	t      *testing.T
	stack  *devstack.Stack
	tenant rest.Tenant
}

// onStack creates a tenant that by default meets no quota and no deadline.
func onStack(t *testing.T, stack *devstack.Stack, tenant rest.Tenant) subject {
	t.Helper()
	tenant.Quota = rest.Quota{OpsPerSecond: 10_000_000, BytesPerSecond: 10 << 30}
	tenant.Policy.TimeoutMS = cmp.Or(tenant.Policy.TimeoutMS, 20_000)
	return subject{t: t, stack: stack, tenant: devtest.Tenant(t, stack, tenant)}.another()
}

func on(t *testing.T, clusters ...string) subject {
	t.Helper()
	return onStack(t, devtest.SharedStack(t), rest.Tenant{Clusters: clusters})
}

// another returns the tenant with a new client.
func (s subject) another() subject {
	s.t.Helper()
	s.Conn = wire.SignIn(s.t, s.stack.Gateways[0].Addr, s.tenant.Credential, 2)
	return s
}

// inject adds a rule as it is given, and returns what ends it.
func (s subject) inject(fault rest.Fault) (end func()) {
	s.t.Helper()
	fault.DurationSeconds = 600
	id, err := s.stack.API.CreateFault(s.t.Context(), fault)
	devtest.Check(s.t, err)
	ended := false
	end = func() {
		if !ended {
			ended = true
			devtest.Check(s.t, s.stack.API.DeleteFault(context.Background(), id))
		}
	}
	s.t.Cleanup(end)
	return end
}

// harm adds a rule on the tenant alone.
func (s subject) harm(fault rest.Fault) (end func()) {
	s.t.Helper()
	fault.Tenant = s.tenant.Name
	return s.inject(fault)
}

func (s subject) follow(policy rest.Policy) {
	s.t.Helper()
	_, err := s.stack.API.PatchTenant(s.t.Context(), s.tenant.Name, rest.TenantChange{Policy: policy})
	devtest.Check(s.t, err)
}

// keys sets one key to "v" on each of the tenant's primaries, and returns them by address.
func (s subject) keys() map[string]string {
	s.t.Helper()
	placed, keys := probe.Locate(s.t, s.stack, s.tenant.Name), map[string]string{}
	for i, primaries := 0, len(placed.Databases()); len(keys) < primaries; i++ {
		key := fmt.Sprint("k", i)
		keys[placed.Holder(s.t, key).Node.Addr] = key
	}
	for _, key := range keys {
		s.Want("+OK", "SET", key, "v")
	}
	return keys
}

// replicated starts a platform of its own, with one primary and its replica.
func replicated(t *testing.T, gatewayFlags ...string) (stack *devstack.Stack, primary, replica *devstack.Node) {
	stack = devtest.Stack(t, devstack.StackOptions{
		Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone, Replicas: 1}}, GatewayFlags: gatewayFlags,
	})
	primary = stack.Clusters[0].Primaries()[0]
	return stack, primary, stack.Clusters[0].Replicas(primary)[0]
}

func (s subject) await(want string, command ...string) {
	s.t.Helper()
	devtest.Eventually(s.t, func() error {
		if reply := s.Do(command...); reply.String() != want {
			return fmt.Errorf("%q: got %s, want %s", command, reply, want)
		}
		return nil
	})
}
