package tracking

import (
	"slices"
	"strings"
	"sync"
)

// Broadcast tells clients in BCAST mode of every change to the keys that start with their prefixes. The engine's own
// BCAST mode does not say which database a key is in, so Broadcast is fed by the tenant's keyspace events instead. It
// is safe for concurrent use.
type Broadcast struct {
	mu        sync.Mutex
	listeners map[Listener][]string
}

// Listener is a client in BCAST mode.
type Listener interface {
	Sink
	// Disabled says that the client will hear of no more changes. It must not block.
	Disabled()
}

// Set replaces a listener's prefixes, which must not overlap. No prefixes removes the listener.
func (b *Broadcast) Set(l Listener, prefixes []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listeners == nil {
		b.listeners = make(map[Listener][]string)
	}
	b.listeners[l] = slices.Sorted(slices.Values(prefixes))
	if len(prefixes) == 0 {
		delete(b.listeners, l)
	}
}

// Changed invalidates a key for the listeners that have a prefix of it. It returns the number of listeners that it
// checked.
func (b *Broadcast) Changed(key []byte) (looked int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.listeners) == 0 {
		return 0
	}
	// Each listener gets a copy of the push, so a long name invalidates everything instead.
	name, push := string(key), []byte(InvalidateAll)
	if len(key) <= maxNameBytes {
		push = Invalidate(key)
	}
	for l, prefixes := range b.listeners {
		// Prefixes do not overlap, so the only one that can match is the last that sorts at or before the name.
		if at, same := slices.BinarySearch(prefixes, name); same || at > 0 && strings.HasPrefix(name, prefixes[at-1]) {
			l.Push(push)
		}
	}
	return len(b.listeners)
}

// InvalidateAll empties every listener's cache. It is called when a change may have been missed.
func (b *Broadcast) InvalidateAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.listeners {
		l.Push([]byte(InvalidateAll))
	}
}

// Disable tells every listener that the tenant's policy no longer has the events that BCAST needs.
func (b *Broadcast) Disable() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.listeners {
		l.Disabled()
	}
}
