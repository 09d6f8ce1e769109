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
	roomPatience = 5 * time.Second
	roomRetry    = 5 * time.Millisecond
	// writeBytes is about the most that is written to a node at once.
	writeBytes = 2 * chunkBytes
)

// room is how much may be copied to a node before its memory is looked at again.
type room struct {
	// looking is held by the one copy that waits for room, which keeps the others behind it.
	looking sync.Mutex
	left    int64
	// lacking is when the node was first seen to have no room, or zero if it last had some.
	lacking time.Time
}

// awaitRoom returns once a node has room for so many bytes. The tenant's quota is reserved there, but other
// tenants may have borrowed that memory, and gateways take it back only as the node fills.
func (l *Leg) awaitRoom(ctx context.Context, to *primary, bytes int) error {
	to.room.looking.Lock()
	defer to.room.looking.Unlock()
	if to.room.left -= int64(bytes); to.room.left >= 0 || to.cluster.External {
		return nil
	}
	for ; ; l.pace.gather(ctx, roomRetry) {
		info, err := to.admin.text(ctx, strings.Fields("INFO "+engine.MemorySections)...)
		if err != nil {
			return err
		}
		memory := engine.ParseMemory(info)
		free := memory.WriteLimit() - memory.Used - int64(bytes)
		if free >= 0 || !memory.Short() {
			to.room.lacking = time.Time{}
		} else if to.room.lacking.IsZero() {
			to.room.lacking = time.Now()
		}
		if to.room.lacking.IsZero() || l.pace.hurried() || time.Since(to.room.lacking) > roomPatience {
			to.room.left = max(free/4, memory.Percent(1)/4)
			return nil
		}
	}
}
