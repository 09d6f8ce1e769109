package mover

import (
	"context"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/internal/engine"
)

const (
	// After roomPatience without room, a node is taken to be full of something other than borrowed memory.
	roomTimeout = 5 * time.Second
	roomRetry   = 5 * time.Millisecond
	// writeBytes is about the most that is written to a node at once.
	writeBytes = 2 * chunkBytes
)

// memoryAllowance is how much may be copied to a node before its memory is looked at again.
type memoryAllowance struct {
	// mu is held by the one copy that waits for room, which keeps the others behind it.
	mu   sync.Mutex
	left int64
	// shortSince is when the node was first seen to have no room, or zero if it last had some.
	shortSince time.Time
}

// awaitRoom returns once a node has room for so many bytes. The tenant's quota is reserved there, but other
// tenants may have borrowed that memory, and gateways take it back only as the node fills.
func (s *Syncer) awaitRoom(ctx context.Context, to *primary, bytes int) error {
	to.allowance.mu.Lock()
	defer to.allowance.mu.Unlock()
	if to.allowance.left -= int64(bytes); to.allowance.left >= 0 || to.cluster.External {
		return nil
	}
	for ; ; s.pacer.sleep(ctx, roomRetry) {
		info, err := to.admin.text(ctx, strings.Fields("INFO "+engine.MemorySections)...)
		if err != nil {
			return err
		}
		memory := engine.ParseMemory(info)
		free := memory.WriteLimit() - memory.Used - int64(bytes)
		if free >= 0 || !memory.Short() {
			to.allowance.shortSince = time.Time{}
		} else if to.allowance.shortSince.IsZero() {
			to.allowance.shortSince = time.Now()
		}
		if to.allowance.shortSince.IsZero() || s.pacer.isBypassed() || time.Since(to.allowance.shortSince) > roomTimeout {
			to.allowance.left = max(free/4, memory.Percent(1)/4)
			return nil
		}
	}
}
