package backend

import (
	"errors"
	"net"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

var pong = outcome{reply: "+PONG\r\n"}

// poolToPrimary starts a node, and returns a pool whose cluster has that node as its primary.
func poolToPrimary(t *testing.T) (*devstack.Node, *ConnPool) {
	node := devtest.PlainValkey(t)
	pool := poolTo(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	eventually(t, "the topology is read", func() bool { return len(pool.cluster.Topology().Primaries) == 1 })
	return node, pool
}

// stopListening has a node take no new connections. It returns two connections that were open before, and one that was not.
func stopListening(t *testing.T, node *devstack.Node, pool *ConnPool) (first, second, unopened *Conn) {
	task := pool.group.NewTask()
	task.On(func() {
		l := task.Loop()
		first, second, unopened = pool.lane(l, node.Addr, 0), pool.lane(l, node.Addr, 1), pool.lane(l, node.Addr, 2)
	})
	devtest.Equal(t, "the first reply", run(first, time.Minute, "PING"), pong)
	devtest.Equal(t, "the second reply", run(second, time.Minute, "PING"), pong)
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "port", "0").Error())
	return first, second, unopened
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

func TestOpenConnectionsKeepWorkingWhileAPrimaryTakesNoNewOnes(t *testing.T) {
	for name, dialsHang := range map[string]bool{"dials are refused": false, "dials hang": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, pool := poolToPrimary(t)
			stuck, open, unopened := stopListening(t, node, pool)
			popped := make(outcomes, 1)
			stuck.Post(&Job{Wire: resp.AppendCommand(nil, "BLPOP", "list", "0"), Deadline: time.Now().Add(time.Minute), Receiver: popped})
			if dialsHang { // This listener never accepts, so no handshake is answered.
				listener := devtest.Must(net.Listen("tcp", node.Addr))(t)
				t.Cleanup(func() { devtest.Check(t, listener.Close()) })
			}
			devtest.Equal(t, "a job on a new connection", run(unopened, 4*silence, "PING"), outcome{why: Unreachable})
			eventually(t, "the node is probed", func() bool { return pool.cluster.Probes() > 0 })
			time.Sleep(probeTimeout + 2*silence)
			devtest.Equal(t, "the times that the breaker opened", open.health.counts.Trips.Load(), 0)
			devtest.Equal(t, "a job on the open connection", run(open, time.Minute, "RPUSH", "list", "v"), outcome{reply: ":1\r\n"})
			devtest.Equal(t, "the job on the stuck connection", <-popped, outcome{reply: string(resp.AppendCommand(nil, "list", "v"))})
		})
	}
}

func TestTheBreakerOfAPrimaryThatTakesNoNewConnectionsFollowsTheOpenOnes(t *testing.T) {
	t.Parallel()
	node, pool := poolToPrimary(t)
	open, _, unopened := stopListening(t, node, pool)
	cluster := pool.cluster
	devtest.Check(t, node.Pause())
	devtest.Equal(t, "a job on a new connection", run(unopened, time.Minute, "PING"), outcome{why: Unreachable})
	eventually(t, "the breaker opens", func() bool { return cluster.Down(node.Addr) })
	onLoop(open, func() {
		if open.clogged() {
			t.Error("an unanswered probe sends the next job to another connection")
		}
	})

	devtest.Check(t, node.Resume())
	eventually(t, "the breaker closes", func() bool { return !cluster.Down(node.Addr) })
	devtest.Equal(t, "a job on the open connection", run(open, time.Minute, "DBSIZE"), outcome{reply: ":0\r\n"})

	devtest.Check(t, node.Kill())
	eventually(t, "the breaker opens again", func() bool { return cluster.Down(node.Addr) })
	open.health.mu.Lock()
	defer open.health.mu.Unlock()
	devtest.Equal(t, "the connections that count as open", len(open.health.sharedConns), 0)
}

// Reads then go to another node, also for the tenants that have no connection to this one.
func TestTheBreakerOpensOnANodeThatIsNotAPrimaryAndTakesNoNewConnections(t *testing.T) {
	t.Parallel()
	_, pool := poolToPrimary(t)
	other := devtest.PlainValkey(t)
	open, _, unopened := stopListening(t, other, pool)
	devtest.Equal(t, "a job on a new connection", run(unopened, time.Minute, "PING"), outcome{why: Unreachable})
	eventually(t, "the breaker opens", func() bool { return open.health.counts.Trips.Load() > 0 })
}
