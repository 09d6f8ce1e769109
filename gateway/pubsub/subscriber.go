package pubsub

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// nameOverhead is about what a subscription costs beyond its name.
const nameOverhead = 64

// Sink takes a client's messages.
type Sink interface {
	// Push must not block. The bytes are valid only during the call.
	Push(push []byte)
	// Overflowed says that a message was more than could be held for the client. It must not block.
	Overflowed()
}

// Subscriber is one client's subscriptions. One goroutine at a time uses it. It
// holds connections only while there are any.
type Subscriber struct {
	hub       *Hub
	sink      Sink
	client    int64
	refuse    Refuse
	onNodes   subscriptionSet
	nameBytes int
	// onEvents counts the subscriptions that keyspace events can reach. While there are any, releaseEvents is not nil.
	onEvents      int
	releaseEvents func()

	// mu is held while a message is passed on, so none follows the end of its
	// subscription. The user's goroutine alone writes what it guards, a name at a time, since a loop waits for it.
	mu      sync.Mutex
	version resp.Version
	names   map[Kind]map[string]struct{}
	message []byte // reused
}

// NewSubscriber returns a subscriber to nothing, for the client with an ID.
func (h *Hub) NewSubscriber(sink Sink, client int64, version resp.Version, refuse Refuse) *Subscriber {
	s := &Subscriber{hub: h, sink: sink, client: client, refuse: refuse, version: version, names: map[Kind]map[string]struct{}{Channels: {}, ShardChannels: {}, Patterns: {}}}
	s.onNodes = subscriptionSet{hub: h, receiver: s}
	return s
}

// SetVersion changes the protocol of what follows.
func (s *Subscriber) SetVersion(version resp.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

// Count returns the number of subscriptions of a kind. s may be nil.
func (s *Subscriber) Count(kind Kind) int {
	if s == nil {
		return 0
	}
	return len(s.names[kind])
}

// Active reports whether there are any subscriptions. s may be nil.
func (s *Subscriber) Active() bool {
	return s.Count(Channels)+s.Count(ShardChannels)+s.Count(Patterns) > 0
}

// Subscribe returns the confirmations once messages will be delivered, or an
// error and changes nothing. Messages can reach the sink before it returns. It
// fails only for the home cluster: the others join when they can.
func (s *Subscriber) Subscribe(kind Kind, names [][]byte) []byte {
	deadline := time.Now().Add(s.hub.timeout())
	added, failed := s.admit(kind, names)
	if failed != nil {
		return failed
	}
	var reply []byte
	for _, name := range names {
		if _, had := s.names[kind][string(name)]; !had {
			s.mu.Lock()
			s.names[kind][string(name)] = struct{}{}
			s.mu.Unlock()
			s.charge(nameOverhead + len(name))
			s.joinEvents(kind, string(name))
		}
		reply = s.confirm(reply, kind, "subscribe", resp.AppendBulk(nil, name))
	}
	if len(added) == 0 {
		return reply
	}

	commands := s.commands(nil, "SUBSCRIBE", kind, added)
	if failed := await(s.onNodes.changeHome(commands), deadline); failed != nil {
		s.remove(kind, added, time.Now())
		if exhausted := route.Exhausted(); bytes.Equal(failed, exhausted.Reply()) {
			return s.refuse(exhausted)
		}
		return failed
	}
	for _, result := range s.onNodes.changeOthers(commands) {
		await(result, deadline)
	}
	if s.onEvents > 0 {
		s.hub.Events.Await(deadline)
	}
	return reply
}

// admit returns those of the names that are new, once each, or the error for all. From
// then on patterns among them count against the tenant's limit.
func (s *Subscriber) admit(kind Kind, names [][]byte) (added []string, failed []byte) {
	h := s.hub
	total, seen := int(h.nameBytes.Load()), make(map[string]bool)
	for _, name := range names {
		if _, had := s.names[kind][string(name)]; had || seen[string(name)] {
			continue
		}
		if kind == Patterns {
			if failed = h.checkLength("pattern", name, s.refuse); failed != nil {
				return nil, failed
			}
		}
		if total += nameOverhead + len(name); total > h.limits.SubscriptionBytes {
			return nil, s.refuse.overLimit("a tenant's subscriptions can take at most %d bytes on one gateway; use patterns", h.limits.SubscriptionBytes)
		}
		seen[string(name)], added = true, append(added, string(name))
	}
	if kind != Patterns {
		return added, nil
	}
	fits, failed := h.patterns.add(added)
	if failed == nil && !fits {
		failed = s.refuse.overLimit("over %d different patterns (the gateway's --max-patterns) would stall a node that others share; use fewer and wider ones, or SUBSCRIBE. "+
			"A pattern counts once more for every %d bytes after its first *", h.limits.Patterns, searchBytesPerPattern)
	}
	return added, unsent(failed)
}

// forget ends a subscription that it has, here but not on any node.
func (s *Subscriber) forget(kind Kind, name string) {
	s.mu.Lock()
	delete(s.names[kind], name)
	s.mu.Unlock()
	s.charge(-nameOverhead - len(name))
	s.leaveEvents(kind, name)
	if kind == Patterns {
		s.hub.patterns.remove(name)
	}
}

func (s *Subscriber) charge(bytes int) {
	s.nameBytes += bytes
	s.hub.nameBytes.Add(int64(bytes))
}

// Held returns the memory that the subscriptions take. s may be nil.
func (s *Subscriber) Held() int {
	if s == nil {
		return 0
	}
	return s.nameBytes
}

// Unsubscribe ends the named subscriptions, or all of the kind, and returns the
// confirmations.
func (s *Subscriber) Unsubscribe(kind Kind, names [][]byte) []byte {
	ending := make([]string, len(names))
	for i, name := range names {
		ending[i] = string(name)
	}
	if len(names) == 0 {
		ending = slices.Sorted(maps.Keys(s.names[kind]))
	}
	if len(ending) == 0 {
		return s.confirm(nil, kind, "unsubscribe", s.version.AppendNull(nil))
	}
	return s.remove(kind, ending, time.Now().Add(s.hub.timeout()))
}

// remove ends subscriptions and returns the confirmations. It waits until the
// deadline for the node that counts subscribers to know.
func (s *Subscriber) remove(kind Kind, names []string, deadline time.Time) (reply []byte) {
	listening := s.Active()
	for _, name := range names {
		if _, had := s.names[kind][name]; had {
			s.forget(kind, name)
		}
		reply = s.confirm(reply, kind, "unsubscribe", resp.AppendBulk(nil, name))
	}

	if commands := s.commands(nil, "UNSUBSCRIBE", kind, names); listening {
		await(s.onNodes.changeHome(commands), deadline)
		s.onNodes.changeOthers(commands)
	}
	if !s.Active() {
		s.Close()
	}
	return reply
}

// Close ends every subscription. The subscriber can be used again.
func (s *Subscriber) Close() {
	var commands []byte
	for kind, names := range s.names {
		// A node drops all of a closed connection's subscriptions at once, so many are ended in steps first.
		if len(names) > stepNames {
			commands = s.commands(commands, "UNSUBSCRIBE", kind, slices.Collect(maps.Keys(names)))
		}
		for name := range names {
			s.forget(kind, name)
		}
	}
	if commands != nil {
		deadline := time.Now().Add(s.hub.timeout())
		for _, result := range append([]<-chan []byte{s.onNodes.changeHome(commands)}, s.onNodes.changeOthers(commands)...) {
			await(result, deadline)
		}
	}
	s.onNodes.close()
}

func await(result <-chan []byte, deadline time.Time) (failed []byte) {
	select {
	case failed = <-result:
		return failed
	case <-time.After(time.Until(deadline)):
		return route.FailureReply(backend.Unreachable)
	}
}

// commands appends what makes the engine do verb for at least one name.
func (s *Subscriber) commands(dst []byte, verb string, kind Kind, names []string) []byte {
	one := func(verb string, kind Kind) {
		for step := range slices.Chunk(names, stepNames) {
			dst = resp.AppendBulk(resp.AppendArray(dst, 1+len(step)), verb)
			for _, name := range step {
				dst = resp.AppendBulk(dst, s.hub.name(kind, name))
			}
		}
	}
	if one(verb, kind); kind == Patterns {
		one("P"+verb, Channels)
	}
	if kind == Channels && slices.Contains(names, invalidationChannel) {
		dst = resp.AppendCommand(dst, verb, s.hub.redirectChannel(s.client))
	}
	return dst
}

// confirm appends the confirmation for a name, which is a whole reply.
func (s *Subscriber) confirm(dst []byte, kind Kind, verb string, name []byte) []byte {
	count := s.Count(Channels) + s.Count(Patterns)
	switch kind {
	case Patterns:
		verb = "p" + verb
	case ShardChannels:
		verb, count = "s"+verb, s.Count(ShardChannels)
	}
	dst = resp.AppendBulk(s.version.AppendPush(dst, 3), verb)
	return resp.AppendInt(append(dst, name...), count)
}

// Subscriptions is for its connections to nodes.
func (s *Subscriber) Subscriptions() (commands []byte) {
	for _, kind := range []Kind{Channels, ShardChannels, Patterns} {
		s.mu.Lock()
		names := slices.Collect(maps.Keys(s.names[kind]))
		s.mu.Unlock()
		if len(names) > 0 {
			commands = s.commands(commands, "SUBSCRIBE", kind, names)
		}
	}
	return commands
}

// Subscribed needs nothing done.
func (s *Subscriber) Subscribed() {}

// Heard passes on "message CHANNEL TEXT" and "pmessage PATTERN CHANNEL TEXT",
// under the names that the client knows.
func (s *Subscriber) Heard(words [][]byte) {
	if len(words) < 3 {
		return
	}
	kind, namespace := Channels, Channels
	switch verb := string(words[0]); {
	case verb == "pmessage":
		kind = Patterns
	case verb != "message":
		return
	case bytes.HasPrefix(words[1], []byte(s.hub.name(redirects, ""))):
		s.invalidate(words[2])
		return
	case bytes.HasPrefix(words[1], []byte(s.hub.name(ShardChannels, ""))):
		kind, namespace, words[0] = ShardChannels, ShardChannels, []byte("smessage")
	}
	for i := 1; i < len(words)-1; i++ {
		var ours bool
		if words[i], ours = bytes.CutPrefix(words[i], []byte(s.hub.name(namespace, ""))); !ours {
			return
		}
	}

	s.deliver(kind, words...)
}

// deliver sends a message whose second word names a subscription, unless that has ended.
func (s *Subscriber) deliver(kind Kind, words ...[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, wanted := s.names[kind][string(words[1])]; !wanted {
		return
	}
	message := s.version.AppendPush(s.message[:0], len(words))
	for _, word := range words {
		message = resp.AppendBulk(message, word)
	}
	s.sink.Push(message)
	if cap(message) <= resp.LargeBytes {
		s.message = message
	}
}
