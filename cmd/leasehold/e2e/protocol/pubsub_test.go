package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// subscriber returns a new connection that has subscribed to names.
func (a *app) subscriber(gateway int, verb string, names ...string) *wire.Conn {
	a.Helper()
	c := a.connect(gateway)
	c.Send(append([]string{verb}, names...)...)
	for i, name := range names {
		c.Want(a.push(fmt.Sprintf("%q %q :%d", strings.ToLower(verb), name, i+1)))
	}
	return c
}

func TestEachKindOfSubscriberGetsItsOwnMessagesFromAnyGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		plain, pattern, shard := a.subscriber(0, "SUBSCRIBE", "news"), a.subscriber(1, "PSUBSCRIBE", "n?w*"), a.subscriber(0, "SSUBSCRIBE", "news")
		for gateway := range a.gateways {
			c := a.connect(gateway)
			c.Want(":0", "PUBLISH", "other", "unheard")
			c.Want(":1", "SPUBLISH", "news", "for the shard")
			c.Want(":2", "PUBLISH", "news", "a\r\nb\x00")
			c.Want(":1", "PUBLISH", "now", "")
			shard.Want(a.push(`"smessage" "news" "for the shard"`))
			plain.Want(a.push(`"message" "news" "a\r\nb\x00"`))
			pattern.Want(a.push(`"pmessage" "n?w*" "news" "a\r\nb\x00"`))
			pattern.Want(a.push(`"pmessage" "n?w*" "now" ""`))
		}
		plain.Want(a.push(`"unsubscribe" "news" :0`), "UNSUBSCRIBE")
		pattern.Want(a.push(`"punsubscribe" "n?w*" :0`), "PUNSUBSCRIBE")
		shard.Want(a.push(`"sunsubscribe" "news" :0`), "SUNSUBSCRIBE", "news")
		plain.Want(":0", "PUBLISH", "news", "to nobody")
		a.awaitDedicated(0)
	})
}

func TestMessagesArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		const count = 300
		c, listener := a.connect(0), a.subscriber(1, "SUBSCRIBE", "even", "odd")
		channel := func(i int) string { return []string{"even", "odd"}[i%2] }
		for i := range count {
			c.Send("PUBLISH", channel(i), strconv.Itoa(i))
		}
		for i := range count {
			c.Want(":1")
			listener.Want(a.push(fmt.Sprintf(`"message" %q "%d"`, channel(i), i)))
		}
		listener.Want(a.either(`*["pong" ""]`, "+PONG"), "PING")
	})
}

func TestOnlyARESP3SubscriberCanRunOtherCommands(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.subscriber(0, "SUBSCRIBE", "news")
		c.Want(a.push(`"psubscribe" "*" :2`), "PSUBSCRIBE", "*")
		c.Want(a.either("-ERR Can't execute 'get'...", "nil"), "GET", "k")
		if a.protocol == 3 {
			c.Send("BLPOP", "k", "0")
		}
		a.connect(1).Want(":2", "PUBLISH", "news", "twice")
		c.Want(a.push(`"message" "news" "twice"`))
		c.Want(a.push(`"pmessage" "*" "news" "twice"`))
	})
}

func TestNoMessageComesOutsideItsSubscription(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c, publisher := a.connect(0), a.connect(1)
		stop := a.repeat(func(int) error {
			_, err := exchange(publisher, "PUBLISH news m", "PUBLISH news m")
			return err
		})
		defer stop()
		message := a.push(`"message" "news" "m"`)
		for range 15 {
			c.Want(a.push(`"subscribe" "news" :1`), "SUBSCRIBE", "news")
			c.Want(message)
			reply := c.Do("UNSUBSCRIBE")
			for reply.String() == message {
				reply = c.Next()
			}
			if want := a.push(`"unsubscribe" "news" :0`); reply.String() != want {
				a.Fatalf("got %s, want %s", reply, want)
			}
			c.Want("nil", "GET", "k")
		}
	})
}

func TestPubSubCountsSubscribersOnEveryGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		a.subscriber(0, "SUBSCRIBE", "both", "first")
		a.subscriber(0, "PSUBSCRIBE", "p*", "q*")
		a.subscriber(0, "SSUBSCRIBE", "shard")
		leaving := []*wire.Conn{
			a.subscriber(1, "SUBSCRIBE", "both", "second"), a.subscriber(1, "PSUBSCRIBE", "p*", "r*"),
			a.subscriber(1, "SSUBSCRIBE", "shard", "lone"),
		}
		for gateway := range a.gateways {
			c := a.connect(gateway)
			a.wantSet(c.Do("PUBSUB", "CHANNELS").Texts(), []string{"both", "first", "second"})
			c.Want(`*["first"]`, "PUBSUB", "CHANNELS", "f*")
			c.Want(`*["both" :2 "second" :1 "shard" :0]`, "PUBSUB", "NUMSUB", "both", "second", "shard")
			c.Want("*[]", "PUBSUB", "NUMSUB")
			c.Want(":3", "PUBSUB", "NUMPAT")
			a.wantSet(c.Do("PUBSUB", "SHARDCHANNELS").Texts(), []string{"shard", "lone"})
			c.Want(`*["shard" :2 "both" :0]`, "PUBSUB", "SHARDNUMSUB", "shard", "both")
		}

		for _, c := range leaving {
			a.check(c.Close())
		}
		c := a.connect(0)
		a.await(c, `*["both" :1 "second" :0]`, "PUBSUB", "NUMSUB", "both", "second")
		a.await(c, ":2", "PUBSUB", "NUMPAT")
		a.await(c, `*["shard"]`, "PUBSUB", "SHARDCHANNELS")
	})
}

func TestScriptPublishesToTheTenantFromEveryNode(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		const script = "redis.call('PUBLISH', 'news', KEYS[1]) server.call('spublish', 'news', KEYS[1])"
		c := a.connect(0)
		plain, pattern, shard := a.subscriber(1, "SUBSCRIBE", "news"), a.subscriber(0, "PSUBSCRIBE", "*"), a.subscriber(1, "SSUBSCRIBE", "news")
		var tags []string
		for _, name := range a.tenant.Clusters {
			for _, node := range a.stack.Cluster(name).Primaries() {
				tags = append(tags, a.tagWhere(func(s site) bool { return s.node == node }))
			}
		}
		for _, tag := range tags {
			c.Want("nil", "EVAL", script, "1", tag)
			plain.Want(a.push(`"message" "news" ` + strconv.Quote(tag)))
			pattern.Want(a.push(`"pmessage" "*" "news" ` + strconv.Quote(tag)))
			shard.Want(a.push(`"smessage" "news" ` + strconv.Quote(tag)))
		}
	})
}

func TestTenantsWithTheSameChannelNameDoNotHearEachOther(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		b := a.neighbour()
		plain, pattern := a.subscriber(0, "SUBSCRIBE", "control"), a.subscriber(0, "PSUBSCRIBE", "*")
		theirs := b.connect(0)
		theirs.Want("*[]", "PUBSUB", "CHANNELS")
		theirs.Want(":0", "PUBSUB", "NUMPAT")
		theirs.Want(`*["control" :0]`, "PUBSUB", "NUMSUB", "control")

		listener := b.subscriber(0, "SUBSCRIBE", "control")
		theirs.Want(":1", "PUBLISH", "control", "b")
		listener.Want(a.push(`"message" "control" "b"`))
		theirs.Want(":...", "EVAL", "return redis.call('publish', 'control', 'b')", "0")
		listener.Want(a.push(`"message" "control" "b"`))

		a.connect(1).Want(":2", "PUBLISH", "control", "a")
		plain.Want(a.push(`"message" "control" "a"`))
		pattern.Want(a.push(`"pmessage" "*" "control" "a"`))
		listener.Want(a.push(`"unsubscribe" "control" :0`), "UNSUBSCRIBE")
	})
}

// cutSubscribers closes every subscribed connection on the tenant's nodes.
func (a *app) cutSubscribers() {
	for _, name := range a.tenant.Clusters {
		for _, node := range a.stack.Cluster(name).Primaries() {
			a.check(node.Do(a.Context(), "CLIENT", "KILL", "TYPE", "pubsub").Error())
		}
	}
}

func TestSubscriptionsComeBackAfterTheirConnectionIsKilled(t *testing.T) {
	everyWay(t, func(a *app) {
		c, listener := a.connect(1), a.subscriber(0, "SUBSCRIBE", "kept", "dropped")
		listener.Want(a.push(`"psubscribe" "p*" :3`), "PSUBSCRIBE", "p*")
		listener.Want(a.push(`"ssubscribe" "shard" :1`), "SSUBSCRIBE", "shard")
		listener.Want(a.push(`"unsubscribe" "dropped" :2`), "UNSUBSCRIBE", "dropped")
		a.cutSubscribers()

		// A change is confirmed once every cluster has all of the subscriptions.
		listener.Want(a.push(`"subscribe" "added" :3`), "SUBSCRIBE", "added")
		c.Want(`*["kept" :1 "dropped" :0 "added" :1]`, "PUBSUB", "NUMSUB", "kept", "dropped", "added")
		for _, cluster := range a.tenant.Clusters {
			c.Want("nil", "EVAL", "redis.call('publish', 'pattern', ARGV[1])", "1", a.tagOn(cluster), cluster)
			listener.Want(a.push(`"pmessage" "p*" "pattern" ` + strconv.Quote(cluster)))
		}

		a.cutSubscribers()
		a.await(c, ":1", "SPUBLISH", "shard", "unasked")
		listener.Want(a.push(`"smessage" "shard" "unasked"`))
	})
}

func TestSubscribeSucceedsWhenItsConnectionBreaksUnderIt(t *testing.T) {
	a := newApp(t, single, 3)
	listener, node := a.subscriber(0, "SUBSCRIBE", "first"), a.locate("k").node

	// A paused node runs commands in the order that they came: the kill, and then
	// nothing more from the connection that carries the SUBSCRIBE.
	admin := wire.Dial(t, node.Addr)
	cluster := a.stack.Cluster(a.tenant.Clusters[0])
	admin.Want("+OK", "AUTH", cluster.Admin.Name, cluster.Admin.Password)
	admin.SendRaw(pipeline("CLIENT PAUSE 300 ALL", "CLIENT KILL TYPE pubsub"))
	admin.Want("+OK")
	listener.Want(`>["subscribe" "second" :2]`, "SUBSCRIBE", "second")
	admin.Want(":1")
	a.await(a.connect(1), `*["first" :1 "second" :1]`, "PUBSUB", "NUMSUB", "first", "second")
}

func TestATenantsSubscriptionsAreBounded(t *testing.T) {
	a := newApp(t, single, 3)
	c := a.connect(0)
	name := func(i int) string { return strconv.Itoa(i) + strings.Repeat("x", 1<<20) }
	count := 0
	reply := c.Do("SUBSCRIBE", name(count))
	for ; reply.Kind == '>' && count < 20; reply = c.Do("SUBSCRIBE", name(count)) {
		count++
	}
	if reply.Kind != '-' {
		t.Fatalf("%d MiB of names were accepted", count)
	}
	a.wantWords(reply, "ERR", "subscriptions", "patterns")
	a.wantWords(a.connect(0).Do("SUBSCRIBE", name(count)), "ERR", "subscriptions")
	c.Want(`>["subscribe" "0x...`, "SUBSCRIBE", name(0))
	c.Want(`>["unsubscribe" "0x...`, "UNSUBSCRIBE", name(0))
	c.Want(`>["subscribe" ...`, "SUBSCRIBE", name(count))
}

// The first confirmation shows only that the gateway has begun on the subscriptions.
func TestPublishDoesNotOvertakeUnconfirmedSubscriptions(t *testing.T) {
	everyWay(t, func(a *app) {
		const channels = 8
		publisher := a.connect(0)
		for round := range 5 {
			listener := a.connect(0)
			var pipeline strings.Builder
			for i := range channels {
				pipeline.WriteString(wire.Encode("SUBSCRIBE", fmt.Sprint(round, ":", i)))
			}
			listener.SendRaw(pipeline.String())
			listener.Next()
			last := fmt.Sprint(round, ":", channels-1)
			publisher.Want(":1", "PUBLISH", last, "result")
			for range channels - 1 {
				listener.Next()
			}
			listener.Want(a.push(fmt.Sprintf(`"message" %q "result"`, last)))
		}
	})
}
