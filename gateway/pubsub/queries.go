package pubsub

import (
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// listingRest is the pause after a listing, as a multiple of the time that it took the node.
const listingRest = 9

func (h *Hub) ask(words ...string) []byte {
	router := h.router()
	return router.Do(route.Call{Wire: resp.AppendCommand(nil, words...), To: h.Target(router.Map())})[0]
}

// list returns the names of a kind that match a pattern and have subscribers. The node
// walks every tenant's channels for that, so a tenant's listings go one at a time, and
// take at most a tenth of the node's time for each gateway.
func (h *Hub) list(kind Kind, pattern string) (names []string, failed []byte) {
	router := h.router()
	patience := time.NewTimer(router.Timeout() / 2)
	defer patience.Stop()
	began := time.Now()
	select {
	case h.listing <- struct{}{}:
	case <-patience.C:
		return nil, resp.Errorf("THROTTLED the tenant lists its channels or patterns too often for a node that others share; the command did not run and is safe to retry")
	}
	router.Late = time.Since(began)
	to := h.Target(router.Map())
	call := func(words ...string) route.Call { return route.Call{Wire: resp.AppendCommand(nil, words...), To: to} }
	replies := router.Do(call("TIME"), call("PUBSUB", "CHANNELS", h.name(kind, pattern)), call("TIME"))
	time.AfterFunc(listingRest*between(replies[0], replies[2], router.Timeout()), func() { <-h.listing })
	if resp.IsError(replies[1]) {
		return nil, replies[1]
	}
	for _, element := range resp.Elements(replies[1]) {
		if name, ours := strings.CutPrefix(string(resp.Text(element)), h.name(kind, "")); ours {
			names = append(names, name)
		}
	}
	return names, nil
}

// between returns the time from one reply to TIME to another. It is 0 if either failed, or
// if it is longer than the calls can have taken, as when the node's clock was set.
func between(first, second []byte, most time.Duration) time.Duration {
	from, to := backend.ParseTime(first), backend.ParseTime(second)
	if from == 0 || to == 0 || to-from > most {
		return 0
	}
	return to - from
}

// Active returns the reply to PUBSUB CHANNELS or SHARDCHANNELS.
func (h *Hub) Active(kind Kind, pattern []byte, refuse Refuse) []byte {
	if failed := h.checkListing(kind, pattern, refuse); failed != nil {
		return failed
	}
	names, failed := h.list(kind, string(pattern))
	if failed != nil {
		return failed
	}
	return resp.AppendCommand(nil, names...)
}

// checkListing returns the error for a pattern that would take long over the tenant's names, or nil.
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
		names[i] = h.name(kind, string(channel))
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

// countSubscribers returns the number for each of the engine's channels.
func (h *Hub) countSubscribers(names []string) (counts []int64, failed []byte) {
	for step := range slices.Chunk(names, stepNames) {
		reply := h.ask(slices.Concat([]string{"PUBSUB", "NUMSUB"}, step)...)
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
