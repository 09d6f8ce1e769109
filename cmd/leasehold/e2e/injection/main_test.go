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
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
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
	tenant api.CreatedTenant
}

// onStack creates a tenant that by default meets no quota and no deadline.
func onStack(t *testing.T, stack *devstack.Stack, tenant api.NewTenant) subject {
	t.Helper()
	tenant.Quota = api.QuotaPatch{OpsPerSecond: new(int64(10_000_000)), BytesPerSecond: new(int64(10 << 30))}
	tenant.Policy.TimeoutMS = cmp.Or(tenant.Policy.TimeoutMS, new(int64(20_000)))
	return subject{t: t, stack: stack, tenant: devtest.Tenant(t, stack, tenant)}.another()
}

func on(t *testing.T, clusters ...string) subject {
	t.Helper()
	return onStack(t, devtest.SharedStack(t), api.NewTenant{Clusters: clusters})
}

// another returns the tenant with a new client.
func (s subject) another() subject {
	s.t.Helper()
	s.Conn = wire.SignIn(s.t, s.stack.Gateways[0].Addr, s.tenant.Credential, 2)
	return s
}

// inject adds a rule as it is given, and returns what ends it.
func (s subject) inject(fault api.NewFault) (end func()) {
	s.t.Helper()
	fault.DurationSeconds = 600
	created, err := s.stack.API.CreateFault(s.t.Context(), fault)
	devtest.Check(s.t, err)
	ended := false
	end = func() {
		if !ended {
			ended = true
			devtest.Check(s.t, s.stack.API.DeleteFault(context.Background(), created.ID))
		}
	}
	s.t.Cleanup(end)
	return end
}

// harm adds a rule on the tenant alone.
func (s subject) harm(fault api.NewFault) (end func()) {
	s.t.Helper()
	fault.Tenant = s.tenant.Name
	return s.inject(fault)
}

func (s subject) follow(policy api.PolicyPatch) {
	s.t.Helper()
	devtest.SetPolicy(s.t, s.stack, s.tenant, policy)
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
