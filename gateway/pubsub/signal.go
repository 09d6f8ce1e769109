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

// NewSignal returns the signal with a name. After Listen, raised is called whenever any gateway raises the signal, or
// may have raised it while this one was not subscribed. raised must not block.
func (h *Hub) NewSignal(name string, raised func()) *Signal {
	s := &Signal{hub: h, channel: h.engineName(signals, name), raised: raised}
	s.onNodes = subscriptionSet{hub: h, receiver: s, homeOnly: true}
	return s
}

// Listen starts listening, the first time that it is called.
func (s *Signal) Listen() {
	s.start.Do(func() { s.onNodes.changeHome(nil) })
}

// Raise sends the signal. It returns nil, or an error reply.
func (s *Signal) Raise() (failed []byte) {
	if reply := s.hub.runOnNode("PUBLISH", s.channel, ""); resp.IsError(reply) {
		return reply
	}
	return nil
}

// Close stops listening for good.
func (s *Signal) Close() {
	s.start.Do(func() {})
	s.onNodes.close()
}

// SubscribeCommands implements Receiver.
func (s *Signal) SubscribeCommands() []byte { return resp.AppendCommand(nil, "SUBSCRIBE", s.channel) }

// OnSubscribed implements Receiver. It calls raised, since a signal may have been missed before the subscription began.
func (s *Signal) OnSubscribed() { s.raised() }

// OnInterrupted implements Receiver. It does nothing, because OnSubscribed follows when the connection is back.
func (s *Signal) OnInterrupted() {}

// OnPush implements Receiver.
func (s *Signal) OnPush(words [][]byte) {
	if len(words) > 0 && string(words[0]) == "message" {
		s.raised()
	}
}
