// Package tracking tells a tenant's clients when keys that they may have cached change.
//
// A node tracks names across all databases, so its invalidation may be about another tenant's
// key, and is only a hint. Each tracked read therefore takes a digest of its keys in the same
// transaction. After a hint the key is checked: its digest is taken again, which has the node
// track it again, and the clients that saw another one are told.
//
// A key is noted before its read is sent, and a Sink holds an invalidation back
// until every noted read has been answered. So when one arrives for an older
// read, it also cancels the newer one, which costs a miss and is never stale.
package tracking

import (
	"slices"
	"sync"
	"time"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// entryOverhead is about what a key costs beyond its bytes, and readerOverhead
// what each of its readers does.
const (
	entryOverhead  = 128
	readerOverhead = 56
)

// maxNameBytes is the longest name that a node is asked to track. It keeps a name until
// the key is written, even if there is no such key or the client has left, and no quota counts that.
const maxNameBytes = 1 << 10

// Fits reports whether a node may be asked to track the keys of a command or a transaction.
func Fits(keys [][]byte) bool {
	return len(keys) <= maxRequestKeys && !slices.ContainsFunc(keys, func(key []byte) bool { return len(key) > maxNameBytes })
}

// Sink takes a client's invalidations.
type Sink interface {
	// Push must not block, and must not let the push pass the reply to a call
	// that has been noted. The bytes are valid only during the call.
	Push(push []byte)
}

// Table knows which of a tenant's clients may have cached which keys. It is the
// backend.Listener of the connections that carry their reads and its own checks.
type Table struct {
	// Fixed.
	maxBytes int
	holder   *budget.Holder
	send     func([]Check)
	checking *periodic.Job

	mu      sync.Mutex
	entries map[keyID]*entry
	// databases are those that the entries are in, or have been.
	databases []int
	clients   map[*Client]struct{} // those that have read since all was last invalidated
	bytes     int
	// resets counts the times that the table has been emptied.
	resets uint64
	// clock orders hints, the starts of calls and their replies.
	clock uint64
	// due holds the entries to check, and nextRound is the earliest time for more of them.
	due       fifo.Queue[*entry]
	nextRound time.Time
	// repaid is when the allowance for checks will be whole again.
	repaid time.Time
}

// keyID is a key's name in one of the tenant's databases.
type keyID struct {
	database int
	key      string
}

// entry is a key that has readers. It has none once it has left the table, and has been through refreshLocked.
type entry struct {
	keyID
	resets  uint64 // the table's, when the entry was made
	readers []*reader
	// hinted is the table's clock at the last hint, and waiting says that a check has yet to be sent.
	hinted  uint64
	waiting bool
	// arming says that the check is to have the node track the key, which a read in RESP2 cannot.
	arming bool
	// After a check at rested that found no change, the next waits for rest.
	rested time.Time
	rest   time.Duration
}

// reader is one client's hold on a key.
type reader struct {
	client *Client // nil once it has left its entry
	// saw is not known until its first call is answered. seen is the table's clock at the last answer.
	saw  state
	seen uint64
	// calls counts the client's calls on the key that are under way.
	calls int
}

// Client is one connection that has tracking on.
type Client struct {
	table *Table
	sink  Sink // nil once closed, which is how its readers lapse; the table's mu guards it
}

// NewTable returns a table that invalidates keys early to stay within about maxBytes, and to grow
// no more while holder, which may be nil, is tight. send starts checks, as Send does.
func NewTable(maxBytes int, holder *budget.Holder, send func([]Check)) *Table {
	t := &Table{maxBytes: maxBytes, holder: holder, send: send, entries: make(map[keyID]*entry), clients: make(map[*Client]struct{})}
	t.checking = periodic.New(t.checkRound)
	return t
}

// Close ends the checks.
func (t *Table) Close() { t.checking.Close() }

// HasAny reports whether a client may have cached one of the keys.
func (t *Table) HasAny(database int, keys [][]byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(keys, func(key []byte) bool { return t.entries[keyID{database, string(key)}] != nil })
}

// InUse reports whether a client may have cached any key.
func (t *Table) InUse() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.entries) > 0
}

// Join returns a client that has read nothing.
func (t *Table) Join(sink Sink) *Client { return &Client{table: t, sink: sink} }

// Close ends the client's invalidations.
func (c *Client) Close() {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	c.sink = nil
	t.leaveLocked(c)
}

// Emptied says that the client has dropped all that it read, so it need not hear of that.
func (c *Client) Emptied() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.table.leaveLocked(c)
}

func (t *Table) leaveLocked(c *Client) {
	if delete(t.clients, c); len(t.clients) == 0 {
		t.resetLocked()
	}
}

// Request is the command or transaction of which a call is a part.
type Request struct {
	Database int
	// Keys counts all of its keys.
	Keys int
	// NoLoop says that the client is not told of what it changes.
	NoLoop bool
	// Untracked says that its node will not track the keys, so that a check must have it do so.
	Untracked bool
}

// Note records that the client is about to send a call that reads some keys and writes others,
// and returns the call's observer. That is nil where it reads none, and nobody has cached what it
// writes. The keys are not kept.
func (c *Client) Note(reads, writes [][]byte, request Request) route.Observer {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	limit := t.maxBytes
	if t.holder.Tight() {
		limit = min(limit, t.bytes)
	}
	var keys []observed
	for _, key := range reads {
		e := t.entries[keyID{request.Database, string(key)}]
		if e == nil {
			e = &entry{keyID: keyID{request.Database, string(key)}, resets: t.resets}
			t.entries[e.keyID] = e
			if !slices.Contains(t.databases, e.database) {
				t.databases = append(t.databases, e.database)
			}
			t.chargeLocked(entryOverhead + len(key))
		}
		t.clients[c] = struct{}{}
		if e.readerOf(c) == nil {
			e.readers = append(e.readers, &reader{client: c})
			t.chargeLocked(readerOverhead)
			t.dropLocked(e, func(*reader) bool { return false })
		}
		keys = append(keys, observed{entry: e, reader: e.readerOf(c), read: true})
	}
	for _, key := range writes {
		if e := t.entries[keyID{request.Database, string(key)}]; e != nil {
			keys = append(keys, observed{entry: e, reader: e.readerOf(c)})
		}
	}
	if keys == nil {
		return nil
	}
	o := t.observeLocked(keys, callWeight(len(reads)+len(writes), request.Keys), request)
	for _, e := range t.entries {
		if t.bytes <= limit {
			break
		}
		t.dropLocked(e, func(*reader) bool { return true })
	}
	return o
}

func (e *entry) readerOf(c *Client) *reader {
	if i := slices.IndexFunc(e.readers, func(r *reader) bool { return r.client == c }); i >= 0 {
		return e.readers[i]
	}
	return nil
}

func (t *Table) tickLocked() uint64 {
	t.clock++
	return t.clock
}

func (t *Table) chargeLocked(bytes int) {
	t.bytes += bytes
	t.holder.Set(t.bytes)
}

// dropLocked invalidates a key for the readers that are stale, and forgets those that have closed.
func (t *Table) dropLocked(e *entry, stale func(*reader) bool) {
	var push []byte
	t.forgetLocked(e, func(r *reader) bool {
		if r.client.sink == nil {
			return true
		}
		if !stale(r) {
			return false
		}
		if push == nil {
			push = Invalidate([]byte(e.key))
		}
		r.client.sink.Push(push)
		return true
	})
}

// forgetLocked takes readers out of an entry without telling them.
func (t *Table) forgetLocked(e *entry, chosen func(*reader) bool) {
	had := len(e.readers)
	e.readers = slices.DeleteFunc(e.readers, func(r *reader) bool {
		if chosen(r) {
			r.client = nil
		}
		return r.client == nil
	})
	t.chargeLocked((len(e.readers) - had) * readerOverhead)
	if had > 0 && len(e.readers) == 0 {
		delete(t.entries, e.keyID)
		t.chargeLocked(-entryOverhead - len(e.key))
	}
}

// Pushed acts on a node's push.
func (t *Table) Pushed(push []byte) {
	words := resp.Elements(push)
	if len(words) != 2 || string(resp.Text(words[0])) != "invalidate" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if resp.IsNull(words[1]) { // Some database was flushed.
		for _, e := range t.entries {
			if e.resets != t.resets { // There were too many to check, so all have been invalidated.
				break
			}
			t.hintLocked(e)
		}
	}
	for _, key := range resp.Texts(words[1]) {
		for _, database := range t.databases { // The node does not say which.
			if e := t.entries[keyID{database, string(key)}]; e != nil {
				t.hintLocked(e)
			}
		}
	}
}

// Lost invalidates every key, for when no node can be relied on to do so.
func (t *Table) Lost() {
	t.mu.Lock()
	t.invalidateAllLocked()
	t.mu.Unlock()
}

func (t *Table) invalidateAllLocked() {
	for client := range t.clients {
		client.sink.Push([]byte(InvalidateAll))
	}
	t.resetLocked()
}

// resetLocked leaves the entries as they are, since going through them all would hold up a loop.
func (t *Table) resetLocked() {
	t.resets++
	t.chargeLocked(-t.bytes)
	t.entries, t.databases = make(map[keyID]*entry), nil
	clear(t.clients)
}

// refreshLocked comes before an entry is used that was not just found in the table, which may have been emptied since.
func (t *Table) refreshLocked(e *entry) {
	if e.resets != t.resets {
		for _, r := range e.readers {
			r.client = nil
		}
		e.readers = nil
	}
}

const (
	invalidate = ">2\r\n$10\r\ninvalidate\r\n"
	// InvalidateAll is the push that empties a client's cache.
	InvalidateAll = invalidate + "_\r\n"
)

// Invalidate returns the push that takes keys out of a client's cache.
func Invalidate(keys ...[]byte) []byte { return resp.AppendCommand([]byte(invalidate), keys...) }
