package backend

import (
	"sync"
	"sync/atomic"
)

// TotalAllowance bounds several allowances together. Its last quarter is kept for those
// that have few connections, so that some tenants cannot take them all.
type TotalAllowance struct {
	Limit int64
	used  atomic.Int64
}

// take counts a connection for an allowance that has held, if there is room.
func (p *TotalAllowance) take(held int) bool {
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

// Allowance counts connections against a limit. One that is only kept for the
// next borrower gives way to one that is needed now.
type Allowance struct {
	Total *TotalAllowance

	mu      sync.Mutex
	limit   int64
	holders map[*Conn]struct{}
}

// SetLimit applies to the connections that follow.
func (a *Allowance) SetLimit(limit int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limit = limit
}

// Used returns the number of connections that are open or opening.
func (a *Allowance) Used() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int64(len(a.holders))
}

func (a *Allowance) take(c *Conn) bool {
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
func (a *Allowance) evictLocked() bool {
	for holder := range a.holders {
		if holder.closeIfSpare() {
			delete(a.holders, holder)
			return true
		}
	}
	return false
}

func (a *Allowance) release(c *Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, held := a.holders[c]; held {
		delete(a.holders, c)
		a.Total.used.Add(-1)
	}
}
