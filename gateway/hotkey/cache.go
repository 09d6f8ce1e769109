package hotkey

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tracking"
)

const (
	// maxAge bounds staleness where an invalidation is held up, and keeps a
	// cached key from looking idle to eviction.
	maxAge = time.Second
	// refillRest bounds the reads that a key which keeps changing costs its node.
	refillRest = 10 * time.Millisecond
	// maxValueBytes and the tracker's number of keys bound the cache.
	maxValueBytes = 256 << 10
)

// Cache holds the replies to GET for a tenant's hot keys. It reads them for
// itself, on a connection that hears the engine's invalidations. Those come
// apart from the replies to clients' writes, and may come later, so a write
// through this gateway also holds the key's entry empty until it is answered.
// It is safe for concurrent use.
type Cache struct {
	router func() *route.Router
	reader *tracking.Client
	refill *periodic.Job
	// current is nil while nothing is to be cached.
	current atomic.Pointer[Set]
}

// Set is the keys that are cached for a while. It never changes. A write that
// began under another Set may be on a key of this one, unknown to its entry.
type Set struct{ entries map[string]*Entry }

// Entry is one key's place in the cache.
type Entry struct {
	cache *Cache
	// Database is the one whose key it holds. A write to the same name in any other empties it too.
	Database int

	mu      sync.Mutex
	reply   []byte // never changed in place; nil while empty
	read    time.Time
	expires time.Time
	// era rises with whatever may have changed the key. A read that began in an
	// earlier one is not kept.
	era     int
	writers int
	wanted  bool
	// unfit is when to try again for a value that cannot be cached.
	unfit time.Time
}

// NewCache returns an empty cache that reads through RESP3 routers whose
// invalidations go to table.
func NewCache(router func() *route.Router, table *tracking.Table) *Cache {
	c := &Cache{router: router}
	c.reader, c.refill = table.Join(c), periodic.New(c.fill)
	return c
}

// Keep replaces the keys to cache, which it takes with the database of each name. Calls must not overlap.
func (c *Cache) Keep(keys map[string]int) {
	old := c.Current()
	if len(keys) == 0 {
		if c.current.Swap(nil) != nil {
			c.reader.Emptied()
		}
		return
	}
	next, changed := &Set{make(map[string]*Entry)}, old == nil || len(old.entries) != len(keys)
	for key, database := range keys {
		entry := old.Find([]byte(key))
		if entry == nil || entry.Database != database {
			entry, changed = &Entry{cache: c, Database: database}, true
		}
		next.entries[key] = entry
	}
	if changed {
		c.current.Store(next)
	}
}

// Current returns the keys that are cached, or nil.
func (c *Cache) Current() *Set { return c.current.Load() }

// Close stops reading.
func (c *Cache) Close() {
	c.refill.Close()
	c.reader.Close()
}

// Find returns a key's entry, or nil. s may be nil.
func (s *Set) Find(key []byte) *Entry {
	if s == nil {
		return nil
	}
	return s.entries[string(key)]
}

// Get returns the RESP3 reply to GET, if it was read after since. Otherwise it
// returns nil, and has the key read for later. The reply must not be changed.
func (e *Entry) Get(now, since time.Time) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reply != nil && e.read.After(since) && now.Before(e.expires) {
		return e.reply
	}
	if !e.wanted && e.writers == 0 && now.After(e.unfit) {
		e.wanted = true
		e.cache.refill.Within(0)
	}
	return nil
}

// BeginWrite holds the entry empty until EndWrite.
func (e *Entry) BeginWrite() { e.invalidate(1) }

// EndWrite must come before the write's reply goes to its client.
func (e *Entry) EndWrite() { e.invalidate(-1) }

func (e *Entry) invalidate(writers int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reply, e.era, e.writers = nil, e.era+1, e.writers+writers
}

// Push acts on an invalidation.
func (c *Cache) Push(push []byte) {
	set := c.Current()
	if set == nil {
		return
	}
	keys := resp.Texts(resp.Elements(push)[1])
	for key, entry := range set.entries {
		if keys == nil || slices.ContainsFunc(keys, func(k []byte) bool { return string(k) == key }) {
			entry.invalidate(0)
		}
	}
}

func (c *Cache) fill() time.Duration {
	set := c.Current()
	if set == nil {
		return periodic.Never
	}
	var reading sync.WaitGroup
	for key, entry := range set.entries {
		entry.mu.Lock()
		wanted, era := entry.wanted, entry.era
		entry.mu.Unlock()
		if wanted {
			reading.Go(func() { c.read([]byte(key), entry, era) })
		}
	}
	reading.Wait()
	time.Sleep(refillRest)
	return periodic.Never
}

func (c *Cache) read(key []byte, e *Entry, era int) {
	router, began := c.router(), time.Now()
	router.Database = e.Database
	// The engine may be slow to notice that a key has expired, and so to say so.
	wire := resp.AppendCommand(nil, "MULTI")
	wire = resp.AppendCommand(wire, []byte("PTTL"), key)
	wire = resp.AppendCommand(wire, []byte("GET"), key)
	calls := []route.Call{{Wire: resp.AppendCommand(wire, "EXEC"), Skip: 3, To: router.Map().TargetOf(key)}}
	router.Track(&calls[0], c.reader.Note([][]byte{key}, nil, tracking.Request{Database: e.Database, Keys: 1}))
	replies := resp.Elements(router.Do(calls...)[0])

	e.mu.Lock()
	defer e.mu.Unlock()
	e.wanted = false
	switch {
	case len(replies) != 2 || resp.IsError(replies[1]) || len(replies[1]) > maxValueBytes:
		e.unfit = time.Now().Add(maxAge)
	case e.era == era && e.writers == 0:
		e.reply, e.read, e.expires = replies[1], began, began.Add(maxAge)
		if left, _ := resp.Integer(replies[0]); left >= 0 && left < maxAge.Milliseconds() {
			e.expires = began.Add(time.Duration(left) * time.Millisecond)
		}
	}
}

// Held returns the bytes of the cached replies.
func (c *Cache) Held() (bytes int) {
	if set := c.Current(); set != nil {
		for _, entry := range set.entries {
			entry.mu.Lock()
			bytes += len(entry.reply)
			entry.mu.Unlock()
		}
	}
	return bytes
}
