package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func (a *app) message(channel, text string) string {
	return a.push(fmt.Sprintf(`"message" %q %q`, channel, text))
}

// Spring Session starts so, and then listens to these channels.
func TestATenantTurnsItsOwnEventsOnForEveryGateway(t *testing.T) {
	t.Parallel()
	everyWayAnew(t, func(a *app) {
		const setting, deleted, expired = "notify-keyspace-events", "__keyevent@0__:del", "__keyevent@0__:expired"
		c, early := a.connect(0), a.subscriber(1, "SUBSCRIBE", deleted, expired)
		c.Want(a.either("*", "%")+`["`+setting+`" ""]`, "CONFIG", "GET", setting)
		c.Want("+OK", "CONFIG", "SET", setting, "Egx")
		a.connect(1).Want(a.either("*", "%")+`["`+setting+`" "gxE"]`, "CONFIG", "GET", setting)
		late, other := a.subscriber(0, "SUBSCRIBE", deleted, expired), a.subscriber(1, "PSUBSCRIBE", "__key*@7__:*")

		for i := range 12 { // They are on every node.
			key := "session:" + strconv.Itoa(i)
			c.SendRaw(pipeline("SET "+key+" v", "DEL "+key, "SET "+key+" v PX 1", "EXISTS "+key))
			for range 4 {
				c.Next()
			}
			for _, channel := range []string{deleted, expired} {
				early.Want(a.message(channel, key))
				late.Want(a.message(channel, key))
			}
		}
		c.Want("+OK", "SELECT", "7")
		c.Want("+OK", "SET", "k", "v", "EX", "1000")
		other.Want(a.push(`"pmessage" "__key*@7__:*" "__keyevent@7__:expire" "k"`))
	})
}

func TestEvictionShowsAsEvictedAndAFlushNotAtAll(t *testing.T) {
	t.Parallel()
	inEach(t, newApp, []snapshot.Mode{single, sharded}, []int{2}, func(a *app) {
		const keys = 600
		a.change(api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}, Policy: api.PolicyPatch{NotifyKeyspaceEvents: new("Ege")}})
		c, listener := a.connect(0), a.subscriber(1, "PSUBSCRIBE", "__keyevent@*")
		c.Want("+OK", "SELECT", "1")
		for i := range keys {
			c.Want("+OK", "SET", a.key(strconv.Itoa(i)), strings.Repeat("v", 4000))
		}
		a.setMemory(16 << 20)
		kept, err := strconv.Atoi(c.Do("DBSIZE").Text)
		a.check(err)
		if kept > keys/2 {
			a.Fatalf("%d keys are kept", kept)
		}
		c.Want("+OK", "FLUSHALL")
		c.Want("+OK", "SET", a.key("last"), "v")
		c.Want(":1", "DEL", a.key("last"))
		evicted := 0
		for message := listener.Next().Texts(); message[3] != a.key("last"); message = listener.Next().Texts() {
			evicted++
			if message[2] != "__keyevent@1__:evicted" {
				a.Fatalf("heard %q", message)
			}
		}
		// A sweep that began under the old quota may have gone on after the count.
		if evicted < keys-kept || evicted >= keys {
			a.Errorf("%d events, for %d evicted keys", evicted, keys-kept)
		}
	})
}

func TestAFlushOnOneNodeHidesNoEventOfAnother(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharded, 2)
	a.setPolicy(api.PolicyPatch{NotifyKeyspaceEvents: new("Eg")})
	c, listener := a.connect(0), a.subscriber(1, "SUBSCRIBE", "__keyevent@0__:del")
	for i := range 20 {
		longer := "user:1" + strconv.Itoa(i)
		for _, command := range []string{"SET user:1 v", "FLUSHDB", "SET " + longer + " v"} {
			c.Want("+OK", strings.Fields(command)...)
		}
		c.Want(":1", "DEL", longer)
		listener.Want(a.message("__keyevent@0__:del", longer))
	}
}

func TestEventsThatAreTooLargeOrTooSlowToMatchCostOnlyTheirSubscribers(t *testing.T) {
	a := newApp(t, single, 2).withOwnGateway()
	a.setPolicy(api.PolicyPatch{NotifyKeyspaceEvents: new("Kg")})
	c := a.connect(0)
	listen := func(format string) *wire.Conn {
		var patterns []string
		for i := range 500 {
			patterns = append(patterns, fmt.Sprintf(format, i))
		}
		return a.subscriber(0, "PSUBSCRIBE", patterns...)
	}
	remove := func(key string) {
		c.Want("+OK", "SET", key, "v")
		c.Want(":1", "DEL", key)
	}

	a.wantMemoryBounded(func() {
		listener := listen("__keyspace@0__:[k%d]*")
		remove(strings.Repeat("k", 2<<20))
		for range 500 {
			if _, err := listener.TrySkim(); err != nil {
				return
			}
		}
		t.Error("a gigabyte was copied for one event")
	})

	// Matching these takes seconds in all. On the loop, it would hold up the commands, and so the queue would never fill.
	a.awaitDedicated(0)
	listener := listen("__key*aaaa%03d")
	for i := range 400 {
		remove(strings.Repeat("a", 60_000) + strconv.Itoa(i))
	}
	listener.WantClosed()
}

func TestASubscriberThatComesAndGoesDoesNotHaveItsNodesDialledEachTime(t *testing.T) {
	t.Parallel()
	const rounds, channel = 50, "__keyevent@0__:del"
	a := newApp(t, single, 2)
	a.setPolicy(api.PolicyPatch{NotifyKeyspaceEvents: new("Eg")})
	c, node := a.subscriber(0, "SUBSCRIBE", channel), a.locate("k").node
	user, seen := probe.Locate(t, a.stack, a.tenant.Name).Placement.Databases[0].Events.Name, make(map[string]bool)
	for range rounds {
		c.Want("*[...", "UNSUBSCRIBE")
		c.Want("*[...", "SUBSCRIBE", channel)
		seen[strings.Fields(a.ask(node, "CLIENT", "LIST", "USER", user))[0]] = true
	}
	if len(seen) > rounds/10 {
		t.Errorf("the node has had %d connections for events", len(seen))
	}
}
