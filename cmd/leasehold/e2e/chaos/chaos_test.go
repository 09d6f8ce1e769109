package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the faults and their order; 0 picks a seed")
	duration = flag.Duration("duration", 0, "how long to go on starting rounds, each of which has every kind of fault; there is at least one")
)

func TestMain(m *testing.M) { devtest.Main(m) }

const tagsPerTenant = 4

// databases has that of each of a tenant's clients. The last two have the same keys as the first two.
var databases = []int{0, 0, 0, 1, 1, 15}

func tag(i int) string { return fmt.Sprint("tag", i) }

func TestChaos(t *testing.T) {
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1<<32)
	}
	t.Logf("seed %d; repeat with: make chaos CHAOS_FLAGS='--seed %d --duration %s'", *seed, *seed, *duration)
	// Only "failing" has nodes that die, so the tenants elsewhere must lose nothing.
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{
		{Name: "failing", Replicas: 1},
		{Name: "moving", Settings: devstack.Settings{"cluster-node-timeout": "60000"}},
		{Name: "solo", Kind: snapshot.KindStandalone},
	}})
	policy := api.PolicyPatch{PartialReads: new(snapshot.PartialError), TimeoutMS: new(int64(2000)), NotifyKeyspaceEvents: new("Eg")}
	w := &world{t: t, stack: stack, random: rand.New(rand.NewPCG(*seed, 0))}
	var loads []Load
	for _, tenant := range []api.NewTenant{
		{Name: "failing", Clusters: []string{"failing"}},
		{Name: "federated", Clusters: []string{"failing", "moving"}},
		{Name: "moving", Clusters: []string{"moving"}},
		{Name: "single", Clusters: []string{"solo"}, Mode: snapshot.ModeSingle},
	} {
		tenant.Policy = policy
		created := devtest.Tenant(t, stack, tenant)
		w.tenants = append(w.tenants, created.Name)
		for i, database := range databases {
			loads = append(loads, Load{
				Addr: stack.Gateways[i%2].Addr, Tenant: created, Tag: tag(i % tagsPerTenant), Database: database, Lossy: tenant.Clusters[0] == "failing", Varied: true,
			})
		}
	}
	var before []level
	for _, gateway := range stack.Gateways {
		before = append(before, measure(t, gateway))
	}

	var clients []*Client
	for _, load := range loads {
		clients = append(clients, Start(t, load))
	}
	var listeners []*listener
	for own := range slices.Chunk(clients, len(databases)) {
		listeners = append(listeners, listen(t, own))
	}
	allServed := func() {
		t.Helper()
		for _, c := range clients {
			devtest.Eventually(t, c.Progress())
		}
		for _, l := range listeners {
			l.awaitAll(t)
		}
	}
	allServed()
	for end, round := time.Now().Add(*duration), 0; !t.Failed() && (round == 0 || time.Now().Before(end)); round++ {
		faults := w.faults()
		for _, i := range w.random.Perm(len(faults)) {
			faults[i]()
		}
		allServed()
	}

	for _, l := range listeners {
		l.stop()
	}
	var served, failed int64
	for _, c := range clients {
		c.Stop()
		devtest.Check(t, c.conn.Close())
		served, failed = served+c.Served.Load(), failed+c.Failed.Load()
	}
	t.Logf("%d pipelines had no error, and %d commands failed", served, failed)
	for i, gateway := range stack.Gateways {
		devtest.Eventually(t, func() error { return measure(t, gateway).backAt(before[i]) })
	}
}

// level is what a gateway holds, apart from shared backend connections, which stay
// for a minute after their last use.
type level struct{ goroutines, descriptors, heapBytes, forClients float64 }

func measure(t *testing.T, gateway *devstack.Gateway) level {
	const goroutinesEach, bytesEach = 3, 160 << 10
	metric := func(name string) float64 { return probe.Metric(t, gateway, name) }
	backends := metric("leasehold_gateway_backend_connections")
	return level{
		goroutines:  metric("go_goroutines") - goroutinesEach*backends,
		descriptors: metric("process_open_fds") - backends,
		// The collector's next goal is twice what was live after its last run.
		heapBytes:  metric("go_memstats_next_gc_bytes")/2 - bytesEach*backends,
		forClients: metric("leasehold_gateway_connections") + metric("leasehold_gateway_dedicated_connections"),
	}
}

func (l level) backAt(before level) error {
	const slack, slackBytes = 6, 4 << 20
	if l.goroutines > before.goroutines+slack || l.descriptors > before.descriptors+slack || l.heapBytes > before.heapBytes+slackBytes || l.forClients > 0 {
		return fmt.Errorf("a gateway holds %+v, and began with %+v", l, before)
	}
	return nil
}
