package protocol

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// kinds has, for each kind of key, the commands that make one, read it and change it. K stands for its name.
func kinds() map[string][3]string {
	long := strings.Repeat("x", 100) // makes a hash or a set a hash table
	var fields string
	for i := range 130 {
		fields += fmt.Sprintf(" f%d %s%d", i, long, i)
	}
	return map[string][3]string{
		"absent":       {"DEL K", "GET K", "SET K new"},
		"string":       {"SET K v", "GET K", "APPEND K w"},
		"deleted":      {"SET K v", "EXISTS K", "DEL K"},
		"expiry":       {"SET K v EX 1000", "GET K", "EXPIRE K 2000"},
		"type":         {"SET K 1", "TYPE K", "DEL K;RPUSH K 1"},
		"list":         {"RPUSH K a b", "LRANGE K 0 -1", "LSET K 0 c"},
		"hash":         {"HSET K f v", "HGET K f", "HSET K g w"},
		"wide hash":    {"HSET K" + fields, "HGETALL K", "HSET K f7 new"},
		"field expiry": {"HSET K f v;HEXPIRE K 1000 FIELDS 1 f", "HGET K f", "HEXPIRE K 2000 FIELDS 1 f"},
		"set":          {"SADD K 1 2", "SMEMBERS K", "SREM K 1"},
		"wide set":     {"SADD K" + fields, "SISMEMBER K f1", "SREM K f2"},
		"sorted set":   {"ZADD K 1 a 2 " + long, "ZSCORE K a", "ZINCRBY K 1 a"},
		"split":        {"SET K v", "MGET a b K c", "SET K w"},
		"transaction":  {"SET K v", "MULTI;PTTL K;GET K;EXEC", "SET K w"},
	}
}

func about(key, commands string) []string {
	return strings.Split(strings.ReplaceAll(commands, " K", " "+key), ";")
}

// writer returns a client that fails the test at an error.
func (a *app) writer(gateway int) *cache {
	return &cache{Conn: a.connect(gateway), app: a, values: make(map[string]string)}
}

// beside returns a tenant whose keys are on the same nodes as keys of the same name of a's.
func (a *app) beside() *app {
	return borrowApp(a.T, api.NewTenant{Mode: a.tenant.Mode, Clusters: a.tenant.Clusters}, a.protocol)
}

func onOneCluster(t *testing.T, test func(*app)) {
	for _, mode := range []snapshot.Mode{single, sharded} {
		t.Run(string(mode), func(t *testing.T) {
			tenant := inMode(mode)
			tenant.Clusters = tenant.Clusters[:1]
			test(borrowApp(t, tenant, 3))
		})
	}
}

// wantSilence has another client change a key that c has read, and wants that to be the next thing
// that c hears of. Keys are checked in the order of their hints, except for one that rests, so it
// waits for the longest rest first.
func (c *cache) wantSilence(writer *wire.Conn) {
	c.app.Helper()
	time.Sleep(300 * time.Millisecond)
	last := c.app.key("last")
	c.Send("GET", last)
	if got := c.Next(); got.Kind == '>' {
		c.app.Fatalf("got %s", got)
	}
	wantOnly(c, writer, last)
}

func TestTrackingClientHearsOfItsTenantsWritesAndNotOfANeighbours(t *testing.T) {
	t.Parallel()
	for _, scripts := range []bool{true, false} {
		t.Run(fmt.Sprint("scripts ", scripts), func(t *testing.T) {
			onOneCluster(t, func(a *app) {
				if !scripts {
					a.setPolicy(api.PolicyPatch{Scripts: &scripts})
				}
				own, neighbour := a.writer(1), a.beside().writer(0)
				clients := []*cache{a.cachingClient(0), a.cachingClient(1), a.cachingClient(0, "NOLOOP")}
				key := func(name string) string { return a.key(strings.ReplaceAll(name, " ", "-")) }
				for name, kind := range kinds() {
					own.run(about(key(name), kind[0])...)
					for _, c := range clients {
						c.run(about(key(name), kind[1])...)
						c.values[key(name)] = "read"
					}
				}
				for name, kind := range kinds() {
					for _, commands := range []string{kind[0], kind[2], "PEXPIRE K 1", "SET K theirs", "DEL K", "SET K theirs"} {
						neighbour.run(about(key(name), commands)...)
						own.run(about(key(name), kind[1])...) // Reads go on resizing a hash table.
					}
				}
				neighbour.run("FLUSHDB")
				for _, c := range clients {
					if c.wantSilence(own.Conn); len(c.values) != len(kinds()) {
						a.Fatalf("only these are still cached: %v", c.values)
					}
				}
				for name, kind := range kinds() {
					own.run(about(key(name), kind[2])...)
					for _, c := range clients {
						c.Want(invalidation(key(name)))
					}
				}
			})
		})
	}
}

func TestNeighbourThatNeverStopsWritingIsNotHeardAndLeavesNoCacheStale(t *testing.T) {
	t.Parallel()
	onOneCluster(t, func(a *app) {
		quiet, busy, neighbour := a.key("quiet"), a.key("busy"), a.beside().connect(0)
		stop := a.repeat(func(int) error {
			_, err := exchange(neighbour, "INCR "+quiet, "INCR "+busy)
			return err
		})
		defer stop()
		c, noLoop, writer := a.cachingClient(0), a.cachingClient(0, "NOLOOP"), a.connect(1)
		for range 300 {
			c.Want("nil", "GET", quiet)
			noLoop.Want("nil", "GET", quiet)
			noLoop.Want(`"...`, "INCRBYFLOAT", busy, "1")
			noLoop.Want(`"...`, "GET", busy)
		}
		c.wantSilence(writer)
		noLoop.wantSilence(writer)

		// The value comes back to what the first client has, with the second reading in between.
		for range 10 {
			writer.Want("+OK", "SET", busy, "A")
			c.read(busy)
			writer.Want("+OK", "SET", busy, "B")
			noLoop.read(busy)
			writer.Want("+OK", "SET", busy, "A")
			c.awaitFresh(writer)
			noLoop.awaitFresh(writer)
		}
	})
}

func TestCheckOfAKeyLeavesItIdleAndCostsNoQuota(t *testing.T) {
	t.Parallel()
	onOneCluster(t, func(a *app) {
		k, where := a.key("k"), a.locate(a.tenant.Name)
		c, own, neighbour := a.cachingClient(0), a.connect(1), a.beside().connect(1)
		own.Want("+OK", "SET", k, "v")
		c.read(k)
		idle := func() int64 {
			seconds, err := where.node.DoIn(a.Context(), where.database, "OBJECT", "IDLETIME", k).AsInt64()
			a.check(err)
			return seconds
		}
		operations := fmt.Sprintf("leasehold_gateway_operations_total{tenant=%q}", a.tenant.Name)
		before := a.metric(operations)
		devtest.Eventually(a.T, func() error {
			if neighbour.Want(":...", "INCR", k); idle() < 2 {
				return fmt.Errorf("the key has been idle for %d s", idle())
			}
			return nil
		})
		if after := a.metric(operations); before == 0 || after != before {
			a.Errorf("the tenant's operations went from %v to %v", before, after)
		}
		c.wantSilence(own)
	})
}

func TestKeyTooLargeToCompareIsInvalidatedWithItsReply(t *testing.T) {
	t.Parallel()
	onOneCluster(t, func(a *app) {
		text, set, grown := a.key("text"), a.key("set"), a.key("grown")
		c, own, neighbour := a.cachingClient(0), a.connect(1), a.beside().connect(1)
		members := []string{"SADD", set}
		for i := range 5000 {
			members = append(members, "m"+strconv.Itoa(i))
		}
		own.Want(":5000", members...)
		own.Want(":...", "SETRANGE", text, "300000", "v")
		for _, key := range []string{text, set} {
			c.Want(":1", "EXISTS", key)
			c.Want(invalidation(key))
			neighbour.Want("+OK", "SET", key, "theirs")
		}
		c.wantSilence(own)

		c.read(grown)
		own.Want(":...", "SETRANGE", grown, "300000", "v")
		c.Want(invalidation(grown))
	})
}

func TestATrackedReplyOfMegabytesKeepsItsPlaceInAPipeline(t *testing.T) {
	t.Parallel()
	onOneCluster(t, func(a *app) {
		k, c, value := a.key("k"), a.cachingClient(0), strings.Repeat("v", 2<<20)
		a.connect(1).Want("+OK", "SET", k, value)
		c.SendRaw(wire.Encode("GET", k) + wire.Encode("PING"))
		if got := c.Next(); got.Text != value {
			a.Errorf("got %.80s", got)
		}
		rest := []string{c.Next().String(), c.Next().String()}
		if !slices.Contains(rest, "+PONG") || !slices.Contains(rest, invalidation(k)) {
			a.Errorf("then came %q", rest)
		}
	})
}

// Its groups change with no word from the node, so a neighbour's write would be what brought that to light.
func TestStreamIsInvalidatedWithItsReply(t *testing.T) {
	t.Parallel()
	onOneCluster(t, func(a *app) {
		k, c, own, neighbour := a.key("k"), a.cachingClient(0), a.writer(1), a.beside().connect(1)
		own.run(about(k, "XADD K 1-1 f v")...)
		c.Want(":1", "XLEN", k)
		c.Send("PING")
		c.Want(invalidation(k))
		c.Want("+PONG")
		own.run(about(k, "XGROUP CREATE K g 0;XREADGROUP GROUP g c STREAMS K >")...)
		neighbour.Want("+OK", "SET", k, "theirs")
		c.wantSilence(own.Conn)
	})
}

// HLEN counts a field that has expired until the node removes it, which it does ten times a second.
func TestLengthThatCountsAnExpiredFieldIsInvalidated(t *testing.T) {
	t.Parallel()
	a := newApp(t, single, 3)
	c, own := a.cachingClient(0), a.writer(0)
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		own.run(about(key, "HSET K brief v lasting v;HPEXPIRE K 1 FIELDS 1 brief")...)
		time.Sleep(2 * time.Millisecond)
		if c.run("HLEN "+key).String() == ":2" {
			c.values[key] = "2"
			c.awaitDropped(key)
		}
	}
}

// A digest can be slow, so the first goes to its node alone, which a plain read never does.
func TestTrackedReadsAreAdmittedToTheirNode(t *testing.T) {
	for name, read := range map[string]string{"whole": "GET K", "split": "MGET other K", "split in a transaction": "MULTI;EXISTS other K;EXEC"} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, sharded, 3)
			tag := a.tagOn("alpha")
			read = strings.ReplaceAll(read, "other", a.tagOn("beta"))
			c := a.cachingClient(0)
			a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(1000)), SplitTransactions: new(true)})
			a.stall(a.locate(tag).node)
			commands := slices.Concat([]string{"SET " + tag + " v"}, about("{"+tag+"}first", read), about("{"+tag+"}second", read))
			c.SendRaw(pipeline(commands...))
			var last wire.Value
			for answered := 0; answered < len(commands); {
				if reply := c.Next(); reply.Kind != '>' {
					last, answered = reply, answered+1
				}
			}
			a.wantWords(last, "UNAVAILABLE", "yet to answer the tenant's earlier commands")
		})
	}
}

func TestDigestsOfOneCommandAreBounded(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c, own := a.cachingClient(0), a.connect(1)
		var heavy []string
		for i := range 1500 {
			heavy = append(heavy, "heavy"+strconv.Itoa(i))
			own.Send("SETRANGE", heavy[i], "4000", "v")
		}
		for range heavy {
			own.Want(":4001")
		}
		for most, keys := range map[int][]string{(4 << 20) / 4000: heavy, 0: fill(own, "light", 5000)} {
			clear(c.values)
			c.readTogether(keys...)
			if c.run("PING"); len(c.values) > most {
				a.Errorf("%d of %d keys are cached, want at most %d", len(c.values), len(keys), most)
			}
		}
	})
}

func TestTrackedReadGoesOnWhenItsNodeDeniesScriptsBeforeTheGatewayKnows(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: "standalone"}}})
	a := appOn(t, stack, api.NewTenant{Mode: single, Clusters: []string{"solo"}}, 3)
	c, node := a.cachingClient(0), stack.Cluster("solo").Primaries()[0]
	c.run(slices.Repeat([]string{"SET k v"}, 20)...) // These earn the retry.
	a.check(stack.Tenantd.Stop())                    // It would put the rule right.
	user := regexp.MustCompile(`cmd=set user=(\S+)`).FindStringSubmatch(a.ask(node, "CLIENT", "LIST"))[1]
	a.ask(node, "ACL", "SETUSER", user, "-eval_ro")
	c.Want(`"v"`, "GET", "k")
	c.Want(invalidation("k"))
}

func TestNodeIsAskedAboutItsSlotsOnlyWhileKeysAreCached(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "own", Kind: "cluster"}}})
	a := appOn(t, stack, api.NewTenant{Mode: sharded, Clusters: []string{"own"}}, 3)
	c, node := a.cachingClient(0), a.locate("k").node
	asked := func() int {
		_, after, _ := strings.Cut(a.ask(node, "INFO", "commandstats"), "cmdstat_cluster|nodes:calls=")
		text, _, _ := strings.Cut(after, ",")
		count, err := strconv.Atoi(text)
		a.check(err)
		return count
	}
	c.read("k")
	a.check(c.Close())
	devtest.Eventually(t, func() error {
		before := asked()
		time.Sleep(1500 * time.Millisecond)
		if count := asked() - before; count > 0 {
			return fmt.Errorf("the node was asked %d times", count)
		}
		return nil
	})
}

func TestNodesFullTrackingTableAndItsFlushesAreNotHeard(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: "standalone"}}})
	a := appOn(t, stack, api.NewTenant{Mode: single, Clusters: []string{"solo"}}, 3)
	node := stack.Cluster("solo").Primaries()[0]
	a.ask(node, "CONFIG", "SET", "tracking-table-max-keys", "100")
	c, own := a.cachingClient(0), a.connect(0)
	keys := fill(own, "k", 20)
	c.read(keys...)
	other := appOn(t, stack, api.NewTenant{Mode: single, Clusters: []string{"solo"}}, 3)
	for i := range 10 {
		neighbour := other.cachingClient(0)
		neighbour.read(fill(neighbour.Conn, "theirs"+strconv.Itoa(i), 100)...)
		a.check(neighbour.Close())
	}
	a.check(node.DoIn(t.Context(), 900, "FLUSHDB").Error())
	c.wantSilence(own)
	for _, key := range keys {
		own.Want("+OK", "SET", key, "new")
		c.Want(invalidation(key))
	}
}

func TestOwnWriteIsInvalidatedBeforeTheNextReply(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		k, c, other := a.key("k"), a.cachingClient(0), a.cachingClient(0)
		for _, write := range []string{"INCR K", "MSET a 1 K 7", "MULTI;INCR K;EXEC", "EVAL return(redis.call('incr',KEYS[1])) 1 K"} {
			c.read(k)
			other.read(k)
			c.run(about(k, write)...)
			c.run("PING")
			if other.run("PING"); len(c.values)+len(other.values) > 0 {
				a.Errorf("after %s the clients have %v and %v", write, c.values, other.values)
			}
		}
		c.run(about(k, "SET K A;MULTI;SET K B;GET K;SET K A;EXEC")...)
		c.Want(invalidation(k))
	})
}

func TestKeyCachedAsAbsentIsInvalidatedWhileItsSlotIsMoving(t *testing.T) {
	a := newApp(t, sharded, 3)
	c, writer, where := a.cachingClient(0), a.connect(1), a.locate("k")
	c.read("{k}absent")
	a.beginMove(where)
	writer.Want("+OK", "SET", "{k}absent", "new")
	c.awaitDropped("{k}absent")
}

func TestFirstRunOfAScriptInvalidatesNothing(t *testing.T) {
	t.Parallel()
	inRESP3(t, func(a *app) {
		c := a.cachingClient(0)
		c.read(a.key("k"))
		c.Want("nil", "EVAL", "return redis.call('get', KEYS[1]) -- "+a.tenant.Name, "1", a.key("script"))
		wantOnly(c, a.connect(1), a.key("script"))
	})
}
