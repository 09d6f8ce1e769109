package hotkey

import (
	"testing"
	"time"

	"example.com/leasehold/gateway/tracking"
)

func inFirstDatabase(keys ...string) map[string]int {
	databases := map[string]int{}
	for _, key := range keys {
		databases[key] = 0
	}
	return databases
}

// filled returns a cache that reads nothing, with a reply for each key as of read.
func filled(read time.Time, keys ...string) *Cache {
	table := tracking.NewTable(0, nil, nil)
	c := NewCache(nil, table)
	c.refill.Close()
	table.Close()
	c.Keep(inFirstDatabase(keys...))
	for key, entry := range c.Current().entries {
		entry.reply, entry.read, entry.expires = []byte(key), read, read.Add(maxAge)
	}
	return c
}

func TestEntryAnswersOnlyWhileItIsFreshEnoughForTheClient(t *testing.T) {
	read := time.Now()
	entry := filled(read, "k").Current().Find([]byte("k"))
	if string(entry.Get(read, read.Add(-1))) != "k" || entry.Get(read, read) != nil || entry.Get(read.Add(maxAge), time.Time{}) != nil {
		t.Error("it must answer if read after the client's write, and until it expires")
	}
	entry.BeginWrite()
	if entry.EndWrite(); entry.Get(read, time.Time{}) != nil {
		t.Error("it answers after a write")
	}
}

func TestInvalidationEmptiesTheKeysThatItNames(t *testing.T) {
	c := filled(time.Now(), "a", "bb", "cccc")
	if c.Push(tracking.Invalidate([]byte("bb"), []byte("other"))); c.Held() != len("a")+len("cccc") {
		t.Errorf("%d bytes are left", c.Held())
	}
	if c.Push([]byte(tracking.InvalidateAll)); c.Held() != 0 {
		t.Errorf("%d bytes are left after all were invalidated", c.Held())
	}
}

func TestSetChangesOnlyWithItsKeysAndKeepsTheirEntries(t *testing.T) {
	c := filled(time.Now(), "a", "b")
	first := c.Current()
	c.Keep(inFirstDatabase("b", "a"))
	if c.Current() != first {
		t.Error("the same keys made a new set")
	}
	c.Keep(inFirstDatabase("a", "c"))
	if next := c.Current(); next.Find([]byte("a")) != first.Find([]byte("a")) || next.Find([]byte("b")) != nil || next.Find([]byte("c")) == nil {
		t.Errorf("the next set is %+v", next)
	}
	if c.Keep(nil); c.Current() != nil {
		t.Error("there is a set of no keys")
	}
}
