package metrics

import (
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

// Tally is what a tenant has done on this gateway. Scrapes and usage reports
// read it. It is safe for concurrent use.
type Tally struct {
	Operations, ReceivedBytes, SentBytes, Hits, Misses, Evictions atomic.Int64
	// NodeTime is in nanoseconds.
	NodeTime atomic.Int64
	// Cached counts replies from the hot key cache.
	Cached atomic.Int64
	// PartialReads and PartialWrites count split commands that failed in part.
	PartialReads, PartialWrites atomic.Int64
	// Latency is from the reading of each command to its reply.
	Latency Latency

	refusals [len(usage.Refusals{})]atomic.Int64
	client   [len(usage.ClientCounts{})]atomic.Int64
}

// Refused counts a refusal.
func (t *Tally) Refused(reason usage.Reason) { t.refusals[reason].Add(1) }

// Partial counts a split command that failed in part.
func (t *Tally) Partial(writes bool) {
	if writes {
		t.PartialWrites.Add(1)
	} else {
		t.PartialReads.Add(1)
	}
}

// Counts returns the totals so far.
func (t *Tally) Counts() usage.Counts {
	c := usage.Counts{
		Operations: t.Operations.Load(), ReceivedBytes: t.ReceivedBytes.Load(), SentBytes: t.SentBytes.Load(),
		Hits: t.Hits.Load(), Misses: t.Misses.Load(), Evictions: t.Evictions.Load(), Latency: t.Latency.Counts(),
		NodeMicros: time.Duration(t.NodeTime.Load()).Microseconds(),
	}
	for i := range t.refusals {
		c.Refusals[i] = t.refusals[i].Load()
	}
	for i := range t.client {
		c.Client[i] = t.client[i].Load()
	}
	return c
}
