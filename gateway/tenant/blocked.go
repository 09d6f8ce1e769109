package tenant

import (
	"sync/atomic"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/usage"
)

// BlockedKeys bounds the keys that a tenant's clients are blocked on or watch, all together. A node
// lets go of each such key when its client wakes or its watch fails, and one write can do that to every client.
// It is safe for concurrent use.
type BlockedKeys struct {
	limit int
	count atomic.Int64
}

// Add counts a client's keys until Remove, or returns the error for a command that must not block or watch.
func (b *BlockedKeys) Add(keys int) (refused *refusal.Error) {
	for {
		count := b.count.Load()
		if count+int64(keys) > int64(b.limit) {
			return refusal.By(usage.GatewayLimit, refusal.Generic, "clients that are blocked on or watch over %d keys together (the gateway's --max-blocked-keys) would stall a node that others share; wait on fewer keys", b.limit)
		}
		if b.count.CompareAndSwap(count, count+int64(keys)) {
			return nil
		}
	}
}

// Remove undoes Add.
func (b *BlockedKeys) Remove(keys int) { b.count.Add(-int64(keys)) }
