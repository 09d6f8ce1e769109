package tracking

import (
	"slices"
	"strings"
	"sync"
)

// Broadcast tells clients in BCAST mode of every change to keys that start with their prefixes. The engine's
// own mode does not say whose key has changed, so this goes by the tenant's keyspace events. It is safe for concurrent use.
type Broadcast struct {
	mu        sync.Mutex
	listeners map[Listener][]string
}

// Listener is a client in BCAST mode.
type Listener interface {
	Sink
	// Withdrawn says that it will hear of no more changes. It must not block.
	Withdrawn()
}

// Set replaces a listener's prefixes, which do not overlap. With none it has left.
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

// Changed invalidates a key, and returns the number of listeners that it has looked at.
func (b *Broadcast) Changed(key []byte) (looked int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.listeners) == 0 {
		return 0
	}
	name, push := string(key), []byte(InvalidateAll) // Each listener gets a copy, so it is not given a long name.
	if len(key) <= maxNameBytes {
		push = Invalidate(key)
	}
	for l, prefixes := range b.listeners {
		// No prefix starts another, so only the last that is not after the name can be its own.
		if at, same := slices.BinarySearch(prefixes, name); same || at > 0 && strings.HasPrefix(name, prefixes[at-1]) {
			l.Push(push)
		}
	}
	return len(b.listeners)
}

// Lost invalidates every key, for when a change may have gone unheard.
func (b *Broadcast) Lost() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.listeners {
		l.Push([]byte(InvalidateAll))
	}
}

// Withdraw is for when the tenant no longer has the events.
func (b *Broadcast) Withdraw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.listeners {
		l.Withdrawn()
	}
}
