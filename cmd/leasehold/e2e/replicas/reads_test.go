package replicas

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// shard is a primary with two replicas, and a tenant whose reads they serve.
type shard struct {
	stack    *devstack.Stack
	cluster  *devstack.Cluster
	primary  *devstack.Node
	replicas []*devstack.Node
	tenant   api.CreatedTenant
}

// TestReadFrom runs its steps in order on each way to deploy. The last harms the nodes.
func TestReadFrom(t *testing.T) {
	t.Parallel()
	// With one primary, a cluster has no majority to fail over with.
	stack := platform(t,
		devstack.ClusterOptions{Name: "sharded", Primaries: 1, Replicas: 2, Settings: devstack.Settings{"cluster-node-timeout": "60000"}},
		devstack.ClusterOptions{Name: "standalone", Kind: snapshot.KindStandalone, Replicas: 2},
		monitored("sentinel", 2))
	for _, c := range stack.Clusters {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			primary := c.Primaries()[0]
			s := shard{stack, c, primary, c.Replicas(primary), tenantOn(t, stack, c, snapshot.ReadReplica)}
			t.Run("policy and labels apply to open connections", s.followsPolicyAndLabels)
			t.Run("what needs the primary stays there", s.keepsToThePrimary)
			t.Run("pipelined reads see the writes before them", s.keepsOrder)
			t.Run("a read after a write's reply goes to a replica", s.alternates)
			t.Run("reads go on while nodes are down", s.outlivesNodes)
		})
	}
}

// connect returns a connection whose reads go to replicas, in protocol 2 or 3.
func (s shard) connect(t *testing.T, protocol int) *wire.Conn {
	t.Helper()
	s.configure(t, snapshot.ReadReplica, nil)
	conn := wire.SignIn(t, s.stack.Gateways[0].Addr, s.tenant.Credential, protocol)
	seed(t, conn, s.cluster)
	awaitReads(t, conn, s.replicas...)
	return conn
}

// configure sets the policy, and puts one node, or none, in the gateway's zone.
func (s shard) configure(t *testing.T, from snapshot.ReadFrom, near *devstack.Node) {
	t.Helper()
	var labels []api.NodeLabel
	for _, node := range s.cluster.Nodes() {
		label := api.NodeLabel{Addr: node.Addr, Zone: "far"}
		if node == near {
			label.Zone = zone
		}
		labels = append(labels, label)
	}
	_, err := s.stack.API.UpdateCluster(t.Context(), s.cluster.Name, api.ClusterPatch{Nodes: labels})
	devtest.Check(t, err)
	devtest.SetPolicy(t, s.stack, s.tenant, api.PolicyPatch{ReadFrom: new(from)})
}

func (s shard) followsPolicyAndLabels(t *testing.T) {
	conn := s.connect(t, 2)
	// Each step is served by another node than the one before.
	for _, step := range []struct {
		from         snapshot.ReadFrom
		near, serves *devstack.Node
	}{
		{snapshot.ReadPrimary, s.replicas[0], s.primary},
		{snapshot.ReadReplica, s.replicas[0], s.replicas[0]},
		{snapshot.ReadReplica, s.replicas[1], s.replicas[1]},
		{snapshot.ReadNearest, s.primary, s.primary},
		{snapshot.ReadNearest, s.replicas[0], s.replicas[0]},
		{snapshot.ReadNearest, nil, s.primary},
	} {
		s.configure(t, step.from, step.near)
		awaitReads(t, conn, step.serves)
	}
	s.configure(t, snapshot.ReadReplica, s.primary)
	awaitReads(t, conn, s.replicas...)

	before := devtest.Calls(t, "MGET", s.primary)
	conn.Want(`*["value" nil]`, "MGET", "key", "absent")
	if devtest.Calls(t, "MGET", s.primary) != before {
		t.Error("the primary served part of an MGET")
	}
}

func (s shard) keepsToThePrimary(t *testing.T) {
	for _, test := range []struct {
		// read is the command that the nodes count.
		name, read string
		commands   []string
		last       string
	}{
		{"transaction", "STRLEN", []string{"MULTI", "STRLEN key", "EXEC"}, "*[:5]"},
		{"script", "STRLEN", []string{"EVAL return(redis.call('STRLEN',KEYS[1])) 1 key"}, ":5"},
		{"read-only script", "STRLEN", []string{"EVAL_RO return(redis.call('STRLEN',KEYS[1])) 1 key"}, ":5"},
		{"watch", "STRLEN", []string{"WATCH key", "STRLEN key", "UNWATCH"}, "+OK"},
		{"tracked read", "STRLEN", []string{"CLIENT TRACKING ON", "STRLEN key"}, ":5"},
		{"cursor", "HSCAN", []string{"HSCAN absent 0"}, `*["0" *[]]`},
		{"key cursor", "SCAN", []string{"SCAN 0 MATCH key COUNT 1000"}, ""},
		{"touch", "TOUCH", []string{"TOUCH key"}, ":1"},
	} {
		conn := s.connect(t, 3)
		onPrimary, onReplicas := devtest.Calls(t, test.read, s.primary), devtest.Calls(t, test.read, s.replicas...)
		var reply wire.Value
		for _, command := range test.commands {
			if reply = conn.Do(strings.Fields(command)...); reply.Kind == '-' {
				t.Fatalf("%s: %s", command, reply)
			}
		}
		if test.last != "" && reply.String() != test.last {
			t.Errorf("%s: got %s, want %s", test.name, reply, test.last)
		}
		if devtest.Calls(t, test.read, s.primary) == onPrimary || devtest.Calls(t, test.read, s.replicas...) != onReplicas {
			t.Errorf("%s: the primary did not serve %s alone", test.name, test.read)
		}
		devtest.Check(t, conn.Close())
	}
}

func (s shard) keepsOrder(t *testing.T) {
	conn := s.connect(t, 2)
	// A replica whose writes are paused serves reads, and applies nothing new.
	for _, replica := range s.replicas {
		devtest.Check(t, replica.Do(t.Context(), "CLIENT", "PAUSE", "60000", "WRITE").Error())
		defer func() { devtest.Check(t, replica.Do(t.Context(), "CLIENT", "UNPAUSE").Error()) }()
	}
	conn.Want("+OK", "SET", "counter", "0")
	devtest.Eventually(t, func() error { return servedBy(t, conn, s.replicas, "nil", "GET", "counter") })

	var pipeline strings.Builder
	var wants []string
	add := func(want string, words ...string) {
		pipeline.WriteString(wire.Encode(words...))
		wants = append(wants, want)
	}
	for round := 1; round <= 20; round++ {
		switch value := strconv.Itoa(round); round % 3 {
		case 0:
			add("+OK", "SET", "counter", value)
		case 1:
			add("+OK", "EVAL", "return redis.call('SET', KEYS[1], ARGV[1])", "1", "counter", value)
		case 2:
			add("+OK", "MULTI")
			add("+QUEUED", "SET", "counter", value)
			add("*[+OK]", "EXEC")
		}
		// Together they are more than a client can have under way.
		for range 30 {
			add(fmt.Sprintf(`"%d"`, round), "GET", "counter")
		}
	}
	add("+OK", "FLUSHDB")
	add("nil", "GET", "key")
	conn.SendRaw(pipeline.String())
	for _, want := range wants {
		conn.Want(want)
	}
}

func (s shard) alternates(t *testing.T) {
	const times = 5
	conn := s.connect(t, 2)
	// On a busy machine a read can arrive before the gateway has found that none was pipelined.
	devtest.Eventually(t, func() error {
		before := devtest.Calls(t, "GET", s.replicas...)
		for range times {
			conn.Want("+OK", "SET", "other", "value")
			conn.Want(`"value"`, "GET", "key")
		}
		if got := devtest.Calls(t, "GET", s.replicas...) - before; got != times {
			return fmt.Errorf("replicas served %d reads of %d", got, times)
		}
		return nil
	})
}

func (s shard) outlivesNodes(t *testing.T) {
	conn, near, far := s.connect(t, 2), s.replicas[0], s.replicas[1]
	s.configure(t, snapshot.ReadReplica, near)
	awaitReads(t, conn, near)
	devtest.Check(t, near.Kill())
	conn.Want(`"value"`, "GET", "key")
	awaitReads(t, conn, far)

	s.configure(t, snapshot.ReadNearest, near)
	awaitReads(t, conn, s.primary)

	devtest.Check(t, s.primary.Kill())
	awaitReads(t, conn, far)
	conn.Want("-UNAVAILABLE...", "SET", "key", "lost")
	s.awaitLostLink(t, far)
	s.configure(t, snapshot.ReadReplica, near)
	awaitReads(t, conn, far)
}

// awaitLostLink waits until the Sentinels, if there are any, know that a replica has lost its primary.
func (s shard) awaitLostLink(t *testing.T, replica *devstack.Node) {
	t.Helper()
	for _, sentinel := range s.cluster.Sentinels {
		devtest.Eventually(t, func() error {
			list, err := sentinel.Do(t.Context(), "SENTINEL", "REPLICAS", s.cluster.Name).ToArray()
			for _, item := range list {
				if fields, _ := item.AsStrMap(); fields["name"] == replica.Addr && fields["master-link-status"] == "err" {
					return nil
				}
			}
			return fmt.Errorf("%s has not noticed (%w)", sentinel.Name(), err)
		})
	}
}

func TestThePrimaryServesReadsUntilAReplicaReturns(t *testing.T) {
	t.Parallel()
	stack := platform(t, monitored("solo", 1))
	c := stack.Clusters[0]
	primary, replica := c.Nodes()[0], c.Nodes()[1]
	tenant := tenantOn(t, stack, c, snapshot.ReadReplica)
	conn := signIn(t, stack, tenant)
	seed(t, conn, c)
	devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{TimeoutMS: new(int64(1000))})
	awaitReads(t, conn, replica)

	devtest.Check(t, replica.Pause())
	awaitReads(t, conn, primary)
	devtest.Check(t, replica.Resume())
	awaitReads(t, conn, replica)

	// One that answers but no longer replicates would serve ever older values.
	devtest.Check(t, replica.Do(t.Context(), "CONFIG", "SET", "primaryauth", "wrong").Error())
	devtest.Check(t, primary.Do(t.Context(), "CLIENT", "KILL", "TYPE", "replica").Error())
	awaitReads(t, conn, primary)
}
