package tracking

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"example.com/leasehold/gateway/resp"
)

const roomy = 1 << 20

// described returns the script's reply for keys that hold these values.
func described(values ...int) []byte {
	reply := resp.AppendArray(nil, 2*len(values))
	for _, value := range values {
		reply = resp.AppendInt(resp.AppendBulk(reply, strconv.FormatInt(int64(value), 16)), 1)
	}
	return reply
}

// answering returns a table whose checks find every key to hold value.
func answering(t *testing.T, maxBytes, value int) (_ *Table, checks *atomic.Int64) {
	checks = new(atomic.Int64)
	table := NewTable(maxBytes, nil, func(round []Check) {
		for _, check := range round {
			checks.Add(1)
			check.Observed(nil, described(value))
		}
	})
	t.Cleanup(table.Close)
	return table, checks
}

// listener is a client, with the pushes that it got.
type listener struct {
	*Client
	pushes []string
}

func join(table *Table) *listener {
	l := new(listener)
	l.Client = table.Join(l)
	return l
}

func (l *listener) Push(push []byte) { l.pushes = append(l.pushes, string(push)) }

// read finds each key to hold 0.
func (l *listener) read(keys ...string) {
	for _, key := range keys {
		l.Note([][]byte{[]byte(key)}, nil, Request{Keys: 1}).Observed(described(0), described(0))
	}
}

func (l *listener) want(t *testing.T, pushes ...string) {
	t.Helper()
	time.Sleep(time.Second)
	synctest.Wait()
	if !slices.Equal(l.pushes, pushes) {
		t.Fatalf("got %q, want %q", l.pushes, pushes)
	}
}

func invalidation(key string) string {
	return fmt.Sprintf(">2\r\n$10\r\ninvalidate\r\n*1\r\n$%d\r\n%s\r\n", len(key), key)
}

func hint(table *Table, key string) { table.Pushed([]byte(invalidation(key))) }

func TestOnlyAKeysReadersHearOfItAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 1)
		both, one, none := join(table), join(table), join(table)
		both.read("a", "a", "")
		one.read("")
		none.read("c")
		table.Pushed(Invalidate([]byte("a"), []byte("unread"), []byte("")))
		hint(table, "a")
		both.want(t, invalidation("a"), invalidation(""))
		one.want(t, invalidation(""))
		none.want(t)
	})
}

func TestNoteKeepsNoneOfTheCallersBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 1)
		l, key := join(table), []byte("a")
		observer := l.Note([][]byte{key}, nil, Request{Keys: 1})
		key[0] = 'b'
		observer.Observed(described(0), described(0))
		hint(table, "a")
		l.want(t, invalidation("a"))
	})
}

func TestLossEmptiesEveryCacheThatHoldsAnything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 1)
		active, idle := join(table), join(table)
		active.read("a")
		table.Lost()
		table.Lost()
		hint(table, "a")
		active.read("b")
		table.Pushed([]byte(InvalidateAll))
		active.want(t, InvalidateAll, invalidation("b"))
		idle.want(t)
	})
}

func TestOtherPushesAreIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 1)
		l := join(table)
		l.read("a")
		for _, push := range []string{">0\r\n", ">1\r\n$10\r\ninvalidate\r\n", ">2\r\n$5\r\nother\r\n*1\r\n$1\r\na\r\n", invalidate + ":1\r\n"} {
			table.Pushed([]byte(push))
		}
		l.want(t)
	})
}

func TestClosedClientHearsNothingAndTheLastOneFreesTheTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, checks := answering(t, roomy, 1)
		gone, staying := join(table), join(table)
		gone.read("a", "b")
		staying.read("a", "c")
		gone.Close()
		hint(table, "a")
		hint(table, "b")
		gone.want(t)
		staying.want(t, invalidation("a"))

		staying.Close()
		if table.bytes != 0 || len(table.entries) != 0 || checks.Load() != 1 {
			t.Fatalf("%d bytes and %d keys are left, after %d checks", table.bytes, len(table.entries), checks.Load())
		}
	})
}

func TestKeyOverTheBoundIsInvalidatedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, entryOverhead, 0)
		l := join(table)
		l.read("a")
		l.want(t, invalidation("a"))
	})
}

func TestKeyThatANeighbourKeepsWritingIsSeldomChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, checks := answering(t, roomy, 0)
		l := join(table)
		l.read("a")
		for range 10_000 {
			hint(table, "a")
			time.Sleep(time.Millisecond)
		}
		l.want(t)
		if least := int64(10 * time.Second / maxBackoff); checks.Load() < least || checks.Load() > least+20 {
			t.Errorf("there were %d checks in 10 s", checks.Load())
		}
	})
}

func TestNeighbourThatKeepsWritingManyOfTheSameNamesIsNotHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const names, lasting = 1500, 30 * time.Second
		table, checks := answering(t, roomy, 0)
		l := join(table)
		for i := range names {
			l.read(strconv.Itoa(i))
		}
		l.Note([][]byte{[]byte("changed")}, nil, Request{Keys: 1}).Observed(described(1), described(1))
		for began := time.Now(); time.Since(began) < lasting; time.Sleep(50 * time.Millisecond) {
			for i := range names {
				hint(table, strconv.Itoa(i))
			}
		}
		hint(table, "changed")
		l.want(t, invalidation("changed"))
		if most := int64((checkBurst + (lasting+maxCheckDelay)/checkRefillDivisor) / digestTime(1)); checks.Load() > most {
			t.Errorf("there were %d checks, want at most %d", checks.Load(), most)
		}
	})
}

func TestClientThatHasEmptiedItsCacheLeavesTheTableUnusedUntilItReadsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 0)
		l, other := join(table), join(table)
		l.read("a")
		if l.Emptied(); table.InUse() {
			t.Error("the table is in use")
		}
		l.read("a")
		other.read("b")
		l.Emptied()
		l.read("a")
		table.Lost()
		l.want(t, InvalidateAll)
	})
}

func TestChecksThatFindNoChangeAreBoundedAndThoseThatDoAreNot(t *testing.T) {
	for value, want := range []func(pushes []string) bool{
		func(pushes []string) bool { return slices.Equal(pushes, []string{InvalidateAll}) },
		func(pushes []string) bool { return len(pushes) == 50_000 },
	} {
		synctest.Test(t, func(t *testing.T) {
			table, _ := answering(t, 1<<30, value)
			l := join(table)
			for i := range 50_000 {
				l.read(strconv.Itoa(i))
			}
			for i := range 50_000 {
				hint(table, strconv.Itoa(i))
				time.Sleep(200 * time.Microsecond)
			}
			time.Sleep(time.Second)
			if synctest.Wait(); !want(l.pushes) {
				t.Errorf("with value %d there were %d pushes", value, len(l.pushes))
			}
		})
	}
}

// model is a node and the connections to it, on which a test chooses when each thing happens.
type model struct {
	table  *Table
	values map[string]int
	// tracking has the connections that will get a hint of each key.
	tracking map[string][]*connection
	checks   connection
}

// connection runs its calls in order, and delivers their replies and its hints in order.
type connection struct{ sent, arriving []func() }

func step(queue *[]func()) bool {
	if len(*queue) == 0 {
		return false
	}
	next := (*queue)[0]
	*queue = (*queue)[1:]
	next()
	return true
}

func (m *model) touch(key string) {
	for _, c := range m.tracking[key] {
		c.arriving = append(c.arriving, func() { hint(m.table, key) })
	}
	delete(m.tracking, key)
}

// call reads a key, having set it if value is not negative.
func (m *model) call(c *connection, key string, value int, answered func(before, after int)) {
	c.sent = append(c.sent, func() {
		before, after := m.values[key], m.values[key]
		if value >= 0 {
			after = value
		}
		c.arriving = append(c.arriving, func() { answered(before, after) })
		if m.values[key] = after; value >= 0 {
			m.touch(key)
		}
		m.tracking[key] = append(m.tracking[key], c)
	})
}

// cacher is a client that keeps what it reads, and whose pushes wait for its replies.
type cacher struct {
	*Client
	connection
	cached      map[string]int
	held        [][]string // for each call under way, the keys to drop after it
	invalidated int
}

func (c *cacher) Push(push []byte) {
	keys := []string{"a", "b"}
	if c.invalidated++; string(push) != InvalidateAll {
		keys = []string{string(resp.Texts(resp.Elements(push)[1])[0])}
	}
	if last := len(c.held) - 1; last >= 0 {
		c.held[last] = append(c.held[last], keys...)
		return
	}
	for _, key := range keys {
		delete(c.cached, key)
	}
}

func (m *model) read(c *cacher, key string) {
	c.held = append(c.held, nil)
	observer := c.Note([][]byte{[]byte(key)}, nil, Request{Keys: 1})
	m.call(&c.connection, key, -1, func(before, after int) {
		observer.Observed(described(before), described(after))
		c.cached[key] = after
		for _, dropped := range c.held[0] {
			delete(c.cached, dropped)
		}
		c.held = c.held[1:]
	})
}

func (m *model) write(c *cacher, key string, value int) {
	observer := c.Note(nil, [][]byte{[]byte(key)}, Request{Keys: 1})
	m.call(&c.connection, key, value, func(before, after int) {
		if observer != nil {
			observer.Observed(described(before), described(after))
		}
	})
}

// checkNow sends the checks that are due, and reports whether there were any.
func (m *model) checkNow() bool {
	due := m.table.due.Len() > 0
	m.table.checkRound()
	return due
}

func TestInAnyOrderOfEventsNoCacheStaysStaleAndNoNeighbourIsHeard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{values: make(map[string]int), tracking: make(map[string][]*connection)}
		// A quiet tenant changes nothing and loses nothing, so it must hear nothing.
		quiet, bound := rapid.Bool().Draw(t, "quiet"), roomy
		if !quiet {
			bound = rapid.SampledFrom([]int{roomy, roomy, 2 * (entryOverhead + readerOverhead)}).Draw(t, "bound")
		}
		m.table = NewTable(bound, nil, func(round []Check) {
			for _, check := range round {
				m.call(&m.checks, check.entry.key, -1, func(_, after int) {
					check.Observed(nil, described(after))
					check.entry.backoff = 0
				})
			}
		})
		m.table.Close() // The test runs the rounds.
		clients, connections := make([]*cacher, 2), []*connection{&m.checks}
		for i := range clients {
			clients[i] = &cacher{cached: make(map[string]int)}
			clients[i].Client, connections = m.table.Join(clients[i]), append(connections, &clients[i].connection)
		}
		key, value := rapid.SampledFrom([]string{"a", "a", "a", "b"}), rapid.IntRange(0, 1)
		client, conn := rapid.SampledFrom(clients), rapid.SampledFrom(connections)
		actions := map[string]func(*rapid.T){
			"read":      func(t *rapid.T) { m.read(client.Draw(t, "client"), key.Draw(t, "key")) },
			"neighbour": func(t *rapid.T) { m.touch(key.Draw(t, "key")) },
			"run":       func(t *rapid.T) { step(&conn.Draw(t, "connection").sent) },
			"arrive":    func(t *rapid.T) { step(&conn.Draw(t, "connection").arriving) },
			"check":     func(*rapid.T) { m.checkNow() },
			"": func(t *rapid.T) {
				held := 0
				for key, e := range m.table.entries {
					held += entryOverhead + len(key.key) + len(e.readers)*readerOverhead
				}
				if held > bound || held != m.table.bytes {
					t.Fatalf("%d bytes are held and %d counted, under a bound of %d", held, m.table.bytes, bound)
				}
			},
		}
		if !quiet {
			actions["write"] = func(t *rapid.T) { m.write(client.Draw(t, "client"), key.Draw(t, "key"), value.Draw(t, "value")) }
			actions["write elsewhere"] = func(t *rapid.T) {
				k := key.Draw(t, "key")
				m.values[k] = value.Draw(t, "value")
				m.touch(k)
			}
		}
		t.Repeat(actions)

		for busy := true; busy; {
			busy = m.checkNow()
			for _, c := range connections {
				busy = step(&c.sent) || step(&c.arriving) || busy
			}
		}
		for _, c := range clients {
			for key, value := range c.cached {
				if value != m.values[key] {
					t.Fatalf("%s is cached as %d, and is %d", key, value, m.values[key])
				}
			}
			if quiet && c.invalidated > 0 {
				t.Fatalf("a client got %d invalidations", c.invalidated)
			}
		}
	})
}

func TestACallThatIsAnsweredAfterALossLeavesLaterReadsOfItsKeyAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, _ := answering(t, roomy, 1)
		a := join(table)
		early := a.Note([][]byte{[]byte("k")}, nil, Request{Keys: 1})
		table.Lost()
		a.read("k")
		held := table.bytes
		early.Observed(nil, nil)
		if a.want(t, InvalidateAll); table.bytes != held || held != entryOverhead+len("k")+readerOverhead {
			t.Errorf("the table counts %d bytes, and %d before the answer", table.bytes, held)
		}
		hint(table, "k")
		a.want(t, InvalidateAll, invalidation("k"))
	})
}
