package failures

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/chaos"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
)

// awaitUsers waits until tenantd has given a replica the users of its primary.
func awaitUsers(t *testing.T, primary, replica *devstack.Node) {
	t.Helper()
	users := func(node *devstack.Node) []string {
		names, _ := node.Do(t.Context(), "ACL", "USERS").AsStrSlice()
		// Each node has its own worker, and its own record of its start.
		return slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "-worker-") || strings.Contains(name, "-run-") })
	}
	devtest.Eventually(t, func() error {
		if got, want := users(replica), users(primary); len(got) == 0 || !slices.Equal(got, want) {
			return fmt.Errorf("the replica has the users %v, and its primary %v", got, want)
		}
		return nil
	})
}

func TestLosingAPrimaryUnderLoadFailsOnlyItsKeysUntilPromotion(t *testing.T) {
	t.Parallel()
	for name, harm := range harms() {
		for _, controlPlane := range []string{"up", "down"} {
			t.Run(name+", control plane "+controlPlane, func(t *testing.T) {
				p := start(t, devstack.ClusterOptions{Replicas: 1})
				tenant, victim := p.tenant(patient), p.cluster.Primaries()[0]
				replica := p.cluster.Replicas(victim)[0]
				awaitUsers(t, victim, replica)
				hit := p.traffic(tenant, p.keyOn(victim, "hit"), true)
				var spared []*chaos.Client
				for _, node := range p.cluster.Primaries()[1:] {
					spared = append(spared, p.traffic(tenant, p.keyOn(node, "spared"), false))
				}
				if controlPlane == "down" {
					devtest.Check(t, p.Tenantd.Kill())
					devtest.Check(t, p.Postgres.Stop())
				}

				devtest.Check(t, harm(victim.Process))
				awaitInfo(t, replica, "replication", "role:master")
				devtest.Eventually(t, hit.Progress())
				if hit.Failed.Load() == 0 {
					t.Error("the lost node's keys had no error")
				}
				wantNoFailure(t, spared...)
				p.signIn(tenant).Want("+OK", "SET", hit.Tag, "from a new client")
			})
		}
	}
}

// Neither client has a deadline, and nothing else uses the node.
func TestBlockedClientAndSubscriberLeaveAStoppedPrimaryThatIsReplaced(t *testing.T) {
	p := start(t, unwatched(1))
	tenant := p.tenant(patient)
	subscriber, worker := p.signIn(tenant), p.signIn(tenant)
	subscriber.Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
	channel := probe.Locate(t, p.Stack, tenant.Name).ID.ChannelPrefix() + "c:news"
	primaries := p.cluster.Primaries()
	victim := primaries[slices.IndexFunc(primaries, func(node *devstack.Node) bool {
		channels, _ := node.Do(t.Context(), "PUBSUB", "CHANNELS", channel).AsStrSlice()
		return len(channels) > 0
	})]
	queue, replica := p.keyOn(victim, "queue"), p.cluster.Replicas(victim)[0]
	awaitUsers(t, victim, replica)
	worker.Send("BLPOP", queue, "0")
	awaitInfo(t, victim, "clients", "blocked_clients:1")

	devtest.Check(t, victim.Pause())
	devtest.Check(t, replica.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Error())
	worker.Want("-TIMEOUT the connection to the node broke...")
	worker.Send("BLPOP", queue, "0")
	producer := p.signIn(tenant)
	producer.Want(":1", "RPUSH", queue, "job")
	worker.Want(fmt.Sprintf(`*[%q "job"]`, queue))
	awaitReply(t, producer, `*["news" :1]`, "PUBSUB", "NUMSUB", "news")
	producer.Want(":1", "PUBLISH", "news", "back")
	subscriber.Want(`*["message" "news" "back"]`)
}

// The old primary hears nothing from its peers, and goes on answering the gateway.
func TestIsolatedOldPrimaryDoesNotKeepOrRegainItsSlots(t *testing.T) {
	p := start(t, devstack.ClusterOptions{Replicas: 1, Settings: devstack.Settings{"enable-debug-command": "yes"}})
	ctx, tenant, old := t.Context(), p.tenant(patient), p.cluster.Primaries()[0]
	key, promoted, user := p.keyOn(old, "key"), p.cluster.Replicas(old)[0], p.gatewayUser()
	awaitUsers(t, old, promoted)
	client := p.signIn(tenant)
	client.Want("+OK", "SET", key, "before")

	// The gateway keeps asking whichever node answered last, so leave it only one for a while.
	others := slices.DeleteFunc(p.cluster.Nodes(), func(node *devstack.Node) bool { return node == old })
	admit := func(rule string) {
		for _, node := range others {
			devtest.Check(t, node.Do(ctx, "ACL", "SETUSER", user, rule).Error())
		}
	}
	askOnlyOld := func() {
		admit("-cluster|nodes")
		devtest.Check(t, old.Do(ctx, "CONFIG", "RESETSTAT").Error())
		devtest.Eventually(t, func() error {
			if stats, _ := old.Do(ctx, "INFO", "commandstats").ToString(); !strings.Contains(stats, "cmdstat_cluster|nodes") {
				return fmt.Errorf("the gateway has not asked %s", old.Name())
			}
			return nil
		})
		admit("+cluster|nodes")
	}
	devtest.Check(t, p.Tenantd.Kill()) // or it would repair the user
	askOnlyOld()

	devtest.Check(t, old.Do(ctx, "DEBUG", "DROP-CLUSTER-PACKET-FILTER", "-2").Error())
	devtest.Check(t, old.Do(ctx, "DEBUG", "CLOSE-CLUSTER-LINK-ON-PACKET-DROP", "1").Error())
	devtest.Check(t, promoted.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Error())
	devtest.Eventually(t, func() error {
		if state, _ := old.Do(ctx, "CLUSTER", "INFO").ToString(); !strings.Contains(state, "cluster_state:fail") {
			return fmt.Errorf("%s has not noticed that it is alone", old.Name())
		}
		return nil
	})
	awaitReply(t, client, "+OK", "SET", key, "after")

	askOnlyOld()
	admit("-cluster|nodes")
	for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		client.Want(`"after"`, "GET", key)
	}
	if p.owner(key) != old {
		t.Error("the old primary gave up its claim, so nothing was tested")
	}
}

// gatewayUser returns the name under which gateways read the topology.
func (p platform) gatewayUser() string {
	p.t.Helper()
	var snap snapshot.Snapshot
	devtest.Check(p.t, json.Unmarshal(p.readSaved(), &snap))
	return snap.Clusters[0].Gateway.Name
}

func TestNodeRestartedEmptyServesAgainByItself(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]devstack.ClusterOptions{"cluster": unwatched(0), "standalone": standalone()} {
		t.Run(name, func(t *testing.T) {
			p := start(t, options)
			client, victim, key := p.signIn(p.tenant(patient)), p.cluster.Primaries()[0], "key"
			if name == "cluster" {
				key = p.keyOn(victim, key)
			}
			client.Want("+OK", "SET", key, "lost")
			devtest.Check(t, victim.RestartEmpty(t.Context()))
			awaitReply(t, client, "nil", "GET", key)
			awaitReply(t, client, "+OK", "SET", key, "new")
			client.Want(`"new"`, "EVAL", "return redis.call('GET', KEYS[1])", "1", key)
		})
	}
}
