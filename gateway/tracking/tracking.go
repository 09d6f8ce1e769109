// Package tracking passes a node's invalidations to the clients that read the
// keys, although those clients share connections to it.
//
// A key is noted before its read is sent, and a Sink holds an invalidation back
// until every noted read has been answered. So when one arrives for an older
// read, it also cancels the newer one, which costs a miss and is never stale.
package tracking

import (
	"slices"
	"sync"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/resp"
)

// entryOverhead is about what a key costs beyond its bytes, and readerOverhead
// what each of its readers does.
const (
	entryOverhead  = 64
	readerOverhead = 16
)

// maxNameBytes is the longest name that a node is asked to track. It keeps a name until
// the key is written, even if there is no such key or the client has left, and no quota counts that.
const maxNameBytes = 1 << 10

// Fits reports whether a node may be asked to track the keys.
func Fits(keys [][]byte) bool {
	return !slices.ContainsFunc(keys, func(key []byte) bool { return len(key) > maxNameBytes })
}

// Sink takes a client's invalidations.
type Sink interface {
	// Push must not block, and must not let the push pass the reply to a read
	// that has been noted. The bytes are valid only during the call.
	Push(push []byte, batch *backend.Batch)
}

// Table knows which clients may have cached which keys. It is the
// backend.Listener of the connections that carry their reads.
type Table struct {
	bound *bound // its mu guards the rest

	readers map[string][]*Client
	clients map[*Client]struct{} // those that have read since all was last invalidated
	bytes   int
}

// bound is the memory that a table and its siblings have together.
type bound struct {
	maxBytes int
	holder   *budget.Holder

	mu    sync.Mutex
	bytes int
	users map[*Table]struct{} // those that hold any keys
}

// Client is one connection that has tracking on.
type Client struct {
	table *Table
	sink  Sink // nil once closed, which is how its entries lapse; the bound's mu guards it
}

// NewTable returns a table that invalidates keys early to stay within about
// maxBytes, and to grow no more while holder, which may be nil, is tight.
func NewTable(maxBytes int, holder *budget.Holder) *Table {
	return (&bound{maxBytes: maxBytes, holder: holder, users: make(map[*Table]struct{})}).newTable()
}

// Sibling returns a table for other connections. The bound is for both together.
func (t *Table) Sibling() *Table { return t.bound.newTable() }

func (b *bound) newTable() *Table {
	return &Table{bound: b, readers: make(map[string][]*Client), clients: make(map[*Client]struct{})}
}

// Join returns a client that has read nothing.
func (t *Table) Join(sink Sink) *Client { return &Client{table: t, sink: sink} }

// Close ends the client's invalidations.
func (c *Client) Close() {
	t := c.table
	t.bound.mu.Lock()
	defer t.bound.mu.Unlock()
	c.sink = nil
	if delete(t.clients, c); len(t.clients) == 0 {
		t.resetLocked()
	}
}

// Note records that the client is about to read keys, which are not kept.
func (c *Client) Note(keys [][]byte) {
	var batch backend.Batch
	defer batch.Flush()
	t := c.table
	t.bound.mu.Lock()
	defer t.bound.mu.Unlock()
	t.clients[c] = struct{}{}
	limit := t.bound.maxBytes
	if t.bound.holder.Tight() {
		limit = min(limit, t.bound.bytes)
	}
	for _, key := range keys {
		readers := t.readers[string(key)]
		if slices.Contains(readers, c) {
			continue
		}
		before := cost(len(key), len(readers))
		readers = append(slices.DeleteFunc(readers, func(r *Client) bool { return r.sink == nil }), c)
		t.readers[string(key)] = readers
		t.chargeLocked(cost(len(key), len(readers)) - before)
	}
	for t.bound.bytes > limit {
		t.bound.evictLocked(&batch)
	}
}

// evictLocked invalidates one key, in a table that has at least an even share, so
// that a client who reads much does not leave the others with no cache.
func (b *bound) evictLocked(batch *backend.Batch) {
	for t := range b.users {
		if t.bytes < b.bytes/len(b.users) {
			continue
		}
		for key := range t.readers {
			t.invalidateLocked([]byte(key), batch)
			return
		}
	}
}

func (t *Table) chargeLocked(bytes int) {
	if t.bytes == 0 {
		t.bound.users[t] = struct{}{}
	}
	t.bound.bytes += bytes
	t.bound.holder.Set(t.bound.bytes)
	if t.bytes += bytes; t.bytes == 0 {
		delete(t.bound.users, t)
		t.readers = make(map[string][]*Client) // a map never shrinks
	}
}

func cost(keyBytes, readers int) int {
	if readers == 0 {
		return 0
	}
	return entryOverhead + keyBytes + readers*readerOverhead
}

// Pushed acts on a node's push.
func (t *Table) Pushed(push []byte, batch *backend.Batch) {
	words := resp.Elements(push)
	if len(words) != 2 || string(resp.Text(words[0])) != "invalidate" {
		return
	}
	t.bound.mu.Lock()
	defer t.bound.mu.Unlock()
	if resp.IsNull(words[1]) {
		t.invalidateAllLocked(batch)
	}
	for _, key := range resp.Elements(words[1]) {
		t.invalidateLocked(resp.Text(key), batch)
	}
}

// Lost invalidates every key, for when no node can be relied on to do so.
func (t *Table) Lost() {
	var batch backend.Batch
	t.bound.mu.Lock()
	t.invalidateAllLocked(&batch)
	t.bound.mu.Unlock()
	batch.Flush()
}

func (t *Table) invalidateLocked(key []byte, batch *backend.Batch) {
	readers := t.readers[string(key)]
	if len(readers) == 0 {
		return
	}
	delete(t.readers, string(key))
	t.chargeLocked(-cost(len(key), len(readers)))
	push := Invalidate(key)
	for _, reader := range readers {
		if reader.sink != nil {
			reader.sink.Push(push, batch)
		}
	}
}

func (t *Table) invalidateAllLocked(batch *backend.Batch) {
	for client := range t.clients {
		client.sink.Push([]byte(InvalidateAll), batch)
	}
	t.resetLocked()
}

func (t *Table) resetLocked() {
	if t.bytes > 0 {
		t.chargeLocked(-t.bytes)
	}
	clear(t.clients)
}

const (
	invalidate = ">2\r\n$10\r\ninvalidate\r\n"
	// InvalidateAll is the push that empties a client's cache.
	InvalidateAll = invalidate + "_\r\n"
)

// Invalidate returns the push that takes keys out of a client's cache.
func Invalidate(keys ...[]byte) []byte { return resp.AppendCommand([]byte(invalidate), keys...) }
