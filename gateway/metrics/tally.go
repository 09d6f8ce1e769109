package metrics

import (
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

// Tally is what a tenant has done on this gateway. Scrapes and usage reports
// read it. It is safe for concurrent use.
type Tally struct {
	Commands, Operations, ReceivedBytes, SentBytes, Hits, Misses, Evictions atomic.Int64
	// NodeTime is in nanoseconds.
	NodeTime atomic.Int64
	// Cached counts replies from the hot key cache.
	Cached atomic.Int64
	// PartialReads and PartialWrites count split commands that failed in part.
	PartialReads, PartialWrites atomic.Int64
	// Latency is from the reading of each command to its reply.
	Latency Latency

	// waited is in nanoseconds.
	failures, waits, waited [len(usage.ByReason{})]atomic.Int64
	client                  [len(usage.ClientCounts{})]atomic.Int64
}

// Failed counts a command or a connection that failed.
func (t *Tally) Failed(reason usage.Reason) { t.failures[reason].Add(1) }

// Waited counts commands that were held up, for a time in all.
func (t *Tally) Waited(reason usage.Reason, commands int64, d time.Duration) {
	t.waits[reason].Add(commands)
	t.waited[reason].Add(int64(d))
}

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
		Commands: t.Commands.Load(), Operations: t.Operations.Load(), ReceivedBytes: t.ReceivedBytes.Load(), SentBytes: t.SentBytes.Load(),
		Hits: t.Hits.Load(), Misses: t.Misses.Load(), Evictions: t.Evictions.Load(), Latency: t.Latency.Counts(),
		NodeMicros: time.Duration(t.NodeTime.Load()).Microseconds(),
	}
	for i := range t.failures {
		c.Errors[i], c.Waits[i], c.WaitMicros[i] = t.failures[i].Load(), t.waits[i].Load(), time.Duration(t.waited[i].Load()).Microseconds()
	}
	for i := range t.client {
		c.Client[i] = t.client[i].Load()
	}
	return c
}
