package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// scene is a healthy tenant on the cluster solo, which a test then harms. The cluster alpha has three shards of two nodes.
type scene struct {
	Evidence
	tenant store.HealthInput
}

func newScene() *scene {
	s := &scene{Evidence: Evidence{Now: time.Now()}}
	alpha := store.Cluster{Name: "alpha", Kind: snapshot.KindCluster}
	for i := range 6 {
		node := store.Node{ID: fmt.Sprint(i), Addr: fmt.Sprint("10.0.0.1:700", i), Primary: i < 3, MaxBytes: 100}
		if !node.Primary {
			node.Follows = fmt.Sprint(i - 3)
		}
		alpha.Observed.Nodes = append(alpha.Observed.Nodes, node)
	}
	solo := store.Cluster{Name: "solo", Kind: snapshot.KindStandalone, Observed: store.Observation{Nodes: []store.Node{{Addr: "10.0.0.2:7000", Primary: true, MaxBytes: 100}}}}
	s.Clusters = []store.Cluster{alpha, solo}
	for _, id := range []string{"a", "b"} {
		s.Gateways = append(s.Gateways, store.Gateway{
			ID: id, Name: "10.0.0.3 " + id, Pool: "default", Status: api.GatewayServing, Connected: true, JoinedAt: s.Now.Add(-time.Hour), HeardAt: s.Now,
		})
	}
	s.tenant = store.HealthInput{ID: 1, Name: "cart", State: api.TenantActive, Pools: []string{"default"}, MemoryQuota: 1000, ConnectionQuota: 10}
	s.place("solo")
	s.tenant.Recent.Commands = 100
	return s
}

func (s *scene) place(clusters ...string) { s.tenant.Clusters = clusters }

func (s *scene) kill(cluster int, nodes ...int) {
	for _, i := range nodes {
		n := &s.Clusters[cluster].Observed.Nodes[i]
		n.Problem, n.Down = "connect to "+n.Addr+": refused", true
	}
}

func (s *scene) removeUsers(cluster, node int) {
	n := &s.Clusters[cluster].Observed.Nodes[node]
	n.Problem, n.LacksUsers = "connect to "+n.Addr+": WRONGPASS", true
}

func (s *scene) inject(f snapshot.Fault) {
	f.ExpiresAt = s.Now.Add(time.Minute)
	s.Faults = append(s.Faults, store.Fault{Fault: f})
}

func (s *scene) wait(reason usage.Reason, commands int64, inAll time.Duration) {
	s.tenant.Recent.Waits[reason], s.tenant.Recent.WaitMicros[reason] = commands, inAll.Microseconds()
}

func summary(h api.Health) string {
	text := string(h.Status)
	for _, r := range h.Reasons {
		text += " " + string(r.Kind)
	}
	return text
}

func TestATenantIsJudgedByItsNodesGatewaysRulesAndTraffic(t *testing.T) {
	const alpha, solo = 0, 1
	for name, c := range map[string]struct {
		tenantStatus func(*scene)
		want         string
	}{
		"nothing":                         {func(*scene) {}, "ok"},
		"another's node":                  {func(s *scene) { s.kill(alpha, 0, 3) }, "ok"},
		"its only node":                   {func(s *scene) { s.kill(solo, 0) }, "down shard_lost"},
		"its only node, with load":        {func(s *scene) { s.kill(solo, 0); s.tenant.Recent.Errors[usage.NodeDown] = 100 }, "down shard_lost"},
		"a node that only tenantd misses": {func(s *scene) { s.kill(solo, 0); s.tenant.Recent.Hits = 100 }, "degraded shard_lost"},
		"a node that refuses tenantd":     {func(s *scene) { s.Clusters[solo].Observed.Nodes[0].Problem = "WRONGPASS" }, "ok"},
		"a full node":                     {func(s *scene) { s.Clusters[solo].Observed.Nodes[0].UsedBytes = 100 }, "degraded node_full"},
		"a replica":                       {func(s *scene) { s.place("alpha"); s.kill(alpha, 3) }, "ok"},
		"a primary with a replica":        {func(s *scene) { s.place("alpha"); s.kill(alpha, 0) }, "degraded failing_over"},
		"a whole shard":                   {func(s *scene) { s.place("alpha"); s.kill(alpha, 0, 3) }, "degraded shard_lost"},
		"most primaries":                  {func(s *scene) { s.place("alpha"); s.kill(alpha, 0, 1) }, "down shard_lost"},
		"one of its two clusters":         {func(s *scene) { s.place("alpha", "solo"); s.kill(solo, 0) }, "degraded shard_lost"},

		"its only node lacks users": {func(s *scene) { s.removeUsers(solo, 0); s.tenant.Recent.Errors[usage.NodeDown] = 100 }, "down node_unmanaged"},
		"one primary lacks users":   {func(s *scene) { s.place("alpha"); s.removeUsers(alpha, 0) }, "degraded node_unmanaged"},
		"a replica lacks users":     {func(s *scene) { s.place("alpha"); s.removeUsers(alpha, 3) }, "ok"},

		"one gateway": {func(s *scene) { s.Gateways[0].Status = api.GatewayLost }, "degraded gateway_lost"},
		"one gateway, long ago": {func(s *scene) {
			s.Gateways[0].Status, s.Gateways[0].HeardAt = api.GatewayLost, s.Now.Add(-gatewayLossWindow)
		}, "ok"},
		"one gateway, since replaced": {func(s *scene) {
			s.Gateways[0].Status, s.Gateways[1].JoinedAt = api.GatewayLost, s.Now.Add(time.Second)
		}, "ok"},
		"a silent gateway":   {func(s *scene) { s.Gateways[0].Status = api.GatewaySilent }, "degraded gateway_silent"},
		"a draining gateway": {func(s *scene) { s.Gateways[0].Status = api.GatewayDraining }, "ok"},
		"both gateways":      {func(s *scene) { s.Gateways[0].Status, s.Gateways[1].Status = api.GatewayLost, api.GatewaySilent }, "down no_gateway"},
		"an empty pool":      {func(s *scene) { s.tenant.Pools = []string{"east"} }, "down no_gateway"},
		"one of two pools":   {func(s *scene) { s.tenant.Pools = []string{"east", "default"} }, "degraded no_gateway"},
		"one gateway's network": {func(s *scene) {
			s.Gateways[0].Obstacles.Unreachable = map[string][]string{"solo": {"10.0.0.2:7000"}}
		}, "degraded node_unreachable"},
		"every gateway's network": {func(s *scene) {
			s.Gateways = s.Gateways[:1]
			s.Gateways[0].Obstacles.Unreachable = map[string][]string{"solo": {"10.0.0.2:7000"}}
		}, "down node_unreachable"},
		"an unusable entry": {func(s *scene) { s.Gateways[0].Obstacles.Unserved = []snapshot.TenantID{1} }, "degraded unserved"},

		"an outage rule": {func(s *scene) {
			s.inject(snapshot.Fault{Kind: snapshot.FaultOutage, Percent: 100, Node: "10.0.0.2:7000"})
		}, "down fault_rule"},
		"a latency rule":        {func(s *scene) { s.inject(snapshot.Fault{Kind: snapshot.FaultLatency, Percent: 100, Tenant: 1}) }, "degraded fault_rule"},
		"another tenant's rule": {func(s *scene) { s.inject(snapshot.Fault{Kind: snapshot.FaultError, Percent: 100, Tenant: 2}) }, "ok"},
		"another zone's rule":   {func(s *scene) { s.inject(snapshot.Fault{Kind: snapshot.FaultError, Percent: 100, Zone: "far"}) }, "ok"},
		"a suspension":          {func(s *scene) { s.tenant.Suspended = "abuse" }, "down suspended"},

		"waits for the quota": {func(s *scene) { s.tenant.Recent.Waits[usage.OpsQuota] = 50 }, "limited ops_quota"},
		"two limits at once": {func(s *scene) {
			s.tenant.Recent.WaitMicros[usage.OpsQuota], s.tenant.Recent.Waits[usage.OpsQuota], s.tenant.Recent.Errors[usage.HotKeyLimit] = 1e6, 1, 1
		}, "limited ops_quota hot_key"},
		"all of its connections":      {func(s *scene) { s.tenant.Connections = 10 }, "limited connection_quota"},
		"a full queue":                {func(s *scene) { s.tenant.UnevictableBytes = 1000 }, "limited memory_quota"},
		"a mistyped command":          {func(s *scene) { s.tenant.Recent.Errors[usage.NotAllowed] = 1 }, "ok"},
		"CROSSSLOT throughout":        {func(s *scene) { s.tenant.Recent.Errors[usage.CrossSlot] = 100 }, "degraded cross_slot"},
		"NOSCRIPT, then EVAL":         {func(s *scene) { s.tenant.Recent.Errors[usage.CommandError] = 50 }, "ok"},
		"WRONGTYPE throughout":        {func(s *scene) { s.tenant.Recent.Errors[usage.CommandError] = 99 }, "degraded command_error"},
		"a busy cache that evicts":    {func(s *scene) { s.tenant.Recent.Commands = 50_000; s.wait(usage.MemoryQuota, 1000, 3*time.Second) }, "ok"},
		"a quiet cache that evicts":   {func(s *scene) { s.wait(usage.MemoryQuota, 5, 150*time.Millisecond) }, "ok"},
		"writes that outrun eviction": {func(s *scene) { s.wait(usage.MemoryQuota, 100, 10*time.Second) }, "limited memory_quota"},
		"waits for lent memory":       {func(s *scene) { s.wait(usage.NodeFull, 1, 4*time.Second) }, "degraded node_full"},
		"the pause of a switch":       {func(s *scene) { s.wait(usage.Migration, 50, 2*time.Second) }, "ok"},
		"a real timeout beside a rule": {func(s *scene) {
			s.inject(snapshot.Fault{Kind: snapshot.FaultLatency, Percent: 100, Tenant: 1})
			s.tenant.Recent.Errors[usage.Timeout] = 1
		}, "degraded fault_rule timeout"},
		"a timeout and a quota": {func(s *scene) {
			s.tenant.Recent.Errors[usage.Timeout], s.tenant.Recent.Errors[usage.OpsQuota] = 1, 1
		}, "degraded timeout ops_quota"},
		"no node, by its traffic": {func(s *scene) { s.tenant.Recent.Errors[usage.NodeDown] = 100 }, "down node_down"},
	} {
		s := newScene()
		c.tenantStatus(s)
		for _, admin := range []bool{true, false} {
			h := New(s.Evidence).Tenant(&s.tenant, admin)
			if got := summary(h); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
			for _, r := range h.Reasons {
				if !strings.Contains(r.Cause, " ") || r.Remedy == "" || !admin && strings.Contains(r.Cause+r.Remedy, "10.0.0.") {
					t.Errorf("%s: a reason is incomplete, or tells a team an address: %+v", name, r)
				}
			}
		}
	}
}

func TestAFailoverThatIsServedDiffersFromALostShard(t *testing.T) {
	s := newScene()
	want := func(health string) {
		t.Helper()
		if got := summary(Cluster(s.Clusters[0])); got != health {
			t.Errorf("got %s, want %s", got, health)
		}
	}
	s.kill(0, 0)
	want("degraded failing_over")
	nodes := s.Clusters[0].Observed.Nodes
	nodes[0].Primary, nodes[0].Replaced, nodes[3].Primary = false, true, true
	want("degraded failed_over")
	s.kill(0, 3)
	want("down shard_lost failed_over")
}

func TestEachNewGatewayReplacesOnlyOneThatWasLost(t *testing.T) {
	s := newScene()
	s.Gateways[0].Status, s.Gateways[1].Status, s.Gateways[1].HeardAt = api.GatewayLost, api.GatewayLost, s.Now.Add(time.Second)
	later := s.Now.Add(time.Minute)
	gateways := append(s.Gateways, store.Gateway{ID: "new", Pool: "default", JoinedAt: later}, store.Gateway{ID: "other", Pool: "east", JoinedAt: later})
	if replaced := Replaced(gateways); len(replaced) != 1 || !replaced["a"] {
		t.Errorf("got %v", replaced)
	}
}

func TestTheOverviewGathersTenantsUnderEachProblem(t *testing.T) {
	s := newScene()
	s.kill(0, 3)
	s.kill(1, 0)
	p := New(s.Evidence)
	var tenants []TenantHealth
	for i, name := range []string{"cart", "jobs", "search", "feed"} {
		if i == 2 {
			s.place("alpha")
		}
		s.tenant.Recent.Errors[usage.OpsQuota] = int64(i % 2 * i)
		tenants = append(tenants, TenantHealth{name, p.Tenant(&s.tenant, true)})
	}
	o := Summarise(s.Now, tenants, p.Reasons())
	got := fmt.Sprint(o.Status, o.Tenants)
	for _, problem := range o.Problems {
		got += fmt.Sprint(" ", problem.Kind, problem.Tenants)
	}
	if want := "down{1 1 0 2} shard_lost[cart jobs] replica_down[] ops_quota[jobs feed]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if cause, _ := Describe(usage.OpsQuota); o.Problems[2].Cause != cause {
		t.Errorf("one tenant's figures stand for both: %s", o.Problems[2].Cause)
	}
}
