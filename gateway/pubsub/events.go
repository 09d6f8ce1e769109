package pubsub

import (
	"strings"
	"sync"
	"time"

	"example.com/leasehold/gateway/glob"
)

const (
	// eventChannels starts the name of every channel of keyspace events.
	eventChannels = "__key"
	// maxMatchWork bounds the matching of one event against one pattern, since a key's name can be very long.
	maxMatchWork = 1 << 16
)

// EventSource brings a tenant's keyspace events to Hub.Notify.
type EventSource interface {
	// Hold has it listen until release is called. Neither may be called on a loop.
	Hold() (release func())
	// Await returns once it listens on every node, or at the deadline.
	Await(deadline time.Time)
}

// eventSubscribers has this gateway's subscriptions that keyspace events can reach. Those come from every
// node, under the engine's numbers for the tenant's databases, so the gateway matches them itself.
type eventSubscribers struct {
	mu     sync.Mutex
	byName map[Kind]map[string]*eventSubscription
}

type eventSubscription struct {
	name        []byte
	subscribers map[*Subscriber]struct{}
}

func reachedByEvents(kind Kind, name string) bool {
	if kind == Patterns {
		name = literalStart(name)
	}
	return kind != ShardChannels && strings.HasPrefix(name, eventChannels) || kind == Patterns && strings.HasPrefix(eventChannels, name)
}

func (s *Subscriber) joinEvents(kind Kind, name string) {
	if !reachedByEvents(kind, name) {
		return
	}
	s.onEvents++
	if s.onEvents == 1 {
		s.releaseEvents = s.hub.Events.Hold()
	}
	all := &s.hub.onEvents
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byName == nil {
		all.byName = map[Kind]map[string]*eventSubscription{Channels: {}, Patterns: {}}
	}
	if all.byName[kind][name] == nil {
		all.byName[kind][name] = &eventSubscription{[]byte(name), make(map[*Subscriber]struct{})}
	}
	all.byName[kind][name].subscribers[s] = struct{}{}
}

func (s *Subscriber) leaveEvents(kind Kind, name string) {
	if !reachedByEvents(kind, name) {
		return
	}
	all := &s.hub.onEvents
	all.mu.Lock()
	subscribers := all.byName[kind][name].subscribers
	delete(subscribers, s)
	if len(subscribers) == 0 {
		delete(all.byName[kind], name)
	}
	all.mu.Unlock()
	s.onEvents--
	if s.onEvents == 0 {
		s.releaseEvents()
		s.releaseEvents = nil
	}
}

// Notify gives a keyspace event to this gateway's subscribers, and returns the work of that, in the steps
// that glob.Match counts. It can take long, so it must not be called on a loop. The bytes are not kept.
func (h *Hub) Notify(channel, message []byte) (work int) {
	// A delivery is about as much as deliveryWork steps, and one more for every bytesPerStep.
	const deliveryWork, bytesPerStep = 50, 2
	all, size, copied := &h.onEvents, len(channel)+len(message), 0
	deliver := func(to *eventSubscription, kind Kind, words ...[]byte) {
		for s := range to.subscribers {
			copied += size
			if copied > maxFanOutBytes {
				s.sink.Overflowed()
				continue
			}
			s.deliver(kind, words...)
			work += deliveryWork + size/bytesPerStep
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if exact := all.byName[Channels][string(channel)]; exact != nil {
		deliver(exact, Channels, []byte("message"), channel, message)
	}
	for _, pattern := range all.byName[Patterns] {
		fits, more := glob.Match(pattern.name, channel, maxMatchWork)
		work += more
		if fits {
			deliver(pattern, Patterns, []byte("pmessage"), pattern.name, channel, message)
		}
	}
	return work
}

// DropEventSubscribers disconnects those on this gateway, for when they have missed an event.
func (h *Hub) DropEventSubscribers() {
	all := &h.onEvents
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, byName := range all.byName {
		for _, subscription := range byName {
			for s := range subscription.subscribers {
				s.sink.Overflowed()
			}
		}
	}
}
