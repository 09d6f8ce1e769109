package protocol

import (
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// key returns a name that is on one node with the tenant's others.
func (a *app) key(name string) string { return "{" + a.tenant.Name + "}" + name }

func invalidation(key string) string { return fmt.Sprintf(`>["invalidate" *[%q]]`, key) }

// wantOnly writes to the unwanted keys and then to the wanted one. They share a
// node, so an invalidation for any other would come first.
func wantOnly(c *cache, writer *wire.Conn, wanted string, unwanted ...string) {
	for _, key := range append(unwanted, wanted) {
		writer.Want(":...", "INCR", key)
	}
	c.Want(invalidation(wanted))
}

func TestInvalidationGoesOnceToEachClientThatReadTheKey(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		k, other, writer := a.key("k"), a.key("other"), a.connect(1)
		first, second, far, bystander := a.cachingClient(0), a.cachingClient(0), a.cachingClient(1), a.cachingClient(0)
		for _, c := range []*cache{first, second, far} {
			c.Want("nil", "GET", k)
		}
		bystander.Want("nil", "GET", other)
		writer.Want(":1", "INCR", k)
		for _, c := range []*cache{first, second, far} {
			c.Want(invalidation(k))
		}
		first.Want("nil", "GET", other)
		wantOnly(first, writer, other, k)
		bystander.Want(invalidation(other))

		first.Want(`"2"`, "GET", k)
		first.Want("+OK", "CLIENT", "TRACKING", "OFF")
		first.Want(":3", "INCR", k)
		first.Want(`"3"`, "GET", k)
	})
}

func TestOptInTracksOnlyTheCommandAfterClientCaching(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c, writer := a.cachingClient(0, "OPTIN"), a.connect(1)
		c.run("GET "+a.key("before"), "CLIENT CACHING YES", "CLIENT TRACKINGINFO", "GET "+a.key("asked"), "GET "+a.key("after"))
		wantOnly(c, writer, a.key("asked"), a.key("before"), a.key("after"))

		c.readInTransaction(a.key("multi"))
		c.run("MULTI", "GET "+a.key("next"), "EXEC")
		wantOnly(c, writer, a.key("multi"), a.key("next"))
		c.Want("-ERR CLIENT CACHING NO is only valid...", "CLIENT", "CACHING", "NO")
	})
}

func TestOptOutTracksAllButTheCommandAfterClientCaching(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c := a.cachingClient(0, "OPTOUT")
		c.run("CLIENT CACHING NO", "GET "+a.key("spared"), "GET "+a.key("after"))
		wantOnly(c, a.connect(1), a.key("after"), a.key("spared"))
		c.Want("-ERR CLIENT CACHING YES is only valid...", "CLIENT", "CACHING", "YES")
	})
}

func TestNoLoopSparesOnlyTheClientsOwnWrites(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		own, theirs := a.key("own"), a.key("theirs")
		c, looping := a.cachingClient(0, "NOLOOP"), a.cachingClient(0)
		c.read(own, theirs)
		looping.read(own)
		c.Want(":1", "INCR", own)
		looping.Want(invalidation(own))
		wantOnly(c, a.connect(0), theirs)

		looping.read(own)
		looping.Want(":2", "INCR", own)
		looping.Want(invalidation(own))

		c.read(own, theirs)
		c.Want(":3", "INCR", own)
		c.read(own)
		c.run("MULTI", "INCR "+own, "EXEC")
		wantOnly(c, a.connect(1), theirs)
		a.awaitDedicated(0)
	})
}

func TestEveryKindOfReadIsTracked(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c, writer := a.cachingClient(0), a.connect(1)
		writer.Want(`"1-1"`, "XADD", a.key("stream"), "1-1", "f", "v")
		for key, commands := range map[string][]string{
			"split":   {"MGET a b c " + a.key("split")},
			"script":  {"EVAL return(redis.call('get',KEYS[1])) 1 " + a.key("script")},
			"sort":    {"SORT_RO " + a.key("sort")},
			"watched": {"WATCH " + a.key("watched"), "MULTI", "GET " + a.key("watched"), "EXEC"},
			"stream":  {"XREAD BLOCK 0 STREAMS " + a.key("stream") + " 0"},
		} {
			c.run(commands...)
			c.values[a.key(key)] = "read"
			writer.Want("+OK", "SET", a.key(key), "changed")
			c.awaitDropped(a.key(key))
		}
	})
}

func TestExpiryAndFlushInvalidate(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		k, writer := a.key("k"), a.connect(1)
		c, noLoop := a.cachingClient(0), a.cachingClient(0, "NOLOOP")
		writer.Want("+OK", "SET", k, "v", "PX", "100")
		c.read(k)
		c.awaitFresh(writer)
		a.await(writer, "nil", "GET", k)
		c.awaitFresh(writer)

		// Valkey tells even the client that flushed, whatever its options.
		writer.Want("+OK", "SET", k, "v")
		c.read(k)
		noLoop.read(k)
		noLoop.run("FLUSHDB")
		c.awaitDropped(k)
		noLoop.awaitDropped(k)

		a.setPolicy(api.PolicyPatch{SplitTransactions: new(true)})
		writer.Want("+OK", "SET", k, "v")
		noLoop.read(k)
		noLoop.run("MULTI", "FLUSHALL", "EXEC")
		noLoop.awaitDropped(k)
	})
}

// Each round ends with writes that race the reads, so an invalidation that came
// before the reply that it cancels would leave that reply cached for good.
func TestRacingWritersLeaveNoCacheStale(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		var keys, writes []string
		for i := range 12 {
			keys = append(keys, "race"+strconv.Itoa(i))
			writes = append(writes, "INCR "+keys[i])
		}
		plain, together, optIn, noLoop := a.cachingClient(0), a.cachingClient(0), a.cachingClient(0, "OPTIN"), a.cachingClient(1, "NOLOOP")
		writers := []*wire.Conn{a.connect(0), a.connect(1)}
		for round := range 40 {
			var racing errgroup.Group
			for _, writer := range writers {
				racing.Go(func() (err error) {
					for i := 0; i <= round%4 && err == nil; i++ {
						_, err = exchange(writer, writes...)
					}
					return err
				})
			}
			readers := []func(){
				func() { plain.read(keys...) }, func() { together.readTogether(keys...) },
				func() { optIn.readInTransaction(keys[round%len(keys)]) }, func() { noLoop.read(keys...) },
			}
			for i := range readers {
				readers[(round/4+i)%len(readers)]()
			}
			a.check(racing.Wait())
			for _, c := range []*cache{plain, together, optIn, noLoop} {
				c.awaitFresh(writers[0])
			}
		}
	})
}

func TestInvalidationWaitsBehindAReplyThatIsHeldUp(t *testing.T) {
	a := newApp(t, sharded, 3)
	slow, quick := a.tagOn("alpha"), a.tagOn("beta")
	c, witness, writer := a.cachingClient(0), a.cachingClient(0), a.connect(1)
	where := a.locate(quick)
	witness.read(quick)

	resume := a.stall(a.locate(slow).node)
	c.SendRaw(pipeline("SET "+slow+" v", "GET "+quick, "SET {"+quick+"}sent v"))
	a.await(writer, ":1", "EXISTS", "{"+quick+"}sent")
	a.check(where.node.DoIn(t.Context(), where.database, "SET", quick, "new").Error())
	witness.Want(invalidation(quick))
	resume()
	c.Want("+OK")
	c.Want("nil")
	c.values[quick] = "nil"
	c.reply()
	c.awaitDropped(quick)
}

func TestLostBackendConnectionInvalidatesEverything(t *testing.T) {
	t.Parallel()
	inEach(t, newApp, []snapshot.Mode{single, sharded}, []int{3}, func(a *app) {
		k, where := a.key("k"), a.locate(a.tenant.Name)
		clients := []*cache{a.cachingClient(0), a.cachingClient(1, "NOLOOP")}
		for _, c := range clients {
			c.read(k)
		}
		a.cut(where)
		for _, c := range clients {
			c.Want(`>["invalidate" nil]`)
			c.read(k)
		}
		writer := a.connect(0)
		writer.Want(":1", "INCR", k)
		for _, c := range clients {
			c.Want(invalidation(k))
		}
	})
}

func TestMissThatStandsForAFailedReadIsNotLeftInTheCache(t *testing.T) {
	a := newApp(t, sharded, 3)
	failing, healthy := a.tagOn("alpha"), a.tagOn("beta")
	c, writer, where := a.cachingClient(0), a.connect(0), a.locate(failing)
	writer.Want("+OK", "MSET", failing, "v", healthy, "v")
	a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(500)), PartialReads: new(snapshot.PartialNil)})

	resume := a.stall(where.node)
	c.Want("-TIMEOUT ...", "SET", "{"+failing+"}ahead", "v") // another client's write would be gone around
	c.readTogether(failing, healthy)
	resume()
	if c.values[failing] != "nil" {
		t.Fatalf("the stalled node gave %s", c.values[failing])
	}
	c.awaitDropped(failing)
}

func TestTrackingBoundIsForTheWholeTenant(t *testing.T) {
	t.Parallel()
	narrow, err := devtest.SharedStack(t).StartGateway(t.Context(), "--max-tracking-bytes", "8KiB")
	devtest.Check(t, err)
	t.Cleanup(func() { devtest.Check(t, narrow.Stop()) })
	a := newApp(t, single, 3).through(narrow)

	const clients, each, mostThatFit = 8, 50, 8 << 10 / 64
	keys := fill(a.connect(0), a.key(""), each)
	var caches []*cache
	for i := range clients {
		caches = append(caches, a.cachingClient(0, "NOLOOP"))
		caches[i].read(keys...)
	}
	cached := 0
	for _, c := range caches {
		c.run("PING")
		cached += len(c.values)
	}
	if cached == 0 || cached > mostThatFit {
		t.Fatalf("%d keys are cached, want 1 to %d", cached, mostThatFit)
	}
}
