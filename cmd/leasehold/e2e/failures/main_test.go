// Package failures tests what clients see while nodes, the ledger, the control
// plane and the gateway itself are killed and stopped. It checks outcomes. The
// benchmark "failover" checks how long they take.
package failures

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/chaos"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run together than there are CPUs.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	devtest.Main(m)
}

const (
	// patient is a timeout_ms that only a fault reaches, and endless one that
	// outlasts a test's wait for a reply.
	patient = 5000
	endless = 60_000
)

// platform is a stack with one cluster, which the test may harm.
type platform struct {
	*devstack.Stack
	t       *testing.T
	cluster *devstack.Cluster
	gateway *devstack.Gateway
}

func start(t *testing.T, options devstack.ClusterOptions) platform {
	t.Helper()
	t.Parallel()
	t.Helper()
	options.Name = "alpha"
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{options}})
	return platform{stack, t, stack.Clusters[0], stack.Gateways[0]}
}

// unwatched is a cluster whose nodes do not notice each other's failures.
func unwatched(replicas int) devstack.ClusterOptions {
	return devstack.ClusterOptions{Replicas: replicas, Settings: devstack.Settings{"cluster-node-timeout": "120000"}}
}

func standalone() devstack.ClusterOptions {
	return devstack.ClusterOptions{Kind: snapshot.KindStandalone}
}

func (p platform) tenant(timeoutMS int64) api.CreatedTenant {
	p.t.Helper()
	return p.tenantLike(api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(timeoutMS)}})
}

func (p platform) tenantLike(tenant api.NewTenant) api.CreatedTenant {
	p.t.Helper()
	if p.cluster.Kind == snapshot.KindStandalone {
		tenant.Mode = snapshot.ModeSingle
	}
	return devtest.Tenant(p.t, p.Stack, tenant)
}

func (p platform) follow(tenant api.CreatedTenant, policy api.PolicyPatch) {
	p.t.Helper()
	devtest.SetPolicy(p.t, p.Stack, tenant, policy)
}

func (p platform) signIn(tenant api.CreatedTenant) *wire.Conn {
	p.t.Helper()
	return wire.SignIn(p.t, p.gateway.Addr, tenant.Credential, 2)
}

// traffic starts a client on a tag, and waits until it is served.
func (p platform) traffic(tenant api.CreatedTenant, tag string, lossy bool) *chaos.Client {
	p.t.Helper()
	client := chaos.Start(p.t, chaos.Load{Addr: p.gateway.Addr, Tenant: tenant, Tag: tag, Lossy: lossy})
	devtest.Eventually(p.t, client.Progress())
	return client
}

func (p platform) owner(key string) *devstack.Node {
	p.t.Helper()
	node, err := p.cluster.Owner(p.t.Context(), keyhash.Slot(keyhash.Tag([]byte(key))))
	devtest.Check(p.t, err)
	return node
}

// keyOn returns a key of a node, which no other prefix gives.
func (p platform) keyOn(node *devstack.Node, prefix string) string {
	p.t.Helper()
	for i := 0; ; i++ {
		if key := fmt.Sprint(prefix, i); p.owner(key) == node {
			return key
		}
	}
}

func (p platform) another(than *devstack.Node) *devstack.Node {
	if primaries := p.cluster.Primaries(); primaries[0] == than {
		return primaries[1]
	}
	return p.cluster.Primaries()[0]
}

func (p platform) metric(name string, labels ...string) float64 {
	p.t.Helper()
	return probe.Metric(p.t, p.gateway, "leasehold_gateway_"+name, labels...)
}

func (p platform) awaitMetric(name string, want float64, labels ...string) {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		if got := p.metric(name, labels...); got != want {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return nil
	})
}

// awaitReply repeats a command until its reply starts with want.
func awaitReply(t *testing.T, client *wire.Conn, want string, words ...string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := client.Do(words...).String(); !strings.HasPrefix(got, want) {
			return fmt.Errorf("%q: got %s, want %s", words, got, want)
		}
		return nil
	})
}

// awaitInfo waits until a section of a node's INFO has a line.
func awaitInfo(t *testing.T, node *devstack.Node, section, line string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if text, _ := node.Do(t.Context(), "INFO", section).ToString(); !strings.Contains(text, line+"\r\n") {
			return fmt.Errorf("INFO %s on %s lacks %s", section, node.Name(), line)
		}
		return nil
	})
}

func wantNoFailure(t *testing.T, clients ...*chaos.Client) {
	t.Helper()
	for _, c := range clients {
		devtest.Eventually(t, c.Progress())
		if n := c.Failed.Load(); n > 0 {
			t.Errorf("keys on a healthy node had %d errors, such as %s", n, c.LastFailure())
		}
	}
}

// harms are the two ways in which a node fails: its connections break, or fall silent.
func harms() map[string]func(*devstack.Process) error {
	return map[string]func(*devstack.Process) error{"killed": (*devstack.Process).Kill, "stopped": (*devstack.Process).Pause}
}
