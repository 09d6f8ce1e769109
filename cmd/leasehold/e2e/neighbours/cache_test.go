package neighbours

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

const hot = "{h}ot"

// cached is a tenant whose key hot is kept hot, and so cached, on a gateway.
type cached struct {
	t       *testing.T
	gateway *devstack.Gateway
	tenant  api.CreatedTenant
	reader  *wire.Conn
}

func newCached(t *testing.T, cluster string, protocol int) cached {
	stack, config := devtest.SharedStack(t), roomy(cluster)
	config.Policy.HotKeyCache = new(true)
	c := cached{t: t, gateway: stack.Gateways[0], tenant: devtest.Tenant(t, stack, config)}
	c.reader = wire.SignIn(t, c.gateway.Addr, c.tenant.Credential, protocol)
	c.reader.Want("+OK", "SET", hot, "first")
	c.await(c.reader, `"first"`)
	return c
}

func (c cached) hits() float64 { return metric(c.t, c.gateway, c.tenant, "cached_replies_total") }

// await returns once the cache gives a client the reply.
func (c cached) await(client *wire.Conn, reply string) {
	c.t.Helper()
	devtest.Eventually(c.t, func() error {
		before := c.hits()
		if repeat(client, 50, reply, "GET", hot) != 50 || c.hits() < before+50 {
			return fmt.Errorf("the cache does not give %s", reply)
		}
		return nil
	})
}

func TestNodeSeesFewOfACachedKeysReadsUntilThePolicyIsOff(t *testing.T) {
	stack, c := devtest.SharedStack(t), newCached(t, "alpha", 2)
	node := probe.Locate(t, stack, c.tenant.Name).Holder(t, hot).Node
	before, reads := devtest.Calls(t, "GET", node), 0
	for began := time.Now(); time.Since(began) < 2500*time.Millisecond || reads < 5000; reads++ { // entries last a second
		c.reader.Want(`"first"`, "GET", hot)
	}
	seen := devtest.Calls(t, "GET", node) - before
	if t.Logf("the node saw %d of %d reads", seen, reads); seen*20 >= reads {
		t.Error("that is a twentieth or more")
	}

	devtest.SetPolicy(t, stack, c.tenant, api.PolicyPatch{HotKeyCache: new(false)})
	devtest.Eventually(t, func() error {
		before := devtest.Calls(t, "GET", node)
		if repeat(c.reader, 100, `"first"`, "GET", hot) != 100 || devtest.Calls(t, "GET", node) < before+100 {
			return errors.New("the node does not see every read")
		}
		return nil
	})
}

// An entry would lapse after a second anyway. One that was read after the last
// write, and is gone within half of that, was invalidated.
func TestWriteThroughAnotherGatewayInvalidatesTheCache(t *testing.T) {
	stack, c := devtest.SharedStack(t), newCached(t, "alpha", 3)
	writer, round := signIn(t, anotherGateway(t, stack), c.tenant), 0
	devtest.Eventually(t, func() error {
		round++
		began, old, fresh := time.Now(), fmt.Sprint("old", round), fmt.Sprint("new", round)
		writer.Want("+OK", "SET", hot, old)
		c.await(c.reader, strconv.Quote(old))
		writer.Want("+OK", "SET", hot, fresh)
		awaitReply(t, c.reader, strconv.Quote(fresh), "GET", hot)
		if took := time.Since(began); took > 500*time.Millisecond {
			return fmt.Errorf("that took %v", took)
		}
		return nil
	})
}

func TestCachedKeyIsNotServedPastItsExpiryAndReadsAsEachProtocolsNull(t *testing.T) {
	const life = 400 * time.Millisecond
	c := newCached(t, "solo-1", 2)
	c.reader.Want("+OK", "SET", hot, "brief", "PX", strconv.FormatInt(life.Milliseconds(), 10))
	for expiry := time.Now().Add(life + 2*time.Millisecond); time.Now().Before(expiry); {
		c.reader.Do("GET", hot)
	}
	c.reader.Want("nil", "GET", hot)
	for protocol, kind := range map[int]byte{2: '$', 3: '_'} {
		client := wire.SignIn(t, c.gateway.Addr, c.tenant.Credential, protocol)
		if c.await(client, "nil"); client.Do("GET", hot).Kind != kind {
			t.Errorf("RESP%d gets the other protocol's null", protocol)
		}
	}
	c.reader.Want(":1", "LPUSH", hot, "element")
	c.reader.Want("-WRONGTYPE...", "GET", hot)
}

// readInBackground keeps the cache refilling until the test ends.
func (c cached) readInBackground() {
	var readers sync.WaitGroup
	c.t.Cleanup(readers.Wait)
	for range 2 {
		client := signIn(c.t, c.gateway, c.tenant)
		readers.Go(func() {
			for client.TryWrite(wire.Encode("GET", hot)) == nil {
				if _, err := client.TryRead(); err != nil {
					return
				}
				time.Sleep(200 * time.Microsecond)
			}
		})
	}
}

func TestClientReadsItsOwnWritesOfACachedKey(t *testing.T) {
	const undeclared = `return redis.call('set', '{h}' .. 'ot', ARGV[1])`
	// Each leaves VALUE in the key, or if it has none, deletes the key.
	writes := [][][]string{
		{{"SET", hot, "VALUE"}},
		{{"MSET", "elsewhere", "v", hot, "VALUE"}},
		{{"MULTI"}, {"SET", hot, "VALUE"}, {"EXEC"}},
		{{"WATCH", hot}, {"MULTI"}, {"SET", hot, "VALUE"}, {"EXEC"}},
		{{"EVAL", undeclared, "1", "{h}other", "VALUE"}},
		{{"MULTI"}, {"EVAL", undeclared, "1", "{h}other", "VALUE"}, {"EXEC"}},
		{{"SET", "{h}source", "VALUE"}, {"RENAME", "{h}source", hot}},
		{{"SET", "{h}source", "VALUE"}, {"COPY", "{h}source", hot, "REPLACE"}},
		{{"GETDEL", hot}},
		{{"PEXPIREAT", hot, "1"}},
		{{"FLUSHDB"}},
	}
	for cluster, protocol := range map[string]int{"alpha": 2, "solo-1": 3} {
		t.Run(cluster, func(t *testing.T) {
			t.Parallel()
			c := newCached(t, cluster, protocol)
			c.readInBackground()
			client, before := c.reader, c.hits()
			for round := range 8 * len(writes) {
				client.Want("+OK", "SET", hot, "stale")
				time.Sleep(15 * time.Millisecond) // lets the cache fill, as hits shows in the end
				commands, value, want := writes[round%len(writes)], fmt.Sprint("v", round), "nil"
				var pipeline string
				for _, command := range commands {
					words := make([]string, len(command))
					for i, word := range command {
						if words[i] = word; word == "VALUE" {
							words[i], want = value, strconv.Quote(value)
						}
					}
					pipeline += wire.Encode(words...)
				}
				pipelined := round/len(writes)%2 == 0
				if pipelined {
					pipeline += wire.Encode("GET", hot)
				}
				client.SendRaw(pipeline)
				for range commands {
					if reply := client.Next().String(); strings.Contains(reply, "-") {
						t.Fatalf("%q: %s", commands, reply)
					}
				}
				if pipelined {
					client.Want(want)
				}
				if fresh := repeat(client, 20, want, "GET", hot); fresh != 20 {
					t.Fatalf("after %q, %d of 20 reads gave %s", commands, fresh, want)
				}
			}
			if c.hits() == before {
				t.Error("the cache answered nothing meanwhile")
			}
		})
	}
}

func TestRacingClientsEachReadTheirOwnIncrements(t *testing.T) {
	c := newCached(t, "solo-1", 2)
	c.reader.Want("+OK", "SET", hot, "0")
	c.readInBackground()
	var clients sync.WaitGroup
	defer clients.Wait()
	for _, increment := range [][]string{{"INCR", hot}, {"INCRBY", hot, "2"}, {"EVAL", "return redis.call('incr', ARGV[1])", "0", hot}} {
		client := signIn(t, c.gateway, c.tenant)
		number := func(words ...string) int {
			err := client.TryWrite(wire.Encode(words...))
			reply, readErr := client.TryRead()
			n, parseErr := strconv.Atoi(reply.Text)
			if err := errors.Join(err, readErr, parseErr); err != nil {
				t.Errorf("%q: %v", words, err)
			}
			return n
		}
		clients.Go(func() {
			for i := 0; i < 150 && !t.Failed(); i++ {
				if wrote, read := number(increment...), number("GET", hot); read < wrote {
					t.Errorf("%q gave %d, and GET then %d", increment, wrote, read)
				}
				time.Sleep(time.Duration(i%8) * time.Millisecond)
			}
		})
	}
}

func TestWatchingAndTrackingClientsBypassTheCache(t *testing.T) {
	c := newCached(t, "solo-1", 2)
	watcher, tracker := signIn(t, c.gateway, c.tenant), wire.SignIn(t, c.gateway.Addr, c.tenant.Credential, 3)
	watcher.Want("+OK", "WATCH", hot)
	tracker.Want("+OK", "CLIENT", "TRACKING", "ON")
	c.await(c.reader, `"first"`)
	before := c.hits()
	watcher.Want(`"first"`, "GET", hot)
	tracker.Want(`"first"`, "GET", hot)
	if hits := c.hits() - before; hits != 0 {
		t.Errorf("the cache answered %.0f of them", hits)
	}
	c.reader.Want("+OK", "SET", hot, "second")
	tracker.Want(`>["invalidate" *["{h}ot"]]`)
	watcher.Want("+OK", "UNWATCH")
	c.await(watcher, `"second"`)
}
