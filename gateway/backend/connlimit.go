package backend

import (
	"sync"
	"sync/atomic"
)

// TotalConnLimit bounds the dedicated connections of all tenants together. Its last quarter is kept for tenants that
// have few, so that some tenants cannot take them all.
type TotalConnLimit struct {
	Limit int64
	used  atomic.Int64
}

// take counts one more connection for a tenant that already has held, if there is room.
func (p *TotalConnLimit) take(held int) bool {
	const few = 16
	limit := p.Limit
	if held >= few {
		limit -= limit / 4
	}
	for used := p.used.Load(); used < limit; used = p.used.Load() {
		if p.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

// ConnLimit bounds one tenant's dedicated connections. At the limit, a spare connection is closed to make room for one
// that is needed.
type ConnLimit struct {
	Total *TotalConnLimit

	mu      sync.Mutex
	limit   int64
	holders map[*Conn]struct{}
}

// SetLimit applies to the connections that follow.
func (a *ConnLimit) SetLimit(limit int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limit = limit
}

// Used returns the number of connections that are open or opening.
func (a *ConnLimit) Used() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int64(len(a.holders))
}

func (a *ConnLimit) take(c *Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if (int64(len(a.holders)) >= a.limit || !a.Total.take(len(a.holders))) && !a.evictLocked() {
		return false
	}
	if a.holders == nil {
		a.holders = make(map[*Conn]struct{})
	}
	a.holders[c] = struct{}{}
	return true
}

// evictLocked closes a spare connection, whose place in the total the caller takes.
func (a *ConnLimit) evictLocked() bool {
	for holder := range a.holders {
		if holder.closeIfSpare() {
			delete(a.holders, holder)
			return true
		}
	}
	return false
}

func (a *ConnLimit) release(c *Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, held := a.holders[c]; held {
		delete(a.holders, c)
		a.Total.used.Add(-1)
	}
}
