// Package neighbours tests what keeps a tenant from harming others, apart from its
// quotas: hot keys, guards for the nodes, and the gateway's own bounds.
package neighbours

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// roomy returns a tenant on a cluster that meets no quota and no deadline.
func roomy(cluster string) api.NewTenant {
	tenant := api.NewTenant{
		Clusters: []string{cluster},
		Quota:    api.QuotaPatch{MemoryBytes: new(int64(64 << 20)), OpsPerSecond: new(int64(10_000_000)), BytesPerSecond: new(int64(10 << 30))},
		Policy:   api.PolicyPatch{TimeoutMS: new(int64(20_000))},
	}
	if strings.HasPrefix(cluster, "solo") {
		tenant.Mode = snapshot.ModeSingle
	}
	return tenant
}

// anotherGateway starts a gateway that stops when the test ends.
func anotherGateway(t *testing.T, stack *devstack.Stack, flags ...string) *devstack.Gateway {
	t.Helper()
	gateway, err := stack.StartGateway(t.Context(), flags...)
	devtest.Check(t, err)
	t.Cleanup(func() { devtest.Check(t, gateway.Stop()) })
	return gateway
}

func signIn(t *testing.T, gateway *devstack.Gateway, tenant api.CreatedTenant) *wire.Conn {
	t.Helper()
	return wire.SignIn(t, gateway.Addr, tenant.Credential, 2)
}

func metric(t *testing.T, gateway *devstack.Gateway, tenant api.CreatedTenant, name string, labels ...string) float64 {
	t.Helper()
	return probe.Metric(t, gateway, "leasehold_gateway_"+name, append(labels, probe.Label("tenant", tenant.Name))...)
}

func refusals(t *testing.T, gateway *devstack.Gateway, tenant api.CreatedTenant, reason string) float64 {
	t.Helper()
	return metric(t, gateway, tenant, "refusals_total", probe.Label("reason", reason))
}

// repeat sends a command n times in one pipeline, and counts the replies that
// start with prefix.
func repeat(client *wire.Conn, n int, prefix string, words ...string) (count int) {
	client.SendRaw(strings.Repeat(wire.Encode(words...), n))
	for range n {
		if strings.HasPrefix(client.Next().String(), prefix) {
			count++
		}
	}
	return count
}

// awaitReply sends a command until its reply starts with prefix.
func awaitReply(t *testing.T, client *wire.Conn, prefix string, words ...string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := client.Do(words...).String(); !strings.HasPrefix(got, prefix) {
			return fmt.Errorf("%.80q: got %.200s, want %s", words, got, prefix)
		}
		return nil
	})
}
