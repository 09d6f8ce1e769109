// Package quotas tests that a tenant's rates, connections and memory hold across
// gateways, also while parts of the platform are away, and that its usage is reported.
package quotas

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var fullSize = flag.Bool("full-size", false, "flood quotas of 32 MiB, which is slow under the race detector")

func TestMain(m *testing.M) { devtest.Main(m) }

// patient keeps a count of all keys, on a loaded machine, from being taken for a runaway script.
var patient = devstack.Settings{"busy-reply-threshold": "30000"}

// platform starts gateways before the clusters alpha and solo.
func platform(t *testing.T, gateways int) *devstack.Stack {
	t.Helper()
	return devtest.Stack(t, devstack.StackOptions{Gateways: gateways, Clusters: []devstack.ClusterOptions{
		{Name: "alpha", Settings: patient},
		{Name: "solo", Kind: snapshot.KindStandalone, Settings: patient},
	}})
}

// tenant is a tenant with the platform that serves it.
type tenant struct {
	api.CreatedTenant
	stack  *devstack.Stack
	placed probe.Tenant
}

// newTenant creates a tenant that meets no quota and no deadline but those given.
func newTenant(t *testing.T, stack *devstack.Stack, cluster string, quota api.QuotaPatch, policy api.PolicyPatch) *tenant {
	t.Helper()
	quota.MemoryBytes = cmp.Or(quota.MemoryBytes, new(int64(8*mib)))
	quota.OpsPerSecond = cmp.Or(quota.OpsPerSecond, new(int64(10_000_000)))
	quota.BytesPerSecond = cmp.Or(quota.BytesPerSecond, new(int64(10<<30)))
	policy.TimeoutMS = cmp.Or(policy.TimeoutMS, new(int64(20_000)))
	wanted := api.NewTenant{Clusters: []string{cluster}, Quota: quota, Policy: policy}
	if cluster == "solo" {
		wanted.Mode = snapshot.ModeSingle
	}
	created := devtest.Tenant(t, stack, wanted)
	made := &tenant{created, stack, probe.Locate(t, stack, created.Name)}
	// tenantd does not wait long for a slow gateway.
	for _, gateway := range stack.Gateways {
		devtest.Eventually(t, func() error {
			c, err := made.trySignIn(t, gateway)
			_ = c.Close()
			return err
		})
	}
	return made
}

func (n *tenant) trySignIn(t *testing.T, gateway *devstack.Gateway) (*wire.Conn, error) {
	t.Helper()
	c := wire.Dial(t, gateway.Addr)
	if reply := c.Do("AUTH", n.Credential.Username, n.Credential.Secret); reply.Kind == '-' {
		return c, fmt.Errorf("sign in: %s", reply)
	}
	return c, nil
}

func (n *tenant) signIn(t *testing.T, gateway int) *wire.Conn {
	t.Helper()
	return wire.SignIn(t, n.stack.Gateways[gateway].Addr, n.Credential, 2)
}

func (n *tenant) change(t *testing.T, change api.TenantPatch) {
	t.Helper()
	changed, err := n.stack.API.UpdateTenant(t.Context(), n.Name, change)
	devtest.Check(t, err)
	n.Quota = changed.Quota
}

// ledgerNode returns the node of a sharded tenant's ledger, and a hash tag on each other node.
func (n *tenant) ledgerNode(t *testing.T) (ledger *devstack.Node, elsewhere []string) {
	t.Helper()
	cluster := n.stack.Cluster(n.placed.Placement.Home)
	ledger, err := cluster.Owner(t.Context(), keyhash.Slot(keyhash.Tag([]byte(n.placed.ID.LedgerPrefix()))))
	devtest.Check(t, err)
	seen := map[*devstack.Node]bool{ledger: true}
	for i := 0; len(seen) < len(cluster.Primaries()); i++ {
		tag := fmt.Sprintf("{%d}", i)
		if node := n.placed.Holder(t, tag).Node; !seen[node] {
			seen[node], elsewhere = true, append(elsewhere, tag)
		}
	}
	return ledger, elsewhere
}

// cases runs subtests side by side. They mostly wait, and t.Parallel would run
// only as many as there are cores.
type cases struct {
	t       *testing.T
	running errgroup.Group
}

// newCases runs few enough at once to leave a gateway with the race detector time to
// spare. One that is saturated misses its ledger's deadline, and so a quota.
func newCases(t *testing.T) *cases {
	c := &cases{t: t}
	c.running.SetLimit(4)
	return c
}

func (c *cases) run(name string, test func(t *testing.T)) {
	c.running.Go(func() error {
		c.t.Run(name, test)
		return nil
	})
}

func (c *cases) wait() { _ = c.running.Wait() }

// background runs work until the function returned is called, or the test ends.
func background(t *testing.T, work func(ctx context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- work(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// pipeline sends commands in one write, and returns their replies.
func pipeline(c *wire.Conn, commands [][]string) ([]wire.Value, error) {
	var raw strings.Builder
	for _, words := range commands {
		raw.WriteString(wire.Encode(words...))
	}
	written := make(chan error, 1)
	go func() { written <- c.TryWrite(raw.String()) }()
	replies := make([]wire.Value, len(commands))
	for i := range replies {
		var err error
		if replies[i], err = c.TryRead(); err != nil {
			return nil, err
		}
	}
	return replies, <-written
}

// series returns the commands that each gives for 0 to count-1.
func series(count int, each func(i int) []string) [][]string {
	commands := make([][]string, count)
	for i := range commands {
		commands[i] = each(i)
	}
	return commands
}

// mustRun sends commands of which none may fail.
func mustRun(t *testing.T, c *wire.Conn, commands [][]string) []wire.Value {
	t.Helper()
	replies, err := pipeline(c, commands)
	devtest.Check(t, err)
	for i, reply := range replies {
		if reply.Kind == '-' {
			t.Fatalf("command %d, %.60q: %s", i, commands[i], reply)
		}
	}
	return replies
}

func fails(reply wire.Value, code string) bool {
	return reply.Kind == '-' && strings.HasPrefix(reply.Text, code+" ")
}

func filler(bytes int) string { return strings.Repeat("x", bytes) }
