package tracking

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
)

const roomy = 1 << 20

// reader is a client, with the keys that it would have cached.
type reader struct {
	*Client
	cached map[string]bool
	pushes []string
}

func join(table *Table) *reader {
	r := &reader{cached: make(map[string]bool)}
	r.Client = table.Join(r)
	return r
}

func (r *reader) Push(push []byte, _ *backend.Batch) {
	r.pushes = append(r.pushes, string(push))
	if string(push) == InvalidateAll {
		clear(r.cached)
	}
	for _, key := range resp.Texts(resp.Elements(push)[1]) {
		delete(r.cached, string(key))
	}
}

func (r *reader) read(keys ...string) {
	for _, key := range keys {
		r.cached[key] = true
		r.Note([][]byte{[]byte(key)})
	}
}

func (r *reader) want(t *testing.T, pushes ...string) {
	t.Helper()
	if !slices.Equal(r.pushes, pushes) {
		t.Fatalf("got %q, want %q", r.pushes, pushes)
	}
}

func invalidation(key string) string {
	return fmt.Sprintf(">2\r\n$10\r\ninvalidate\r\n*1\r\n$%d\r\n%s\r\n", len(key), key)
}

func changed(table *Table, key string) { table.Pushed([]byte(invalidation(key)), nil) }

func TestOnlyAKeysReadersHearOfItAndOnlyOnce(t *testing.T) {
	table := NewTable(roomy, nil)
	both, one, none := join(table), join(table), join(table)
	both.read("a", "a", "")
	one.read("")
	none.read("c")
	table.Pushed(Invalidate([]byte("a"), []byte("unread"), []byte("")), nil)
	changed(table, "a")
	both.want(t, invalidation("a"), invalidation(""))
	one.want(t, invalidation(""))
	none.want(t)
}

func TestNoteKeepsNoneOfTheCallersBytes(t *testing.T) {
	table := NewTable(roomy, nil)
	r, key := join(table), []byte("a")
	r.Note([][]byte{key})
	key[0] = 'b'
	changed(table, "a")
	r.want(t, invalidation("a"))
}

func TestLossOrFlushEmptiesEveryCacheThatHoldsAnything(t *testing.T) {
	for name, lose := range map[string]func(*Table){
		"lost":    (*Table).Lost,
		"flushed": func(table *Table) { table.Pushed([]byte(InvalidateAll), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			table := NewTable(roomy, nil)
			active, idle, apart := join(table), join(table), join(table.Sibling())
			active.read("a")
			apart.read("a")
			lose(table)
			lose(table)
			changed(table, "a")
			active.read("b")
			changed(table, "b")
			active.want(t, InvalidateAll, invalidation("b"))
			idle.want(t)
			apart.want(t)
		})
	}
}

func TestOtherPushesAreIgnored(t *testing.T) {
	table := NewTable(roomy, nil)
	r := join(table)
	r.read("a")
	for _, push := range []string{">0\r\n", ">1\r\n$10\r\ninvalidate\r\n", ">2\r\n$5\r\nother\r\n*1\r\n$1\r\na\r\n", invalidate + ":1\r\n"} {
		table.Pushed([]byte(push), nil)
	}
	r.want(t)
}

func TestClosedClientHearsNothingAndTheLastOneFreesTheTable(t *testing.T) {
	table := NewTable(roomy, nil)
	gone, staying := join(table), join(table)
	gone.read("a", "b")
	staying.read("a", "c")
	gone.Close()
	changed(table, "a")
	gone.want(t)
	staying.want(t, invalidation("a"))

	staying.Close()
	if b := table.bound; b.bytes != 0 || len(b.users) != 0 || len(table.readers) != 0 {
		t.Fatalf("%d bytes, %d tables and %d keys are left", b.bytes, len(b.users), len(table.readers))
	}
}

func TestKeyOverTheBoundIsInvalidatedAtOnce(t *testing.T) {
	r := join(NewTable(entryOverhead, nil))
	r.read("a")
	r.want(t, invalidation("a"))
}

func TestGreedyReaderDoesNotPushOutASiblingsFewKeys(t *testing.T) {
	table := NewTable(100*cost(4, 1), nil)
	modest, greedy := join(table), join(table.Sibling())
	modest.read("1000", "1001")
	for i := range 1000 {
		greedy.read(strconv.Itoa(2000 + i))
	}
	modest.read("1002")
	if len(modest.cached) != 3 || len(greedy.cached) != 97 {
		t.Fatalf("they keep %d and %d keys, want 3 and 97", len(modest.cached), len(greedy.cached))
	}
}

func TestWhatIsCachedIsAlwaysTrackedWithinTheBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := rapid.IntRange(0, 1500).Draw(t, "bound")
		first := NewTable(bound, nil)
		tables := []*Table{first, first.Sibling(), first.Sibling()}
		readers := make([]*reader, 6)
		for i := range readers {
			readers[i] = join(tables[i%len(tables)])
		}
		key, table, index := rapid.StringMatching("[ab]{0,3}"), rapid.SampledFrom(tables), rapid.IntRange(0, len(readers)-1)
		t.Repeat(map[string]func(*rapid.T){
			"read":   func(t *rapid.T) { readers[index.Draw(t, "reader")].read(key.Draw(t, "key"), key.Draw(t, "key")) },
			"change": func(t *rapid.T) { changed(table.Draw(t, "table"), key.Draw(t, "key")) },
			"lose":   func(t *rapid.T) { table.Draw(t, "table").Lost() },
			"replace": func(t *rapid.T) {
				i := index.Draw(t, "reader")
				readers[i].Close()
				readers[i] = join(readers[i].table)
			},
			"": func(t *rapid.T) {
				for _, r := range readers {
					for key := range r.cached {
						if !slices.Contains(r.table.readers[key], r.Client) {
							t.Fatalf("%q is cached and not tracked", key)
						}
					}
				}
				held := 0
				for _, table := range tables {
					for key, readers := range table.readers {
						held += cost(len(key), len(readers))
					}
				}
				if held > bound || held != first.bound.bytes {
					t.Fatalf("%d bytes are held and %d counted, under a bound of %d", held, first.bound.bytes, bound)
				}
			},
		})
	})
}

type discard struct{}

func (discard) Push([]byte, *backend.Batch) {}

func TestSiblingsCanBeUsedAtOnce(t *testing.T) {
	first := NewTable(2000, nil)
	var running sync.WaitGroup
	for _, table := range []*Table{first, first, first.Sibling(), first.Sibling()} {
		running.Go(func() {
			client := table.Join(discard{})
			defer client.Close()
			for i := range 2000 {
				client.Note([][]byte{[]byte(strconv.Itoa(i % 50))})
				if changed(table, strconv.Itoa(i%7)); i%500 == 0 {
					table.Lost()
				}
			}
		})
	}
	running.Wait()
	if first.bound.bytes != 0 {
		t.Fatalf("%d bytes are counted after every client has closed", first.bound.bytes)
	}
}
