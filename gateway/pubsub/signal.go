package pubsub

import (
	"sync"

	"example.com/leasehold/gateway/resp"
)

// Signal tells every gateway that something about a tenant has changed.
type Signal struct {
	hub     *Hub
	channel string
	raised  func()

	start   sync.Once
	onNodes subscriptionSet
}

// NewSignal returns the signal of a name. After Listen, raised is called
// whenever any gateway raises it, or may have done so unheard. It must not block.
func (h *Hub) NewSignal(name string, raised func()) *Signal {
	s := &Signal{hub: h, channel: h.name(signals, name), raised: raised}
	s.onNodes = subscriptionSet{hub: h, receiver: s, homeOnly: true}
	return s
}

// Listen starts listening, the first time that it is called.
func (s *Signal) Listen() {
	s.start.Do(func() { s.onNodes.changeHome(nil) })
}

// Raise sends the signal. It returns nil, or an error reply.
func (s *Signal) Raise() (failed []byte) {
	if reply := s.hub.ask("PUBLISH", s.channel, ""); resp.IsError(reply) {
		return reply
	}
	return nil
}

// Close stops listening for good.
func (s *Signal) Close() {
	s.start.Do(func() {})
	s.onNodes.close()
}

// Subscriptions is for its Subscription.
func (s *Signal) Subscriptions() []byte { return resp.AppendCommand(nil, "SUBSCRIBE", s.channel) }

// Subscribed counts as the signal, which may have been raised before.
func (s *Signal) Subscribed() { s.raised() }

// Interrupted waits for Subscribed.
func (s *Signal) Interrupted() {}

// Heard is for its Subscription.
func (s *Signal) Heard(words [][]byte) {
	if len(words) > 0 && string(words[0]) == "message" {
		s.raised()
	}
}
