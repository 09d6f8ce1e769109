package pubsub

import (
	"strings"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/usage"
)

const (
	// searchBytesPerPattern of a pattern's search count as one more pattern.
	searchBytesPerPattern = 8
	// maxListingWork bounds the bytes that a node may compare for one PUBSUB CHANNELS.
	maxListingWork = 32 << 20
	// A node copies a message for each receiver before it serves anyone else. The copies
	// of one over largeMessage may take maxFanOutBytes. Smaller ones are not worth a question.
	largeMessage, maxFanOutBytes = 64 << 10, 64 << 20
	// stepNames are sent to a node in one command, so that it serves others in between.
	stepNames = 1024
)

// Limits bound what a tenant's channels cost a node, which matches every message of
// every tenant against all the patterns that it holds.
type Limits struct {
	// SubscriptionBytes bounds the names that clients of one gateway are subscribed to.
	SubscriptionBytes int
	// Patterns bounds the different patterns on all gateways, as weight counts them.
	Patterns int
	// ChannelBytes bounds a pattern, and a name that is matched against patterns.
	ChannelBytes int
}

// searchBytes returns the length of a pattern after its first star. A node may compare
// that much at each byte of a name, and what comes before only once.
func searchBytes(pattern string) int {
	_, search, _ := strings.Cut(pattern, "*")
	return len(search)
}

// weight returns the number of patterns that one counts as.
func weight(pattern string) int { return 1 + searchBytes(pattern)/searchBytesPerPattern }

// literalStart returns what every name that matches a pattern begins with.
func literalStart(pattern string) string {
	if end := strings.IndexAny(pattern, `*?[\`); end >= 0 {
		return pattern[:end]
	}
	return pattern
}

// Refuse returns the reply to a client's command that is over a limit, and has it counted.
type Refuse func(*refusal.Error) []byte

func (refuse Refuse) overLimit(format string, args ...any) []byte {
	return refuse(refusal.By(usage.GatewayLimit, refusal.Generic, format, args...))
}

// checkLength returns the error for a pattern or a name that is too long to match, or nil.
func (h *Hub) checkLength(what string, name []byte, refuse Refuse) (failed []byte) {
	if len(name) <= h.limits.ChannelBytes {
		return nil
	}
	return refuse.overLimit("a %s of over %d bytes (the gateway's --max-channel-bytes) would stall a node that others share; use a shorter one", what, h.limits.ChannelBytes)
}

// CheckPublish returns the error for a message that must not be published, or nil. For a
// large one it has wait ask the node to count the receivers.
func (h *Hub) CheckPublish(kind Kind, channel, message []byte, wait func(func()), refuse Refuse) (failed []byte) {
	if kind == Channels {
		if failed = h.checkLength("channel name", channel, refuse); failed != nil {
			return failed
		}
	}
	size := len(channel) + len(message)
	if size <= largeMessage {
		return nil
	}
	var receivers int64
	wait(func() { receivers, failed = h.receivers(kind, string(channel)) })
	if failed == nil && receivers*int64(size) > maxFanOutBytes {
		return refuse.overLimit("%d bytes for each of up to %d subscribers are over the limit of %d for one message, and would stall a node that others share; "+
			"store the value in a key, and publish its name", size, receivers, maxFanOutBytes)
	}
	return unsent(failed)
}

// unsent returns the error for a command that did not run because a question before it
// failed, which may be nil. The question's TIMEOUT would say that the command may have run.
func unsent(failed []byte) []byte {
	if failed != nil && route.Unanswered(failed) {
		return route.FailureReply(backend.Unreachable)
	}
	return failed
}

// receivers returns the most copies that a node makes of a message. A pattern is taken to
// match if it begins like the channel.
func (h *Hub) receivers(kind Kind, channel string) (total int64, failed []byte) {
	names := []string{h.name(kind, channel)}
	if kind == Channels {
		patterns, failed := h.patterns.recent()
		if failed != nil {
			return 0, failed
		}
		for _, pattern := range patterns {
			if strings.HasPrefix(channel, literalStart(pattern)) {
				names = append(names, h.name(Patterns, pattern))
			}
		}
	}
	counts, failed := h.countSubscribers(names)
	for _, count := range counts {
		total += count
	}
	return total, failed
}
