package mover

import (
	"context"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/internal/engine"
)

const (
	// If a node has had no room for roomTimeout, it is full of something other than borrowed memory, and
	// waiting will not help.
	roomTimeout = 5 * time.Second
	roomRetry   = 5 * time.Millisecond
	// writeBytes is about the most that is written to a node at once.
	writeBytes = 2 * chunkBytes
)

// memoryAllowance is how many bytes may be copied to a node before its free memory is read again.
type memoryAllowance struct {
	// mu is also held while a copy waits for room, so that other copies queue behind it.
	mu   sync.Mutex
	left int64
	// shortSince is when the node was first seen to have no room. It is zero while the node has some.
	shortSince time.Time
}

// awaitRoom waits until a node has room for so many bytes. The tenant's quota is reserved there, but other
// tenants may have borrowed that memory, and gateways take it back only as the node fills. It does not wait
// during a switch.
func (s *Syncer) awaitRoom(ctx context.Context, to *primary, bytes int) error {
	to.allowance.mu.Lock()
	defer to.allowance.mu.Unlock()
	to.allowance.left -= int64(bytes)
	if to.allowance.left >= 0 || to.cluster.External {
		return nil
	}
	for {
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
			// Others write to the node too, so only a part of what is free is taken before the next reading.
			to.allowance.left = max(free/4, memory.Percent(1)/4)
			return nil
		}
		s.pacer.sleep(ctx, roomRetry)
	}
}
