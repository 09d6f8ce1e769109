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

// nameOverhead is about how many bytes a subscription takes beyond its name.
const nameOverhead = 64

// Sink takes a client's messages.
type Sink interface {
	// Push must not block. The bytes are valid only during the call.
	Push(push []byte)
	// Overflowed says that a message for the client had to be dropped. It must not block.
	Overflowed()
}

// Subscriber is one client's subscriptions. One goroutine at a time may call its methods, apart from those of Receiver.
// It has connections to nodes only while it has subscriptions.
type Subscriber struct {
	hub       *Hub
	sink      Sink
	client    int64
	refuse    Refuse
	onNodes   subscriptionSet
	nameBytes int
	// eventSubscriptions counts the subscriptions that keyspace events can match. While there are any, releaseEvents is
	// not nil.
	eventSubscriptions int
	releaseEvents      func()

	// mu is held while a message is delivered, so that no message follows the end of its subscription. Only the
	// goroutine that uses the Subscriber changes version and names, so it reads them without mu. It holds mu for one
	// name at a time, because an event loop may be waiting for the lock.
	mu      sync.Mutex
	version resp.Version
	names   map[Kind]map[string]struct{}
	message []byte // This buffer is reused for each delivery.
}

// NewSubscriber returns a Subscriber that has no subscriptions yet. client is the connection's ID.
func (h *Hub) NewSubscriber(sink Sink, client int64, version resp.Version, refuse Refuse) *Subscriber {
	s := &Subscriber{hub: h, sink: sink, client: client, refuse: refuse, version: version, names: map[Kind]map[string]struct{}{Channels: {}, ShardChannels: {}, Patterns: {}}}
	s.onNodes = subscriptionSet{hub: h, receiver: s}
	return s
}

// SetVersion changes the protocol in which later messages and confirmations are encoded.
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

// Subscribe subscribes to the names, and returns the confirmations once messages will be delivered. If the home cluster
// fails, it returns an error reply and changes nothing. Other clusters cannot fail it: they are subscribed to as soon
// as they can be. Messages can reach the sink before Subscribe returns.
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
		reply = s.appendConfirmation(reply, kind, "subscribe", resp.AppendBulk(nil, name))
	}
	if len(added) == 0 {
		return reply
	}

	commands := s.appendCommands(nil, "SUBSCRIBE", kind, added)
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
	if s.eventSubscriptions > 0 {
		s.hub.Events.Await(deadline)
	}
	return reply
}

// admit checks the names against the tenant's limits. It returns those that are new, each once, or an error reply that
// refuses them all. New patterns count towards the tenant's limit from here on.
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
		total += nameOverhead + len(name)
		if total > h.limits.SubscriptionBytes {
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
	return added, asNotRun(failed)
}

// removeLocal ends one of the client's subscriptions in the gateway, without telling any node.
func (s *Subscriber) removeLocal(kind Kind, name string) {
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

// Held returns the bytes of memory that the subscriptions take. s may be nil.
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
		return s.appendConfirmation(nil, kind, "unsubscribe", s.version.AppendNull(nil))
	}
	return s.remove(kind, ending, time.Now().Add(s.hub.timeout()))
}

// remove ends subscriptions and returns the confirmations. It waits until the deadline for the home cluster's node, so
// that PUBSUB NUMSUB no longer counts them.
func (s *Subscriber) remove(kind Kind, names []string, deadline time.Time) (reply []byte) {
	listening := s.Active()
	for _, name := range names {
		if _, had := s.names[kind][name]; had {
			s.removeLocal(kind, name)
		}
		reply = s.appendConfirmation(reply, kind, "unsubscribe", resp.AppendBulk(nil, name))
	}

	if listening {
		commands := s.appendCommands(nil, "UNSUBSCRIBE", kind, names)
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
		// A node would drop all of a closed connection's subscriptions in one step and stall, so a large number are
		// first ended in batches.
		if len(names) > namesPerCommand {
			commands = s.appendCommands(commands, "UNSUBSCRIBE", kind, slices.Collect(maps.Keys(names)))
		}
		for name := range names {
			s.removeLocal(kind, name)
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

// await returns the result of a Subscription's Change, or an error reply at the deadline.
func await(result <-chan []byte, deadline time.Time) (failed []byte) {
	select {
	case failed = <-result:
		return failed
	case <-time.After(time.Until(deadline)):
		return route.FailureReply(backend.Unreachable)
	}
}

// appendCommands appends the commands that apply verb, SUBSCRIBE or UNSUBSCRIBE, to one or more names on a node.
func (s *Subscriber) appendCommands(dst []byte, verb string, kind Kind, names []string) []byte {
	appendBatches := func(verb string, kind Kind) {
		for step := range slices.Chunk(names, namesPerCommand) {
			dst = resp.AppendBulk(resp.AppendArray(dst, 1+len(step)), verb)
			for _, name := range step {
				dst = resp.AppendBulk(dst, s.hub.engineName(kind, name))
			}
		}
	}
	appendBatches(verb, kind)
	if kind == Patterns { // The commands so far were for the patterns' marker channels.
		appendBatches("P"+verb, Channels)
	}
	if kind == Channels && slices.Contains(names, invalidationChannel) {
		dst = resp.AppendCommand(dst, verb, s.hub.redirectChannel(s.client))
	}
	return dst
}

// appendConfirmation appends the push that confirms a change of subscription. name is already encoded in RESP.
func (s *Subscriber) appendConfirmation(dst []byte, kind Kind, verb string, name []byte) []byte {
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

// SubscribeCommands implements Receiver.
func (s *Subscriber) SubscribeCommands() (commands []byte) {
	for _, kind := range []Kind{Channels, ShardChannels, Patterns} {
		s.mu.Lock()
		names := slices.Collect(maps.Keys(s.names[kind]))
		s.mu.Unlock()
		if len(names) > 0 {
			commands = s.appendCommands(commands, "SUBSCRIBE", kind, names)
		}
	}
	return commands
}

// OnSubscribed implements Receiver.
func (s *Subscriber) OnSubscribed() {}

// OnPush implements Receiver. It delivers "message CHANNEL TEXT" and "pmessage PATTERN CHANNEL TEXT" to the client,
// with the tenant's prefix removed from the names.
func (s *Subscriber) OnPush(words [][]byte) {
	if len(words) < 3 {
		return
	}
	kind, namespace := Channels, Channels
	switch verb := string(words[0]); {
	case verb == "pmessage":
		kind = Patterns
	case verb != "message":
		return
	case bytes.HasPrefix(words[1], []byte(s.hub.engineName(redirects, ""))):
		s.invalidate(words[2])
		return
	case bytes.HasPrefix(words[1], []byte(s.hub.engineName(ShardChannels, ""))):
		kind, namespace, words[0] = ShardChannels, ShardChannels, []byte("smessage")
	}
	for i := 1; i < len(words)-1; i++ {
		var ours bool
		if words[i], ours = bytes.CutPrefix(words[i], []byte(s.hub.engineName(namespace, ""))); !ours {
			return
		}
	}

	s.deliver(kind, words...)
}

// deliver sends the client a message whose second word is the channel or pattern, unless that subscription has ended.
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
