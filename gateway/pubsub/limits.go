package pubsub

import (
	"strings"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/usage"
)

const (
	// Every searchBytesPerPattern of a pattern's searchBytes count as one more pattern.
	searchBytesPerPattern = 8
	// maxListingWork bounds the bytes that a node may compare for one PUBSUB CHANNELS.
	maxListingWork = 32 << 20
	// A node copies a message for each receiver before it serves anyone else. The copies of a message that is larger
	// than largeMessage may take maxFanOutBytes in all. For a smaller message, counting the receivers is not worth the
	// round trip.
	largeMessage, maxFanOutBytes = 64 << 10, 64 << 20
	// namesPerCommand is the most names that are sent to a node in one command, so that it serves others in between.
	namesPerCommand = 1024
)

// Limits bound what a tenant's channels cost a node, which matches every message of
// every tenant against all the patterns that it holds.
type Limits struct {
	// SubscriptionBytes bounds the names that clients of one gateway are subscribed to.
	SubscriptionBytes int
	// Patterns bounds the distinct patterns on all gateways together, each counted by its patternWeight.
	Patterns int
	// ChannelBytes bounds a pattern, and a name that is matched against patterns.
	ChannelBytes int
}

// searchBytes returns the length of a pattern after its first star. A node may compare that part at every byte of a
// name, while it compares the part before the star only once.
func searchBytes(pattern string) int {
	_, search, _ := strings.Cut(pattern, "*")
	return len(search)
}

// patternWeight returns how much a pattern counts towards Limits.Patterns.
func patternWeight(pattern string) int { return 1 + searchBytes(pattern)/searchBytesPerPattern }

// literalStart returns what every name that matches a pattern begins with.
func literalStart(pattern string) string {
	if end := strings.IndexAny(pattern, `*?[\`); end >= 0 {
		return pattern[:end]
	}
	return pattern
}

// Refuse counts the refusal of a client's command that is over a limit, and returns the error reply.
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

// CheckPublish returns the error reply for a message that must not be published, or nil. For a large message it asks
// the node to count the receivers. That blocks, so it does so inside block, which must run its argument off the loop.
func (h *Hub) CheckPublish(kind Kind, channel, message []byte, block func(func()), refuse Refuse) (failed []byte) {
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
	block(func() { receivers, failed = h.countReceivers(kind, string(channel)) })
	if failed == nil && receivers*int64(size) > maxFanOutBytes {
		return refuse.overLimit("%d bytes for each of up to %d subscribers are over the limit of %d for one message, and would stall a node that others share; "+
			"store the value in a key, and publish its name", size, receivers, maxFanOutBytes)
	}
	return asNotRun(failed)
}

// asNotRun turns the error of a query that had to precede a command into the error of that command, which did not run.
// The query's own TIMEOUT would tell the client that the command may have run. failed may be nil.
func asNotRun(failed []byte) []byte {
	if failed != nil && route.Unanswered(failed) {
		return route.FailureReply(backend.Unreachable)
	}
	return failed
}

// countReceivers returns an upper bound on the copies that a node makes of a message. It assumes that a pattern matches
// if the channel begins with the pattern's literalStart.
func (h *Hub) countReceivers(kind Kind, channel string) (total int64, failed []byte) {
	names := []string{h.engineName(kind, channel)}
	if kind == Channels {
		patterns, failed := h.patterns.recent()
		if failed != nil {
			return 0, failed
		}
		for _, pattern := range patterns {
			if strings.HasPrefix(channel, literalStart(pattern)) {
				names = append(names, h.engineName(Patterns, pattern))
			}
		}
	}
	counts, failed := h.countSubscribers(names)
	for _, count := range counts {
		total += count
	}
	return total, failed
}
