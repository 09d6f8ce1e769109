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
	// Retain makes the source listen until release is called. Neither function may be called on a loop.
	Retain() (release func())
	// Await returns once the source listens on every node, or at the deadline.
	Await(deadline time.Time)
}

// eventSubscribers holds this gateway's subscriptions that a keyspace event can match. The gateway does the matching
// itself, because events come from every node and carry the engine's database numbers, not the tenant's.
type eventSubscribers struct {
	mu     sync.Mutex
	byName map[Kind]map[string]*eventSubscription
}

type eventSubscription struct {
	name        []byte
	subscribers map[*Subscriber]struct{}
}

// matchesEvents reports whether a channel's name, or a pattern, can match the channel of a keyspace event.
func matchesEvents(kind Kind, name string) bool {
	if kind == Patterns {
		name = literalStart(name)
	}
	return kind != ShardChannels && strings.HasPrefix(name, eventChannels) || kind == Patterns && strings.HasPrefix(eventChannels, name)
}

// joinEvents registers a new subscription for keyspace events, if any can match it. leaveEvents undoes that.
func (s *Subscriber) joinEvents(kind Kind, name string) {
	if !matchesEvents(kind, name) {
		return
	}
	s.eventSubscriptions++
	if s.eventSubscriptions == 1 {
		s.releaseEvents = s.hub.Events.Retain()
	}
	all := &s.hub.eventSubscribers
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
	if !matchesEvents(kind, name) {
		return
	}
	all := &s.hub.eventSubscribers
	all.mu.Lock()
	subscribers := all.byName[kind][name].subscribers
	delete(subscribers, s)
	if len(subscribers) == 0 {
		delete(all.byName[kind], name)
	}
	all.mu.Unlock()
	s.eventSubscriptions--
	if s.eventSubscriptions == 0 {
		s.releaseEvents()
		s.releaseEvents = nil
	}
}

// Notify gives a keyspace event to this gateway's subscribers. It returns the work that this took, in the steps that
// glob.Match counts. It can take long, so it must not be called on a loop. It does not keep its arguments.
func (h *Hub) Notify(channel, message []byte) (work int) {
	// One delivery costs about deliveryWork steps, and one more step for every bytesPerStep bytes.
	const deliveryWork, bytesPerStep = 50, 2
	all, size, copied := &h.eventSubscribers, len(channel)+len(message), 0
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

// DropEventSubscribers disconnects this gateway's subscribers to keyspace events. It is called when they have missed
// one.
func (h *Hub) DropEventSubscribers() {
	all := &h.eventSubscribers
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
