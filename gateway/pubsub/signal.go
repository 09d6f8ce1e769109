package pubsub

import (
	"sync"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
)

// Signal tells every gateway that something about a tenant has changed.
type Signal struct {
	hub     *Hub
	channel string
	raised  func()

	start   sync.Once
	antenna *antenna
}

// NewSignal returns the signal of a name. After Listen, raised is called
// whenever any gateway raises it, or may have done so unheard. It must not block.
func (h *Hub) NewSignal(name string, raised func()) *Signal {
	return &Signal{hub: h, channel: h.name(signals, name), raised: raised}
}

// Listen starts listening, the first time that it is called.
func (s *Signal) Listen() {
	s.start.Do(func() { s.antenna = s.hub.newAntenna(s.hub.home, s) })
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
	if s.antenna != nil {
		s.antenna.close()
	}
}

func (s *Signal) subscriptions() []byte { return resp.AppendCommand(nil, "SUBSCRIBE", s.channel) }

func (s *Signal) tuned() { s.raised() }

func (s *Signal) heard(words [][]byte, _ *backend.Batch) {
	if len(words) > 0 && string(words[0]) == "message" {
		s.raised()
	}
}
