package backend

import (
	"errors"
	"net"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

var pong = outcome{reply: "+PONG\r\n"}

// primaryThatStoppedListening returns a primary that takes no new connections, a connection that was open before, and one that was not.
func primaryThatStoppedListening(t *testing.T) (node *devstack.Node, open, unopened *Conn) {
	node = devtest.PlainValkey(t)
	open = sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	devtest.Equal(t, "the first reply", run(open, time.Minute, "PING"), pong)
	eventually(t, "the topology is read", func() bool { return len(open.pool.cluster.Topology().Primaries) == 1 })
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "port", "0").Error())
	onLoop(open, func() { unopened = open.pool.Shared(open.loop, node.Addr, true) })
	return node, open, unopened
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

func TestOpenConnectionsServeOnWhileAPrimaryTakesNoNewOnes(t *testing.T) {
	for name, dialsHang := range map[string]bool{"dials are refused": false, "dials hang": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, open, unopened := primaryThatStoppedListening(t)
			if dialsHang { // This listener never accepts, so no handshake is answered.
				listener := devtest.Must(net.Listen("tcp", node.Addr))(t)
				t.Cleanup(func() { devtest.Check(t, listener.Close()) })
			}
			devtest.Equal(t, "a job on a new connection", run(unopened, 4*silence, "PING"), outcome{why: Unreachable})
			eventually(t, "the node is probed", func() bool { return open.pool.cluster.Probes() > 0 })
			time.Sleep(probeTimeout + 2*silence)
			devtest.Equal(t, "the times that the breaker opened", open.health.counts.Trips.Load(), 0)
			devtest.Equal(t, "a job on the open connection", run(open, time.Minute, "PING"), pong)
		})
	}
}

func TestTheBreakerOfAPrimaryThatTakesNoNewConnectionsFollowsTheOpenOnes(t *testing.T) {
	t.Parallel()
	node, open, unopened := primaryThatStoppedListening(t)
	cluster := open.pool.cluster
	devtest.Check(t, node.Pause())
	devtest.Equal(t, "a job on a new connection", run(unopened, time.Minute, "PING"), outcome{why: Unreachable})
	eventually(t, "the breaker opens", func() bool { return cluster.Down(node.Addr) })

	devtest.Check(t, node.Resume())
	eventually(t, "the breaker closes", func() bool { return !cluster.Down(node.Addr) })
	devtest.Equal(t, "a job on the open connection", run(open, time.Minute, "PING"), pong)

	devtest.Check(t, node.Kill())
	eventually(t, "the breaker opens again", func() bool { return cluster.Down(node.Addr) })
	open.health.mu.Lock()
	defer open.health.mu.Unlock()
	devtest.Equal(t, "the connections that count as open", len(open.health.sharedConns), 0)
}
