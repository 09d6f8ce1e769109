package pubsub

import (
	"strconv"

	"example.com/leasehold/gateway/resp"
)

// invalidationChannel is the channel that a client subscribes to in order to get another connection's invalidations. On
// the nodes, such a client is also subscribed to its own redirectChannel, through which any gateway can reach it.
const invalidationChannel = "__redis__:invalidate"

func (h *Hub) redirectChannel(client int64) string {
	return h.engineName(redirects, strconv.FormatInt(client, 10))
}

// Redirect sends an invalidation to a client on any gateway. keys is a RESP array of names, or empty for all keys. It
// reports whether the node took the message, and whether the client was subscribed.
func (h *Hub) Redirect(client int64, keys []byte) (sent, subscribed bool) {
	if reply := h.runOnNode("PUBLISH", h.redirectChannel(client), string(keys)); !resp.IsError(reply) {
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

// OnInterrupted implements Receiver. It invalidates every key, since an invalidation may be among the lost messages.
func (s *Subscriber) OnInterrupted() { s.invalidate(nil) }

// invalidate gives the client an invalidation that Redirect has sent, if the client is subscribed to those.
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
