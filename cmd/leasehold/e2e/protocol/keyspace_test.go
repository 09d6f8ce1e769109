package protocol

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

// scan returns the keys of a whole SCAN whose calls go to each gateway in turn.
// between, unless nil, is called with every cursor but the last.
func (a *app) scan(between func(cursor uint64), options ...string) (keys []string) {
	a.Helper()
	clients := []*wire.Conn{a.connect(0), a.connect(1)}
	for call, cursor := 0, "0"; call < 5000; call++ {
		page := clients[call%2].Want("*[...", append([]string{"SCAN", cursor}, options...)...)
		cursor, keys = page.Items[0].Text, append(keys, page.Items[1].Texts()...)
		// Clients in JavaScript and Lua read a cursor as floating point.
		n, err := strconv.ParseUint(cursor, 10, 53)
		if a.check(err); n == 0 {
			return keys
		}
		if between != nil {
			between(n)
		}
	}
	a.Fatal("the scan does not end")
	return nil
}

// distinct drops the repeats that SCAN is allowed.
func distinct(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }

func TestScanGivesEveryKeyWhicheverGatewayIsAsked(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(0)
		fill(a.neighbour().connect(0), "user:theirs", 50)
		a.wantSet(a.scan(nil), nil)

		users, tagged := fill(c, "user:", 300), fill(c, "{one}:", 200)
		c.Want(":1", "RPUSH", "user:list", "v")
		c.Want(":1", "RPUSH", "list", "v")
		users = append(users, "user:list")
		all := slices.Concat(users, tagged, []string{"list"})

		a.wantSet(a.scan(nil), all)
		a.wantSet(a.scan(nil, "COUNT", "100000"), all)
		a.wantSet(a.scan(nil, "MATCH", "user:*", "COUNT", "50"), users)
		a.wantSet(a.scan(nil, "COUNT", "30", "MATCH", "{one}*"), tagged)
		a.wantSet(a.scan(nil, "TYPE", "list", "COUNT", "50"), []string{"list", "user:list"})
		a.wantSet(a.scan(nil, "TYPE", "list", "MATCH", "user:*", "COUNT", "50"), []string{"user:list"})

		if page := c.Do("SCAN", "0", "COUNT", "20").Items[1]; len(page.Items) > 100 {
			a.Fatalf("COUNT 20 gave %d keys", len(page.Items))
		}
		c.Want("-ERR invalid cursor", "SCAN", "x")
		c.Want("-ERR syntax error", "SCAN", "0", "COUNT", "0")
		c.Want("-ERR syntax error", "SCAN", "0", "MATCH")
		for _, cursor := range []string{"1", "16383", "16384", "18446744073709551615"} {
			c.Want("*[...", "SCAN", cursor)
		}
	})
}

func TestWholeKeyspaceCommandsOverAFragmentedSlotMap(t *testing.T) {
	a := newApp(t, sharded, 2)
	c := a.connect(0)
	keys := fill(c, "k", 1000)
	// Each of these slots holds a key, and becomes a run of its own.
	for _, key := range keys[:6] {
		a.move(a.locate(key), moves()["key by key"])
	}
	alpha, edge := a.stack.Cluster("alpha"), engine.SlotRange{First: keyhash.Slots - 300, Last: keyhash.Slots - 1}
	from, err := alpha.Owner(t.Context(), edge.Last)
	a.check(err)
	a.check(alpha.MigrateSlots(t.Context(), edge, from, site{cluster: alpha, node: from}.elsewhere()))

	for _, a.protocol = range []int{2, 3} {
		// The second gateway has yet to hear of the moves when its first call comes.
		a.wantSet(a.scan(nil, "COUNT", "25"), keys)
		a.wantSet(a.scan(nil, "COUNT", "5000"), keys)
		a.wantSet(a.connect(1).Do("KEYS", "*").Texts(), keys)
	}
	c.Want(":1000", "DBSIZE")
	c.Want("+OK", "FLUSHDB")
	c.Want(":0", "DBSIZE")
}

func TestScanMissesNoKeyWhoseSlotMovesMeanwhile(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		c := a.connect(0)
		ahead := a.tagOn("beta")
		keys := slices.Concat(fill(c, "k", 200), fill(c, "{"+ahead+"}", 20))
		where, calls := a.locate(ahead), 0
		found := a.scan(func(uint64) {
			if calls++; calls == 1 {
				a.move(where, how)
			}
		})
		a.wantSet(distinct(found), keys)
	})
}

func TestScanFindsKeysOnBothSidesOfAMove(t *testing.T) {
	whenSharded(t, func(a *app) {
		c, where := a.connect(0), a.locate("k")
		keys := slices.Concat(fill(c, "{k}", 20), fill(c, "other", 50))
		m, _ := a.beginMove(where)
		a.check(m.MoveKeys(a.Context(), where.database, keys[:10]...))
		c.Want(":70", "DBSIZE")
		a.wantSet(c.Do("KEYS", "*").Texts(), keys)
		a.wantSet(distinct(a.scan(nil)), keys)
	})
}

func TestScanMissesNoKeyOfTheSlotThatItIsIn(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		keys, where, moved := fill(a.connect(0), "{k}", 200), a.locate("k"), false
		found := a.scan(func(cursor uint64) {
			if cursor%keyhash.Slots == uint64(where.slot) && !moved {
				a.move(where, how)
				moved = true
			}
		})
		if a.wantSet(distinct(found), keys); !moved {
			a.Fatal("no cursor was inside the slot")
		}
	})
}

func TestScanMissesNoKeyThatMovesBetweenItsCalls(t *testing.T) {
	// An early end finds the scan on the old node, and a late one on the new.
	for name, finishAt := range map[string]int{"the move ends early": 3, "the move ends late": 20} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, sharded, 2)
			keys, where, calls := fill(a.connect(0), "{k}", 300), a.locate("k"), 0
			m, finish := a.beginMove(where)
			found := a.scan(func(cursor uint64) {
				if cursor%keyhash.Slots != uint64(where.slot) {
					return
				}
				if calls++; calls < finishAt {
					a.check(m.MoveKeys(a.Context(), where.database, keys[calls*15:][:15]...))
				} else {
					finish()
				}
			})
			if a.wantSet(distinct(found), keys); calls < finishAt {
				t.Fatalf("only %d cursors were inside the slot", calls)
			}
		})
	}
}

func TestKeysSizeAndRandomKeyCoverTheTenantAndNothingElse(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(1)
		fill(a.neighbour().connect(0), "k:theirs", 100)
		c.Want(":0", "DBSIZE")
		c.Want("nil", "RANDOMKEY")
		c.Want("*[]", "KEYS", "*")

		var keys []string
		for _, cluster := range a.tenant.Clusters {
			keys = append(keys, fill(c, "k:{"+a.tagOn(cluster)+"}", 1)...)
		}
		unseen := slices.Clone(keys)
		for draws := 0; len(unseen) > 0; draws++ {
			key := c.Do("RANDOMKEY").Text
			if !slices.Contains(keys, key) || draws == 100 {
				a.Fatalf("draw %d gave %q; %q never came", draws, key, unseen)
			}
			unseen = slices.DeleteFunc(unseen, func(k string) bool { return k == key })
		}

		keys = append(keys, fill(c, "k:", 200)...)
		c.SendRaw(pipeline("SET last v", "DBSIZE", "KEYS l?s[t]"))
		c.Want("+OK")
		c.Want(":" + strconv.Itoa(len(keys)+1))
		c.Want(`*["last"]`)
		a.wantSet(c.Do("KEYS", "k:*").Texts(), keys)
	})
}

func TestFlushEmptiesOnlyTheCaller(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		b := a.neighbour()
		b.protocol = 3
		c, theirs := a.connect(0), b.cachingClient(0)
		fill(theirs.Conn, "k", 100)
		theirs.read(b.key("cached"))

		for i, flush := range []string{"FLUSHDB", "FLUSHALL", "FLUSHDB ASYNC", "FLUSHALL SYNC"} {
			fill(c, "k", []int{2500, 60}[min(i, 1)]) // the first is more than one page
			c.SendRaw(pipeline("SET before v", flush, "SET after v"))
			for range 3 {
				c.Want("+OK")
			}
			c.Want(`*["after"]`, "KEYS", "*")
		}
		c.Want("-ERR syntax error", "FLUSHALL", "NOW")
		c.Want(":1", "DBSIZE")
		// An invalidation would come in place of this reply.
		theirs.Want(":100", "DBSIZE")
	})
}

func TestKeysOverAMillionIsWholeOrAClearError(t *testing.T) {
	const million, batch = 1_000_000, 50_000
	for _, a := range []*app{newApp(t, single, 2), newApp(t, sharded, 3)} {
		a = a.withOwnGateway()
		a.setMemory(192 << 20)
		// A node fills itself far sooner than the gateway could be sent the keys.
		tags := []string{"k"}
		if a.tenant.Mode == sharded {
			tags = []string{a.tagOn("alpha"), a.tagOn("beta")}
		}
		c := a.connect(0)
		for first := 0; first < million; first += batch {
			tag := tags[first/batch%len(tags)]
			where := a.locate(tag)
			a.check(where.node.DoIn(t.Context(), where.database, "EVAL",
				`local format, words = KEYS[1] .. '%032d', {}
				for from = ARGV[1], ARGV[1] + ARGV[2] - 1, 500 do
					for i = 1, 500 do words[2 * i - 1], words[2 * i] = format:format(from + i - 1), '1' end
					redis.call('mset', unpack(words))
				end
				return 1`,
				"1", "{"+tag+"}", strconv.Itoa(first), strconv.Itoa(batch)).Error())
		}
		c.Want(":1000000", "DBSIZE")

		a.wantMemoryBounded(func() {
			if reply := c.Do("KEYS", "*"); reply.Kind == '-' {
				a.wantWords(reply, "too many keys", "SCAN")
			} else if n := len(distinct(reply.Texts())); n != million {
				t.Fatalf("%d of the keys came", n)
			}
		})
		if n := len(c.Do("KEYS", "*"+strings.Repeat("7", 3)).Items); n != million/1000 {
			t.Fatalf("a narrow pattern gave %d keys", n)
		}
		// This spares tenantd a wipe key by key, which would slow the tests that follow.
		for _, tag := range tags {
			where := a.locate(tag)
			a.check(where.node.DoIn(t.Context(), where.database, "FLUSHDB", "ASYNC").Error())
		}
		_, err := a.stack.API.DeleteTenant(t.Context(), a.tenant.Name)
		a.check(err)
	}
}
