package replicas

import (
	"fmt"
	"net"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// awaitWrites waits until a node takes a connection's writes.
func awaitWrites(t *testing.T, conn *wire.Conn, node *devstack.Node) {
	t.Helper()
	devtest.Eventually(t, func() error { return servedBy(t, conn, []*devstack.Node{node}, ":0", "SETNX", "key", "other") })
}

// seed sets "key" to "value" on every node of a cluster.
func seed(t *testing.T, conn *wire.Conn, c *devstack.Cluster) {
	t.Helper()
	conn.Want("+OK", "SET", "key", "value")
	primary := c.Primaries()[0]
	probe.AwaitReplication(t, primary, c.Replicas(primary)...)
}

func TestGatewaysFollowSentinelToANewPrimary(t *testing.T) {
	t.Parallel()
	for _, controlPlane := range []string{"running", "stopped"} {
		t.Run("control plane "+controlPlane, func(t *testing.T) {
			t.Parallel()
			stack := platform(t, monitored("killed", 1), monitored("paused", 1))
			var conns []*wire.Conn
			var tenants []api.CreatedTenant
			for _, c := range stack.Clusters {
				tenant := tenantOn(t, stack, c, snapshot.ReadPrimary)
				conn := signIn(t, stack, tenant)
				seed(t, conn, c)
				devtest.SetPolicy(t, stack, tenant, api.PolicyPatch{TimeoutMS: new(int64(1000))})
				conns, tenants = append(conns, conn), append(tenants, tenant)
			}
			if controlPlane == "stopped" {
				devtest.Check(t, stack.Tenantd.Kill())
				devtest.Check(t, stack.Postgres.Stop())
			}
			devtest.Check(t, stack.Cluster("killed").Primaries()[0].Kill())
			devtest.Check(t, stack.Cluster("paused").Primaries()[0].Pause())

			var heirs []*devstack.Node
			for i, c := range stack.Clusters {
				if reply := conns[i].Do("SETNX", "key", "other"); reply.Kind != '-' {
					t.Fatalf("%s: a write with no primary got %s", c.Name, reply)
				}
				heir, err := c.AwaitFailover(t.Context(), c.Primaries()[0])
				devtest.Check(t, err)
				awaitWrites(t, conns[i], heir)
				awaitReads(t, conns[i], heir)
				heirs = append(heirs, heir)
			}

			// A gateway that starts now meets a former primary that does not yet know it.
			devtest.Check(t, stack.Cluster("paused").Primaries()[0].Resume())
			devtest.Check(t, stack.Gateways[0].Restart(t.Context()))
			for i, tenant := range tenants {
				awaitWrites(t, signIn(t, stack, tenant), heirs[i])
			}
		})
	}
}

func TestAFormerPrimaryAndAStaleSentinelDoNotTakeRoutingBack(t *testing.T) {
	t.Parallel()
	stack := platform(t, monitored("solo", 1))
	c := stack.Clusters[0]
	old, stale := c.Primaries()[0], c.Sentinels[0]
	conn := signIn(t, stack, tenantOn(t, stack, c, snapshot.ReadPrimary))
	seed(t, conn, c)
	// Only the gateway asks from here on.
	devtest.Check(t, stack.Tenantd.Kill())
	devtest.Check(t, stale.Kill())
	devtest.Check(t, old.Kill())
	heir, err := c.AwaitFailover(t.Context(), old)
	devtest.Check(t, err)
	awaitWrites(t, conn, heir)

	for _, sentinel := range c.Sentinels[1:] {
		devtest.Check(t, sentinel.Kill())
	}
	devtest.Check(t, stale.Restart(t.Context()))
	// Sentinel waits four such periods before it demotes a second primary.
	devtest.Check(t, stale.Do(t.Context(), "SENTINEL", "DEBUG", "PUBLISH-PERIOD", "600000").Error())
	devtest.Check(t, old.Restart(t.Context()))
	if addr, err := stale.Do(t.Context(), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", c.Name).AsStrSlice(); err != nil || addr[0]+":"+addr[1] != old.Addr {
		t.Fatalf("the stale Sentinel names %v, %v", addr, err)
	}
	devtest.Check(t, old.Do(t.Context(), "SET", "takes", "writes").Error())

	// The gateway hangs up on a Sentinel that is behind, so each look is a connection.
	connections := func() int64 {
		info, err := stale.Do(t.Context(), "INFO", "stats").ToString()
		devtest.Check(t, err)
		return probe.InfoNumber(t, info, "total_connections_received")
	}
	before := connections()
	devtest.Eventually(t, func() error {
		devtest.Check(t, servedBy(t, conn, []*devstack.Node{heir}, ":0", "SETNX", "key", "other"))
		if looks := connections() - before; looks < 3 {
			return fmt.Errorf("the stale Sentinel was asked %d times", looks)
		}
		return nil
	})
	if got := devtest.Calls(t, "SETNX", old); got != 0 {
		t.Errorf("the former primary ran %d writes", got)
	}
}

func TestAPrimaryChosenByHandServesOnceTheSentinelsAreGivenUp(t *testing.T) {
	t.Parallel()
	stack := platform(t, monitored("solo", 1))
	c := stack.Clusters[0]
	first := c.Primaries()[0]
	conn := signIn(t, stack, tenantOn(t, stack, c, snapshot.ReadPrimary))
	seed(t, conn, c)
	devtest.Check(t, first.Pause())
	heir, err := c.AwaitFailover(t.Context(), first)
	devtest.Check(t, err)
	awaitWrites(t, conn, heir)

	for _, sentinel := range c.Sentinels {
		devtest.Check(t, sentinel.Kill())
	}
	devtest.Check(t, first.Resume())
	host, port, err := net.SplitHostPort(first.Addr)
	devtest.Check(t, err)
	devtest.Check(t, first.Do(t.Context(), "REPLICAOF", "NO", "ONE").Error())
	devtest.Check(t, heir.Do(t.Context(), "REPLICAOF", host, port).Error())
	change := api.ClusterPatch{Addrs: []string{first.Addr}, Sentinel: &api.SentinelPatch{Name: new("")}}
	devtest.Eventually(t, func() error {
		_, err := stack.API.UpdateCluster(t.Context(), c.Name, change)
		return err
	})
	awaitWrites(t, conn, first)
}
