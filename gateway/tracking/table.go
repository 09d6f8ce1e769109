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

// entryOverhead is about how many bytes a tracked key takes beyond its name, and readerOverhead how many each of its
// readers takes.
const (
	entryOverhead  = 128
	readerOverhead = 56
)

// maxNameBytes is the longest name that a node is asked to track. A node keeps a tracked name until the key is written,
// even if the key does not exist or the client has left, and no quota counts that memory.
const maxNameBytes = 1 << 10

// Fits reports whether a node may be asked to track the keys of a command or a transaction.
func Fits(keys [][]byte) bool {
	return len(keys) <= maxRequestKeys && !slices.ContainsFunc(keys, func(key []byte) bool { return len(key) > maxNameBytes })
}

// Sink takes a client's invalidations.
type Sink interface {
	// Push must not block, and must hold the push back until the calls given to Client.Note so far have been answered.
	// The bytes are valid only during the call.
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
	// databases are the tenant's databases that have had an entry since the table was last emptied.
	databases []int
	clients   map[*Client]struct{} // clients have read a key since the table was last emptied.
	bytes     int
	// generation counts the times that the table has been emptied.
	generation uint64
	// clock is a counter that puts hints, the starts of calls and their replies in order.
	clock uint64
	// due holds the entries to check, and nextRound is the earliest time for more of them.
	due       fifo.Queue[*entry]
	nextRound time.Time
	// budgetFullAt is when the budget for checks will have refilled completely.
	budgetFullAt time.Time
}

// keyID is a key's name in one of the tenant's databases.
type keyID struct {
	database int
	key      string
}

// entry is a key that has readers. Emptying the table does not visit its entries, so code that has kept an entry must
// call clearIfOutdatedLocked before using it.
type entry struct {
	keyID
	generation uint64 // generation is the table's when the entry was made.
	readers    []*reader
	// hintedAt is the table's clock at the last hint. checkScheduled says that a check has yet to be sent.
	hintedAt       uint64
	checkScheduled bool
	// needsTracking says that the next check is needed to make the node track the key, which a read in RESP2 cannot do.
	needsTracking bool
	// unchangedAt is when a check last found no change. The next check waits until backoff after that.
	unchangedAt time.Time
	backoff     time.Duration
}

// reader records that one client may have cached a key.
type reader struct {
	client *Client // client is nil once the reader has been removed from its entry.
	// saw is the key's state as the client last saw it, which is unknown until its first call is answered. answeredAt
	// is the table's clock at the latest answer.
	saw        keyState
	answeredAt uint64
	// calls counts the client's calls on the key that are under way.
	calls int
}

// Client is one connection that has tracking on.
type Client struct {
	table *Table
	sink  Sink // sink is nil after Close, and the client's readers are then removed lazily. The table's mu guards it.
}

// NewTable returns an empty table. It invalidates keys early in order to stay within about maxBytes, and in order not
// to grow while holder is short of memory. holder may be nil. send must start checks, as Send does.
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
	delete(t.clients, c)
	if len(t.clients) == 0 {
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
	// Untracked says that the call's node will not track the keys, so a check must follow that makes it do so.
	Untracked bool
}

// Note records that the client is about to send a call that reads some keys and writes others. It returns the call's
// observer, or nil if the call reads nothing and nobody has cached what it writes. It does not keep the keys.
func (c *Client) Note(reads, writes [][]byte, request Request) route.Observer {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	limit := t.maxBytes
	if t.holder.Tight() {
		limit = min(limit, t.bytes)
	}
	var keys []observedKey
	for _, key := range reads {
		e := t.entries[keyID{request.Database, string(key)}]
		if e == nil {
			e = &entry{keyID: keyID{request.Database, string(key)}, generation: t.generation}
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
			t.removeClosedReadersLocked(e)
		}
		keys = append(keys, observedKey{entry: e, reader: e.readerOf(c), read: true})
	}
	for _, key := range writes {
		if e := t.entries[keyID{request.Database, string(key)}]; e != nil {
			keys = append(keys, observedKey{entry: e, reader: e.readerOf(c)})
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
		t.invalidateLocked(e, func(*reader) bool { return true })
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

func (t *Table) removeClosedReadersLocked(e *entry) {
	t.invalidateLocked(e, func(*reader) bool { return false })
}

// invalidateLocked sends an invalidation to each stale reader of a key, and removes it. It also removes the readers
// whose clients have closed.
func (t *Table) invalidateLocked(e *entry, stale func(*reader) bool) {
	var push []byte
	t.removeReadersLocked(e, func(r *reader) bool {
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

// removeReadersLocked removes the chosen readers without telling them. An entry leaves the table with its last reader.
func (t *Table) removeReadersLocked(e *entry, chosen func(*reader) bool) {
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

// Pushed takes a node's invalidation as a hint, and schedules a check of each key that it may concern.
func (t *Table) Pushed(push []byte) {
	words := resp.Elements(push)
	if len(words) != 2 || string(resp.Text(words[0])) != "invalidate" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if resp.IsNull(words[1]) { // Some database was flushed.
		for _, e := range t.entries {
			if e.generation != t.generation { // There were too many to check, so all have been invalidated.
				break
			}
			t.scheduleCheckLocked(e)
		}
	}
	for _, key := range resp.Texts(words[1]) {
		for _, database := range t.databases { // The node does not say which database the key is in.
			if e := t.entries[keyID{database, string(key)}]; e != nil {
				t.scheduleCheckLocked(e)
			}
		}
	}
}

// Lost invalidates every key. It is called when a node's hints may have been missed, or will no longer come.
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

// resetLocked empties the table. It does not visit the old entries, since that would hold up an event loop.
func (t *Table) resetLocked() {
	t.generation++
	t.chargeLocked(-t.bytes)
	t.entries, t.databases = make(map[keyID]*entry), nil
	clear(t.clients)
}

// clearIfOutdatedLocked removes the readers of an entry that was made before the table was last emptied.
func (t *Table) clearIfOutdatedLocked(e *entry) {
	if e.generation != t.generation {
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
