package pubsub

import (
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// listingPauseFactor is the pause after a listing, as a multiple of the time that the node spent on it.
const listingPauseFactor = 9

// runOnNode runs a command on the subscribers' node of the home cluster, and returns its reply.
func (h *Hub) runOnNode(words ...string) []byte {
	router := h.router()
	return router.Do(route.Call{Wire: resp.AppendCommand(nil, words...), To: h.Target(router.Map())})[0]
}

// list returns the names of a kind that match a pattern and have subscribers. The node walks every tenant's channels to
// find them. So a tenant's listings on one gateway run one at a time, each followed by a pause, and take at most a
// tenth of the node's time.
func (h *Hub) list(kind Kind, pattern string) (names []string, failed []byte) {
	router := h.router()
	timeout := time.NewTimer(router.Timeout() / 2)
	defer timeout.Stop()
	began := time.Now()
	select {
	case h.listingLock <- struct{}{}:
	case <-timeout.C:
		return nil, resp.Errorf("THROTTLED the tenant lists its channels or patterns too often for a node that others share; the command did not run and is safe to retry")
	}
	router.Late = time.Since(began)
	to := h.Target(router.Map())
	call := func(words ...string) route.Call { return route.Call{Wire: resp.AppendCommand(nil, words...), To: to} }
	replies := router.Do(call("TIME"), call("PUBSUB", "CHANNELS", h.engineName(kind, pattern)), call("TIME"))
	time.AfterFunc(listingPauseFactor*elapsed(replies[0], replies[2], router.Timeout()), func() { <-h.listingLock })
	if resp.IsError(replies[1]) {
		return nil, replies[1]
	}
	for _, element := range resp.Elements(replies[1]) {
		if name, ours := strings.CutPrefix(string(resp.Text(element)), h.engineName(kind, "")); ours {
			names = append(names, name)
		}
	}
	return names, nil
}

// elapsed returns the time between two replies to TIME. It returns 0 if either failed, or if the result is over limit,
// as when the node's clock was set in between.
func elapsed(first, second []byte, limit time.Duration) time.Duration {
	from, to := backend.ParseTime(first), backend.ParseTime(second)
	if from == 0 || to == 0 || to-from > limit {
		return 0
	}
	return to - from
}

// ActiveChannels returns the reply to PUBSUB CHANNELS or SHARDCHANNELS.
func (h *Hub) ActiveChannels(kind Kind, pattern []byte, refuse Refuse) []byte {
	if failed := h.checkListing(kind, pattern, refuse); failed != nil {
		return failed
	}
	names, failed := h.list(kind, string(pattern))
	if failed != nil {
		return failed
	}
	return resp.AppendCommand(nil, names...)
}

// checkListing returns the error reply for a pattern that would take long to match against the tenant's channels, or
// nil.
func (h *Hub) checkListing(kind Kind, pattern []byte, refuse Refuse) (failed []byte) {
	search := int64(searchBytes(string(pattern)))
	if failed = h.checkLength("pattern", pattern, refuse); failed != nil || search == 0 {
		return failed
	}
	names, failed := h.list(kind, literalStart(string(pattern))+"*")
	var bytes int64
	for _, name := range names {
		bytes += int64(len(name))
	}
	if bytes*search > maxListingWork {
		return refuse.overLimit("matching this pattern against %d bytes of channel names would stall a node that others share; use one whose only * is at its end", bytes)
	}
	return failed
}

// PatternCount returns the reply to PUBSUB NUMPAT.
func (h *Hub) PatternCount() []byte {
	patterns, failed := h.patterns.refresh()
	if failed != nil {
		return failed
	}
	return resp.AppendInt(nil, len(patterns))
}

// SubscriberCounts returns the reply to PUBSUB NUMSUB or SHARDNUMSUB.
func (h *Hub) SubscriberCounts(kind Kind, channels [][]byte) []byte {
	names := make([]string, len(channels))
	for i, channel := range channels {
		names[i] = h.engineName(kind, string(channel))
	}
	counts, failed := h.countSubscribers(names)
	if failed != nil {
		return failed
	}
	reply := resp.AppendArray(nil, 2*len(counts))
	for i, count := range counts {
		reply = resp.AppendInt(resp.AppendBulk(reply, channels[i]), count)
	}
	return reply
}

// countSubscribers returns the number of subscribers to each channel. The names are the engine's.
func (h *Hub) countSubscribers(names []string) (counts []int64, failed []byte) {
	for step := range slices.Chunk(names, namesPerCommand) {
		reply := h.runOnNode(slices.Concat([]string{"PUBSUB", "NUMSUB"}, step)...)
		pairs := resp.Elements(reply)
		if len(pairs) != 2*len(step) {
			return nil, reply
		}
		for pair := range slices.Chunk(pairs, 2) {
			count, _ := resp.Integer(pair[1])
			counts = append(counts, count)
		}
	}
	return counts, nil
}
