package pubsub

import (
	"strconv"

	"example.com/leasehold/gateway/resp"
)

// invalidationChannel is what a client subscribes to, in order to get another connection's invalidations.
// Its subscriber also has a channel of its own on the nodes, so that any gateway can send it those.
const invalidationChannel = "__redis__:invalidate"

func (h *Hub) redirectChannel(client int64) string {
	return h.name(redirects, strconv.FormatInt(client, 10))
}

// Redirect sends a client an array of keys to invalidate, or with none all keys. It reports whether the node has taken
// the message, and whether the client was subscribed.
func (h *Hub) Redirect(client int64, keys []byte) (sent, heard bool) {
	if reply := h.ask("PUBLISH", h.redirectChannel(client), string(keys)); !resp.IsError(reply) {
		receivers, _ := resp.Integer(reply)
		return true, receivers > 0
	}
	return false, false
}

// TakesRedirects reports whether a client on any gateway is subscribed to invalidations, or gives an error reply.
func (h *Hub) TakesRedirects(client int64) (subscribed bool, failed []byte) {
	counts, failed := h.countSubscribers([]string{h.redirectChannel(client)})
	return failed == nil && counts[0] > 0, failed
}

// Interrupted invalidates every key, since an invalidation may be among the messages that were lost.
func (s *Subscriber) Interrupted() { s.invalidate(nil) }

// invalidate passes on what Redirect has sent.
func (s *Subscriber) invalidate(keys []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, wanted := s.names[Channels][invalidationChannel]; !wanted {
		return
	}
	push := resp.AppendBulk(s.version.AppendPush(nil, 2), "invalidate")
	if s.version == resp.V2 {
		push = resp.AppendBulks(s.version.AppendPush(nil, 3), "message", invalidationChannel)
	}
	if len(keys) == 0 {
		s.sink.Push(s.version.AppendNull(push))
	} else {
		s.sink.Push(resp.AppendCommand(push, resp.Texts(keys)...))
	}
}
