package neighbours

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// numbered returns a name for each number from first up to end.
func numbered(format string, first, end int) (names []string) {
	for i := first; i < end; i++ {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

// trySubscribe sends one command for all the names, and returns its last reply.
func trySubscribe(client *wire.Conn, verb string, names ...string) (last wire.Value) {
	client.Send(append([]string{verb}, names...)...)
	for range names {
		if last = client.Next(); last.Kind == '-' {
			break
		}
	}
	return last
}

func mustSubscribe(t *testing.T, client *wire.Conn, verb string, names ...string) {
	t.Helper()
	if reply := trySubscribe(client, verb, names...); reply.Kind == '-' {
		t.Fatalf("%s of %d names: %s", verb, len(names), reply)
	}
}

// infoNumber returns a field of a node's INFO.
func infoNumber(t *testing.T, node *devstack.Node, field string) int64 {
	t.Helper()
	info, err := node.Do(t.Context(), "INFO").ToString()
	devtest.Check(t, err)
	return probe.InfoNumber(t, info, "\n"+field)
}

// commandTime returns how long a node has spent on a command.
func commandTime(t *testing.T, node *devstack.Node, command string) time.Duration {
	t.Helper()
	info, err := node.Do(t.Context(), "INFO", "commandstats").ToString()
	devtest.Check(t, err)
	var calls, micros int64
	if _, stats, ran := strings.Cut(info, "cmdstat_"+command+":"); ran {
		_, err = fmt.Sscanf(stats, "calls=%d,usec=%d", &calls, &micros)
		devtest.Check(t, err)
	}
	return time.Duration(micros) * time.Microsecond
}

const tooManyPatterns = "-ERR over 1024 different patterns (the gateway's --max-patterns)..."

func TestATenantsPatternsAreBoundedAcrossGateways(t *testing.T) {
	stack := devtest.SharedStack(t)
	first, second := stack.Gateways[0], anotherGateway(t, stack)
	for _, cluster := range []string{"solo-1", "alpha"} {
		t.Run(cluster, func(t *testing.T) {
			tenant, other := devtest.Tenant(t, stack, roomy(cluster)), devtest.Tenant(t, stack, roomy(cluster))
			careless, refused := signIn(t, first, tenant), 0
			for step := range slices.Chunk(numbered("room:%d:*", 0, 50_000), 500) {
				if trySubscribe(careless, "PSUBSCRIBE", step...).Kind == '-' {
					refused++
				}
			}
			var held int64
			for _, node := range stack.Cluster(cluster).Primaries() {
				held += infoNumber(t, node, "pubsub_patterns")
			}
			if counted := refusals(t, first, tenant, "gateway_limit"); held != 1000 || refused != 98 || counted != 98 {
				t.Fatalf("the nodes hold %d patterns; %d commands were refused, and %.0f counted", held, refused, counted)
			}

			elsewhere := signIn(t, second, tenant)
			elsewhere.Want(tooManyPatterns, append([]string{"PSUBSCRIBE"}, numbered("other:%d:*", 0, 25)...)...)
			mustSubscribe(t, elsewhere, "PSUBSCRIBE", numbered("other:%d:*", 0, 24)...)
			// Patterns that the node has already cost it nothing more.
			mustSubscribe(t, elsewhere, "PSUBSCRIBE", numbered("room:%d:*", 0, 10)...)
			elsewhere.Want(tooManyPatterns, "PSUBSCRIBE", "last:*")

			theirs := signIn(t, first, other)
			mustSubscribe(t, theirs, "PSUBSCRIBE", "room:*")
			signIn(t, second, other).Want(":1", "PUBLISH", "room:1:a", "theirs")
			signIn(t, second, tenant).Want(":2", "PUBLISH", "room:1:a", "ours")
			theirs.Want(`*["pmessage" "room:*" "room:1:a" "theirs"]`)
			elsewhere.Want(`*["pmessage" "room:1:*" "room:1:a" "ours"]`)

			devtest.Check(t, careless.Close())
			awaitReply(t, elsewhere, `*["psubscribe" "last:*"`, "PSUBSCRIBE", "last:*")
			mustSubscribe(t, signIn(t, first, tenant), "PSUBSCRIBE", numbered("again:%d:*", 0, 900)...)
		})
	}
}

func TestLongPatternsAndNamesAreNotMatchedOnANode(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1"))
	client, listener, longest := signIn(t, gateway, tenant), signIn(t, gateway, tenant), strings.Repeat("a", 2<<10)

	const tooLong = " of over 2048 bytes (the gateway's --max-channel-bytes)..."
	listener.Want("-ERR a pattern"+tooLong, "PSUBSCRIBE", longest+"*")
	client.Want("-ERR a pattern"+tooLong, "PUBSUB", "CHANNELS", longest+"*")
	client.Want("-ERR a channel name"+tooLong, "PUBLISH", longest+"a", "m")
	client.Want(":0", "PUBLISH", longest, "m")
	client.Want("+OK", "MULTI")
	client.Want("+QUEUED", "SET", "k", "v")
	client.Want("+QUEUED", "PUBLISH", longest+"a", "m")
	client.Want("-EXECABORT Transaction discarded because of: a channel name"+tooLong, "EXEC")
	client.Want(":0", "EXISTS", "k")

	// Each of these counts as 64.
	searching := "*" + longest[:505] + "%02d"
	mustSubscribe(t, listener, "PSUBSCRIBE", numbered(searching, 0, 16)...)
	listener.Want(tooManyPatterns, "PSUBSCRIBE", "b")

	mustSubscribe(t, listener, "SUBSCRIBE", numbered(longest[:2000]+"%02d", 0, 100)...)
	client.Want("-ERR matching this pattern against 200200 bytes of channel names...", "PUBSUB", "CHANNELS", fmt.Sprintf(searching, 7))
	client.Want(`*["`+longest[:2000]+`07"]`, "PUBSUB", "CHANNELS", "a*07")
	if counted := refusals(t, gateway, tenant, "gateway_limit"); counted != 6 {
		t.Errorf("%.0f refusals were counted, want 6", counted)
	}
}

func TestALargeMessageIsNotCopiedForManySubscribers(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1"))
	for range 40 {
		listener := signIn(t, gateway, tenant)
		mustSubscribe(t, listener, "SUBSCRIBE", "news:all")
		mustSubscribe(t, listener, "PSUBSCRIBE", "news:*", "new?:*")
	}
	lone := signIn(t, gateway, tenant)
	mustSubscribe(t, lone, "SUBSCRIBE", "result")

	client, megabyte := signIn(t, anotherGateway(t, stack), tenant), strings.Repeat("v", 1<<20)
	client.Want("-ERR 1048584 bytes for each of up to 120 subscribers are over the limit of 67108864...", "PUBLISH", "news:all", megabyte)
	client.Want(":120", "PUBLISH", "news:all", "small")
	client.Want(":1", "PUBLISH", "result", megabyte)
	lone.Want(`*["message" "result" "vvv...`)
}

func TestManyChannelsReachANodeInStepsAndAreListedSparingly(t *testing.T) {
	const channels = 50_000
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-2"))
	node, listener := stack.Cluster("solo-2").Primaries()[0], signIn(t, gateway, tenant)
	calls := func() int { return devtest.Calls(t, "subscribe", node) + devtest.Calls(t, "unsubscribe", node) }
	before := calls()
	mustSubscribe(t, listener, "SUBSCRIBE", numbered("c:%d", 0, channels)...)

	// A slow machine only lengthens the rests between listings.
	walked, began := commandTime(t, node, "pubsub|channels"), time.Now()
	lister := signIn(t, gateway, devtest.Tenant(t, stack, roomy("solo-2")))
	if answered := repeat(lister, 20, "*[]", "PUBSUB", "CHANNELS"); answered != 20 {
		t.Errorf("%d of 20 listings were answered", answered)
	}
	if walked, passed := commandTime(t, node, "pubsub|channels")-walked, time.Since(began); walked > passed/4 {
		t.Errorf("listings took %v of the node's %v", walked, passed)
	}

	devtest.Check(t, listener.Close())
	devtest.Eventually(t, func() error {
		if made := calls() - before; made < 2*channels/1024 {
			return fmt.Errorf("%d commands began and ended %d subscriptions", made, channels)
		}
		return nil
	})
}
