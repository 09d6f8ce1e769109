// Package forwarding tests the path from a client to the nodes and back: sign-in,
// routing, order, deadlines and limits.
package forwarding

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// roomy returns a tenant on clusters that meets no quota and no deadline.
func roomy(clusters ...string) api.NewTenant {
	tenant := api.NewTenant{
		Clusters: clusters,
		Quota:    api.QuotaPatch{MemoryBytes: new(int64(128 << 20)), OpsPerSecond: new(int64(10_000_000)), BytesPerSecond: new(int64(10 << 30))},
		Policy:   api.PolicyPatch{TimeoutMS: new(int64(20_000))},
	}
	if clusters[0] == "solo-1" {
		tenant.Mode = snapshot.ModeSingle
	}
	return tenant
}

// inBothModes runs a test on a new tenant of each mode.
func inBothModes(t *testing.T, test func(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant)) {
	stack := devtest.SharedStack(t)
	t.Run("sharded", func(t *testing.T) { test(t, stack, devtest.Tenant(t, stack, roomy("alpha", "beta"))) })
	t.Run("single", func(t *testing.T) { test(t, stack, devtest.Tenant(t, stack, roomy("solo-1"))) })
}

func signIn(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) *wire.Conn {
	t.Helper()
	return wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 2)
}

// alphaOnly starts a platform whose one cluster the test may harm.
func alphaOnly(t *testing.T, settings devstack.Settings) *devstack.Stack {
	t.Helper()
	return devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", Settings: settings}}})
}
