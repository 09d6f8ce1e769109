package route

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

const patient = 30_000

// routerTo returns a router over all of a cluster's slots, once it knows their owners.
func routerTo(t *testing.T, nodes *devstack.Cluster) *Router {
	group := looptest.Group(t)
	cluster := backend.NewCluster(snapshot.Cluster{Kind: nodes.Kind, Addrs: nodes.Addrs(), Gateway: nodes.Admin}, group, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(cluster.Close)
	pool := backend.NewConnPool(cluster, group, backend.Profile{Version: resp.V2, User: nodes.Admin, MaxReply: 2 * slowMerge})
	t.Cleanup(pool.Close)
	devtest.Eventually(t, func() error {
		if !cluster.Topology().Complete() {
			return errors.New("some slots have no owner")
		}
		return nil
	})
	keys := &Map{Clusters: []*backend.Cluster{cluster}, Owners: new(snapshot.Owners)}
	router := NewRouter(keys, []*backend.ConnPool{pool}, Settings{Task: group.NewTask(), Version: resp.V2, MaxReply: 2 * slowMerge})
	router.Follow(&snapshot.Policy{TimeoutMS: patient, PartialReads: snapshot.PartialNil})
	return router
}

type replyTo struct{ text *string }

func (r replyTo) Answer(reply []byte) {
	*r.text = strings.ReplaceAll(strings.TrimSpace(string(reply)), "\r\n", " ")
}

// pipeline sends commands without waiting for their replies, as a session does, and returns those.
func pipeline(r *Router, commands ...string) []string {
	replies := make([]string, len(commands))
	r.Task.On(func() {
		for i, text := range commands {
			wire := resp.AppendCommand(nil, strings.Fields(text)...)
			c := parseCommands(wire, 1)[0]
			if place, together := r.keys.Locate(c.keys); together {
				r.Send(&Call{Wire: wire, To: r.keys.Target(place), Writes: c.spec.Writes, Fragile: len(c.keys) > 1, Waiter: replyTo{&replies[i]}})
			} else {
				r.SendSplit(c.spec, c.args, nil, false, replyTo{&replies[i]})
			}
		}
		r.Drain()
	})
	return replies
}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	for i := range want {
		if prefix, open := strings.CutSuffix(want[i], "..."); got[i] != want[i] && (!open || !strings.HasPrefix(got[i], prefix)) {
			t.Fatalf("reply %d is %q, want %q", i, got[i], want[i])
		}
	}
}

// apart returns two hash tags on different nodes, and those nodes.
func apart(t *testing.T, nodes *devstack.Cluster) (tags [2]string, owners [2]*devstack.Node) {
	for i := 0; owners[1] == nil; i++ {
		tag := fmt.Sprint("{", i, "}")
		owner, err := nodes.Owner(t.Context(), keyhash.Slot(keyhash.Tag([]byte(tag))))
		devtest.Check(t, err)
		if at := min(i, 1); owner != owners[0] {
			tags[at], owners[at] = tag, owner
		}
	}
	return tags, owners
}

func TestCommandsOnAKeyKeepTheirOrderThroughEveryStepOfAMove(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{})
	r := routerTo(t, nodes)
	tags, owners := apart(t, nodes)
	key, count := tags[0]+"counter", 0
	increments := func() {
		t.Helper()
		var commands, replies []string
		for range 50 {
			count++
			commands, replies = append(commands, "INCR "+key), append(replies, fmt.Sprint(":", count))
		}
		want(t, pipeline(r, commands...), replies...)
	}
	redirects := 0
	r.Redirected = func() { redirects++ }

	increments()
	move, err := nodes.BeginMove(t.Context(), keyhash.Slot(keyhash.Tag([]byte(key))), owners[0], owners[1])
	devtest.Check(t, err)
	increments()
	if redirects != 0 {
		t.Errorf("%d commands were sent again before the key had moved", redirects)
	}
	devtest.Check(t, move.MoveKeys(t.Context(), 0, key))
	increments()
	if redirects != 50 {
		t.Errorf("%d commands followed an ASK, want 50", redirects)
	}
	devtest.Check(t, move.Finish(t.Context()))
	increments()
}

// The node refuses the MSET for as long as its keys are on both sides, and would run the SET behind it.
func TestACommandDoesNotOvertakeOneThatAMovingSlotRefuses(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{})
	r := routerTo(t, nodes)
	tags, owners := apart(t, nodes)
	a, b := tags[0]+"a", tags[0]+"b"
	want(t, pipeline(r, "MSET "+a+" old "+b+" old"), "+OK")
	move, err := nodes.BeginMove(t.Context(), keyhash.Slot(keyhash.Tag([]byte(a))), owners[0], owners[1])
	devtest.Check(t, err)
	devtest.Check(t, move.MoveKeys(t.Context(), 0, b))

	refused, replies := make(chan struct{}, 1), make(chan []string)
	r.Redirected = func() {
		select {
		case refused <- struct{}{}:
		default:
		}
	}
	go func() { replies <- pipeline(r, "MSET "+a+" first "+b+" first", "SET "+a+" second", "GET "+a) }()
	<-refused
	devtest.Check(t, move.Finish(t.Context()))
	want(t, <-replies, "+OK", "+OK", "$6 second")
}

func TestASilentNodeCostsOnlyItsOwnKeysAndItsLateRepliesReachNobody(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{})
	r := routerTo(t, nodes)
	tags, owners := apart(t, nodes)
	want(t, pipeline(r, "SET "+tags[0]+" zero", "SET "+tags[1]+" one"), "+OK", "+OK")
	devtest.Check(t, owners[0].Pause())

	r.Follow(&snapshot.Policy{TimeoutMS: 50})
	want(t, pipeline(r, "APPEND "+tags[0]+" -late"), "-TIMEOUT no reply came...")
	r.Follow(&snapshot.Policy{TimeoutMS: patient})
	want(t, pipeline(r, "GET "+tags[1]), "$3 one")
	r.Task.On(func() {
		if r.Movable() {
			t.Error("the router would leave the connection on which its write can still run")
		}
	})

	devtest.Check(t, owners[0].Resume())
	devtest.Eventually(t, func() error {
		switch got := pipeline(r, "GET "+tags[0])[0]; {
		case strings.HasPrefix(got, "-UNAVAILABLE"): // A slow test has let the breaker open.
			return errors.New(got)
		case got != "$9 zero-late":
			t.Errorf("the read behind the write got %q", got)
		}
		return nil
	})
}

func TestTimeAlreadySpentComesOutOfADeadlineButAQuarterIsLeft(t *testing.T) {
	r := routerTo(t, devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone}))
	for late, quarters := range map[int]int{0: 4, 2: 2, 9: 1} {
		r.Task.On(func() {
			c := &Call{Wire: resp.AppendCommand(nil, "PING"), Waiter: replyTo{new(string)}}
			r.Late = r.Timeout() / 4 * time.Duration(late)
			r.Send(c)
			if got := c.deadline.Sub(r.Task.Loop().Now()); got != r.Timeout()/4*time.Duration(quarters) {
				t.Errorf("%d quarters late, it has %s", late, got)
			}
			r.Drain()
		})
	}
}

func TestASplitCommandIsMergedInTheOrderOfItsKeysOnTheLoopOrOffIt(t *testing.T) {
	r := routerTo(t, devtest.Cluster(t, devstack.ClusterOptions{}))
	for _, width := range []int{3, 100, 2 * widePartLimit} {
		mset, mget, values := "MSET", "MGET", fmt.Sprint("*", 2*width)
		for i := range width {
			key := fmt.Sprint("{", i%(width-1), "}", i) // The first and the last share a part.
			mset, mget = mset+fmt.Sprint(" ", key, " ", 1000+i), mget+" "+key+" absent"
			values += fmt.Sprint(" $4 ", 1000+i, " $-1")
		}
		want(t, pipeline(r, mset, mget, mget), "+OK", values, values)
		var offLoop string
		r.SendSplit(command.Commands().Named("mget"), resp.Texts(resp.AppendCommand(nil, strings.Fields(mget)...)), nil, false, replyTo{&offLoop})
		r.Drain()
		want(t, []string{offLoop}, values)
	}
}

func TestRepliesHeldForMergingStayWithinTheLimit(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{})
	r := routerTo(t, nodes)
	tags, _ := apart(t, nodes)
	size := fmt.Sprint(" ", r.MaxReply*2/3, " x")
	pipeline(r, "SETRANGE "+tags[0]+size, "SETRANGE "+tags[1]+size)
	want(t, pipeline(r, "MGET "+tags[0]+" "+tags[1]), "-ERR the command ran, but its reply is larger...")
	want(t, pipeline(r, "MGET "+tags[0]+" absent", "EXISTS absent"), "*2...", ":0") // It is merged off the loop.
	if r.merging != 0 {
		t.Errorf("%d bytes still count as held", r.merging)
	}
}

// A gateway forgets a node that nobody asks for, and all reads would then meet it again.
func TestAReadThatGoesAroundAStalledReplicaCountsAsAskingForIt(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Replicas: 1})
	r, replica := routerTo(t, nodes), nodes.Replicas(nodes.Primaries()[0])[0]
	cluster := r.keys.Clusters[0]
	r.Replicas = &Replicas{Pools: r.pools}
	r.Follow(&snapshot.Policy{TimeoutMS: patient, ReadFrom: snapshot.ReadReplica})
	read := func() string {
		return string(r.Do(Call{Wire: resp.AppendCommand(nil, "GET", "k"), ReplicaOK: true})[0])
	}
	devtest.Check(t, replica.Pause())
	devtest.Eventually(t, func() error {
		if read(); !cluster.Down(replica.Addr) {
			return errors.New("the replica's breaker is closed")
		}
		return nil
	})
	before := time.Now()
	if got := read(); got != "$-1\r\n" || cluster.LastRefused(replica.Addr).Before(before) {
		t.Errorf("the read got %q, and the replica was last asked for at %v", got, cluster.LastRefused(replica.Addr))
	}
}
