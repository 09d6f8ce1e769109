// Package replicas tests what replicas are for: failover under Sentinel, and
// reads by the policy read_from.
package replicas

import (
	"fmt"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const zone = "here"

// platform is a stack whose one gateway runs in zone.
func platform(t *testing.T, clusters ...devstack.ClusterOptions) *devstack.Stack {
	t.Helper()
	return devtest.Stack(t, devstack.StackOptions{Clusters: clusters, GatewayFlags: []string{"--zone", zone}})
}

func monitored(name string, replicas int) devstack.ClusterOptions {
	return devstack.ClusterOptions{Name: name, Kind: snapshot.KindStandalone, Replicas: replicas, Sentinel: true}
}

// tenantOn creates a tenant that meets no quota, and no deadline on a node that is up.
func tenantOn(t *testing.T, stack *devstack.Stack, c *devstack.Cluster, from snapshot.ReadFrom) api.CreatedTenant {
	t.Helper()
	tenant := api.NewTenant{
		Clusters: []string{c.Name},
		Quota:    api.QuotaPatch{MemoryBytes: new(int64(16 << 20)), OpsPerSecond: new(int64(10_000_000))},
		Policy:   api.PolicyPatch{TimeoutMS: new(int64(10_000)), ReadFrom: new(from)},
	}
	if c.Kind == snapshot.KindStandalone {
		tenant.Mode = snapshot.ModeSingle
	}
	return devtest.Tenant(t, stack, tenant)
}

func signIn(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) *wire.Conn {
	t.Helper()
	return wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 2)
}

// servedBy sends a command several times, and checks each reply, and that nodes ran them all.
func servedBy(t *testing.T, conn *wire.Conn, nodes []*devstack.Node, want string, words ...string) error {
	t.Helper()
	const times = 5
	before := devtest.Calls(t, words[0], nodes...)
	for range times {
		if got := conn.Do(words...).String(); got != want {
			return fmt.Errorf("%q: got %s, want %s", words, got, want)
		}
	}
	if got := devtest.Calls(t, words[0], nodes...) - before; got != times {
		return fmt.Errorf("%q: the nodes that should serve it ran it %d times of %d", words, got, times)
	}
	return nil
}

// awaitReads waits until nodes serve a connection's reads of "key", which holds "value".
func awaitReads(t *testing.T, conn *wire.Conn, nodes ...*devstack.Node) {
	t.Helper()
	devtest.Eventually(t, func() error { return servedBy(t, conn, nodes, `"value"`, "GET", "key") })
}
