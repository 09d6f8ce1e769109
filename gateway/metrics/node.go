package metrics

import "sync/atomic"

// Node is what a gateway has seen of one node, over all tenants.
type Node struct {
	// Latency is from writing to the reply, for a sample of the writes.
	Latency Latency
	// These count the sendings that found no connection, had no reply by their
	// deadline, or lost their connection.
	Unreachable, NoReply, Lost atomic.Int64
	// Retries counts commands tried again after the node failed them, and Trips openings of its breaker.
	Retries, Trips atomic.Int64
}
