package mover

import (
	"context"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/internal/engine"
)

const (
	// roomPatience bounds a wait for room, in case the node is full of something other than borrowed memory.
	roomPatience = 10 * time.Second
	roomRetry    = 5 * time.Millisecond
	// writeBytes is about the most that is written to a node at once.
	writeBytes = 2 * chunkBytes
)

// room is how much may be copied to a node before its memory is looked at again.
type room struct {
	// looking is held by the one copy that waits for room, which keeps the others behind it.
	looking sync.Mutex
	left    int64
}

// awaitRoom returns once a node has room for so many bytes. The tenant's quota is reserved there, but other
// tenants may have borrowed that memory, and gateways take it back only as the node fills.
func (l *Leg) awaitRoom(ctx context.Context, to *primary, bytes int) error {
	to.room.looking.Lock()
	defer to.room.looking.Unlock()
	if to.room.left -= int64(bytes); to.room.left >= 0 || to.cluster.External {
		return nil
	}
	for end := time.Now().Add(roomPatience); ; l.pace.gather(ctx, roomRetry) {
		info, err := to.admin.text(ctx, strings.Fields("INFO "+engine.MemorySections)...)
		if err != nil {
			return err
		}
		memory := engine.ParseMemory(info)
		free := memory.WriteLimit() - memory.Used - int64(bytes)
		if free >= 0 || !memory.Short() || l.pace.hurried() || time.Now().After(end) {
			to.room.left = max(free/4, memory.Percent(1)/4)
			return nil
		}
	}
}
