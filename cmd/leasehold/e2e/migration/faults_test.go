package migration

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAGatewayThatMissesTheSwitchLosesNothing(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta")
	late := stack.Gateways[1]
	for _, fate := range []string{"paused", "killed"} {
		t.Run(fate, func(t *testing.T) {
			n := createTenant(t, stack, api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{TimeoutMS: new(int64(1000))}})
			j := n.startJournal()
			n.move("beta")
			if fate == "paused" {
				devtest.Check(t, late.Pause())
			} else {
				devtest.Check(t, late.Kill())
			}
			n.step("switch")
			j.goOn()
			if fate == "paused" {
				devtest.Check(t, late.Resume())
			} else {
				devtest.Check(t, late.Restart(t.Context()))
			}
			j.goOn()
			n.step("rollback")
			t.Logf("%d writes failed", j.check())
		})
	}
}

func TestAGatewayThatIsCutOffCannotWriteToTheOldPlace(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta")
	n := createTenant(t, stack, api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{TimeoutMS: new(int64(2000))}})
	neighbour := newTenant(t, stack, "alpha")
	n.signIn(1).Want("+OK", "SET", "k", "before")
	old := n.placed().Holder(t, "k")

	// It goes on from its saved snapshot, with a tenantd that never answers.
	devtest.Check(t, stack.Gateways[1].Stop())
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	devtest.Check(t, err)
	defer func() { _ = silent.Close() }()
	stack.API.URL, n.api = "http://"+silent.Addr().String(), stack.API
	cutOff, err := stack.StartGateway(t.Context(), "--state-dir", stack.Gateways[1].StateDir)
	stack.API = n.api
	devtest.Check(t, err)
	c, other := wire.SignIn(t, cutOff.Addr, n.Credential, 2), wire.SignIn(t, cutOff.Addr, neighbour.Credential, 2)
	c.Want(`"before"`, "GET", "k")

	n.move("beta")
	for _, step := range words("switch rollback") {
		n.step(step)
		c.Want("-UNAVAILABLE...", "SET", "k", "late")
		c.Want("-UNAVAILABLE...", "GET", "k")
		c.Want("-UNAVAILABLE...", "EVAL", "return redis.call('set', KEYS[1], 'late')", "1", "k")
		other.Want("+OK", "SET", "k", "served")
		if value, err := n.direct(old, "GET", "k").ToString(); err != nil || value != "before" {
			t.Errorf("the old place has %q: %v", value, err)
		}
	}
}

func TestParityIsReachedAgainAfterAFailoverOnEitherSide(t *testing.T) {
	t.Parallel()
	const idle = 2000
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{
		{Name: "alpha", Replicas: 1}, {Name: "beta", Replicas: 1},
	}})
	n := createTenant(t, stack, api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{TimeoutMS: new(int64(5000))}})
	n.fill(idle)
	n.move("beta")
	for i, name := range words("alpha beta") {
		cluster := stack.Cluster(name)
		primary := cluster.Primaries()[0]
		devtest.Eventually(t, func() error { return sameSize(t, primary, cluster.Replicas(primary)[0]) })
		devtest.Check(t, primary.Kill())
		n.until(func(m api.Migration) bool { return m.Phase == "dual_write" && m.Progress.Problem != "" })
		// What is written and deleted meanwhile must arrive too.
		c := n.signIn(0)
		for k := range 50 {
			devtest.Eventually(t, func() error { return asError(c.Do("DEL", key(idle-1-50*i-k))) })
		}
		n.await("ready")
	}
	n.step("switch")
	n.wantFilled(idle - 100)
	n.signIn(0).Want(fmt.Sprint(":", idle-100), "DBSIZE")
}

func sameSize(t *testing.T, primary, replica *devstack.Node) error {
	ours, err := primary.DoIn(t.Context(), snapshot.FirstTenantDatabase, "DBSIZE").AsInt64()
	if theirs, _ := replica.DoIn(t.Context(), snapshot.FirstTenantDatabase, "DBSIZE").AsInt64(); err == nil && ours != theirs {
		err = fmt.Errorf("the replica has %d of %d keys", theirs, ours)
	}
	return err
}

func TestWhateverCouldHideAChangeMeansAnotherScan(t *testing.T) {
	t.Parallel()
	const idle = 1000
	stack := platform(t, "alpha", "beta")
	alpha, beta := stack.Cluster("alpha"), stack.Cluster("beta")
	for name, harm := range map[string]func(t *testing.T) error{
		"a lost subscription": func(t *testing.T) error {
			return alpha.Primaries()[0].Do(t.Context(), "CLIENT", "KILL", "TYPE", "pubsub").Error()
		},
		"slots that move on the leader": func(t *testing.T) error {
			return alpha.MoveSlots(t.Context(), engine.SlotRange{First: 0, Last: 40}, alpha.Primaries()[0], alpha.Primaries()[1])
		},
		"slots that move on the follower": func(t *testing.T) error {
			return beta.MigrateSlots(t.Context(), engine.SlotRange{First: 0, Last: 3000}, beta.Primaries()[0], beta.Primaries()[1])
		},
		"a follower that restarts empty": func(t *testing.T) error { return beta.Primaries()[1].Restart(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, stack, "alpha")
			n.fill(idle)
			h := n.startClients()
			n.move("beta")
			relax := n.hurry()
			devtest.Check(t, harm(t))
			h.goOn()
			// The switch is refused until the harm has been noticed and made good.
			devtest.EventuallyWithin(t, time.Minute, func() error {
				_, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{})
				return err
			})
			relax()
			h.goOn()
			h.check(n.signIn(0))
			n.wantFilled(idle)
			n.step("decommission")
		})
	}
}

func TestAKeyThatTheFollowerRefusesIsNamedAndTriedAgain(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.fill(10)
	n.move("solo-2")
	node := n.follower("").Node
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "min-replicas-to-write", "1").Error())
	n.signIn(0).Want("+OK", "SET", "late", "v")
	n.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, `key "late" cannot be copied`)
	})
	n.refused("switch", "NOREPLICAS")
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "min-replicas-to-write", "0").Error())
	n.await("ready")
	n.step("switch")
	n.signIn(0).Want(`"v"`, "GET", "late")
}

func TestAReplicaThatCannotBeFencedRefusesTheSwitch(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{
		{Name: "solo-1", Kind: snapshot.KindStandalone, Replicas: 1}, {Name: "solo-2", Kind: snapshot.KindStandalone},
	}})
	n := createTenant(t, stack, api.NewTenant{Clusters: words("solo-1"), Policy: api.PolicyPatch{ReadFrom: new(snapshot.ReadReplica)}})
	replica, user := stack.Cluster("solo-1").Nodes()[1], n.placed().Placement.Databases[0].ReadOnly
	n.move("solo-2")
	devtest.Check(t, replica.Pause())
	n.refused("switch", "cannot be fenced", replica.Addr)
	devtest.Check(t, replica.Resume())
	n.step("switch")
	c := wire.Dial(t, replica.Addr)
	c.Want("+OK", "AUTH", user.Name, user.Password)
	c.Want("+OK", "SELECT", strconv.Itoa(snapshot.FirstTenantDatabase))
	c.Want("-NOPERM...", "GET", "k")
}

// A node counts as slow at twice its best time. If that is nearDelay, a busy machine alone cannot make it so.
const nearDelay, slowDelay = 100 * time.Millisecond, 400 * time.Millisecond

// registerBehindRelay registers a standalone node by a relay that delays the command with
// which a mover times it: by nearDelay, or by slowDelay while slow is set.
func registerBehindRelay(t *testing.T, stack *devstack.Stack, name string) (slow *atomic.Bool) {
	t.Helper()
	cluster, slow := devtest.Cluster(t, clusters(name)[0]), new(atomic.Bool)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	devtest.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relayWithDelay(client, cluster.Addrs()[0], slow)
		}
	}()
	registration := cluster.Registration()
	registration.Addrs = []string{listener.Addr().String()}
	_, err = stack.API.RegisterCluster(t.Context(), registration)
	devtest.Check(t, err)
	return slow
}

// relayWithDelay returns when either side hangs up.
func relayWithDelay(client net.Conn, addr string, slow *atomic.Bool) {
	defer func() { _ = client.Close() }()
	node, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer func() { _ = node.Close() }()
	go func() {
		_, _ = io.Copy(client, node)
		_ = client.Close()
	}()
	for buffer := make([]byte, 16<<10); err == nil; {
		var size int
		if size, err = client.Read(buffer); err == nil {
			if timed := strings.Contains(string(buffer[:size]), wire.Encode("CLIENT", "ID")); timed && slow.Load() {
				time.Sleep(slowDelay)
			} else if timed {
				time.Sleep(nearDelay)
			}
			_, err = node.Write(buffer[:size])
		}
	}
}

func TestCopyingKeepsToItsRateAndBacksOffFromASlowNode(t *testing.T) {
	t.Parallel()
	const keys, rate = 5000, 100
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{}})
	nodes := []*atomic.Bool{registerBehindRelay(t, stack, "solo-1"), registerBehindRelay(t, stack, "solo-2")}
	n := newTenant(t, stack, "solo-1")
	n.fill(keys)
	began := time.Now()
	n.start(api.NewMigration{To: words("solo-2"), MigrationPatch: api.MigrationPatch{KeysPerSecond: new(int64(rate))}})
	m := n.until(func(m api.Migration) bool { return m.Progress.KeysCopied >= 100 })
	if most := int64(time.Since(began).Seconds()*rate) + 64; m.Progress.KeysCopied > most || m.Progress.Keys != keys || m.Progress.SecondsLeft == nil {
		t.Errorf("want at most %d of %d keys copied, and the time left: %+v", most, keys, m.Progress)
	}
	for _, slow := range nodes {
		n.until(func(m api.Migration) bool { return m.Progress.RateFactor > 0.5 })
		slow.Store(true)
		n.until(func(m api.Migration) bool { return m.Progress.RateFactor < 0.2 })
		slow.Store(false)
	}
	n.update(unhindered())
	n.await("ready")
}
