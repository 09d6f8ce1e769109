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
	// maxAge bounds how stale a reply can be if an invalidation is delayed. Reading the key again also keeps it
	// from looking idle to eviction.
	maxAge = time.Second
	// refillRest is the pause between refills. It bounds the reads that a key which keeps changing costs its node.
	refillRest = 10 * time.Millisecond
	// maxValueBytes and the tracker's number of keys bound the cache.
	maxValueBytes = 256 << 10
)

// Cache holds the replies to GET for a tenant's hot keys. It reads the keys itself, on a connection that gets
// Valkey's invalidations. An invalidation may arrive after the reply to the write that caused it. So that a client
// still reads its own writes, a write through this gateway also keeps the key's entry empty until the write is
// answered. It is safe for concurrent use.
type Cache struct {
	router func() *route.Router
	reader *tracking.Client
	refill *periodic.Job
	// current is nil while nothing is to be cached.
	current atomic.Pointer[Set]
}

// Set is the keys that are cached at one time. It never changes. A write that began under an earlier Set may be to
// a key of this one, without the key's Entry knowing of it.
type Set struct{ entries map[string]*Entry }

// Entry is one key's place in the cache.
type Entry struct {
	cache *Cache
	// Database is the database that the key is in. A write to the same name in any other database empties the
	// entry too.
	Database int

	mu      sync.Mutex
	reply   []byte // never changed in place; nil while empty
	read    time.Time
	expires time.Time
	// version rises whenever the key may have changed. A value is not kept if the version changed while it was
	// read.
	version int
	// writers is the number of writes in flight. wanted is true while the key waits to be read.
	writers int
	wanted  bool
	// retryAt is when to try again for a value that could not be cached.
	retryAt time.Time
}

// NewCache returns an empty cache that reads through RESP3 routers whose
// invalidations go to table.
func NewCache(router func() *route.Router, table *tracking.Table) *Cache {
	c := &Cache{router: router}
	c.reader, c.refill = table.Join(c), periodic.New(c.fill)
	return c
}

// Keep replaces the keys to cache. keys maps each name to its database. Calls must not overlap.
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

// Get returns the RESP3 reply to GET, if it was read after since. Otherwise it returns nil, and has the key read
// in the background. The caller must not change the reply.
func (e *Entry) Get(now, since time.Time) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reply != nil && e.read.After(since) && now.Before(e.expires) {
		return e.reply
	}
	if !e.wanted && e.writers == 0 && now.After(e.retryAt) {
		e.wanted = true
		e.cache.refill.Within(0)
	}
	return nil
}

// BeginWrite keeps the entry empty until EndWrite.
func (e *Entry) BeginWrite() { e.invalidate(1) }

// EndWrite must come before the write's reply goes to its client.
func (e *Entry) EndWrite() { e.invalidate(-1) }

func (e *Entry) invalidate(writers int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reply, e.version, e.writers = nil, e.version+1, e.writers+writers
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
		wanted, version := entry.wanted, entry.version
		entry.mu.Unlock()
		if wanted {
			reading.Go(func() { c.read([]byte(key), entry, version) })
		}
	}
	reading.Wait()
	time.Sleep(refillRest)
	return periodic.Never
}

func (c *Cache) read(key []byte, e *Entry, version int) {
	router, began := c.router(), time.Now()
	router.Database = e.Database
	// The time to live is read too, because Valkey may be slow to notice that a key has expired, and so to
	// invalidate it.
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
		e.retryAt = time.Now().Add(maxAge)
	case e.version == version && e.writers == 0:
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
