package backend

import (
	"sync"
	"sync/atomic"
)

// Pool bounds several allowances together. Its last quarter is kept for those
// that have few connections, so that some tenants cannot take them all.
type Pool struct {
	Limit int64
	used  atomic.Int64
}

// take counts a connection for an allowance that has held, if there is room.
func (p *Pool) take(held int) bool {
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
	Pool *Pool
	// Refused is told of each connection that is not allowed.
	Refused func()

	mu      sync.Mutex
	limit   int64
	holders map[*Pipe]struct{}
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

func (a *Allowance) take(pipe *Pipe) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if (int64(len(a.holders)) >= a.limit || !a.Pool.take(len(a.holders))) && !a.evictLocked() {
		a.Refused()
		return false
	}
	if a.holders == nil {
		a.holders = make(map[*Pipe]struct{})
	}
	a.holders[pipe] = struct{}{}
	return true
}

// evictLocked closes a spare connection, whose place in the pool the caller takes.
func (a *Allowance) evictLocked() bool {
	for holder := range a.holders {
		if holder.closeIfSpare() {
			delete(a.holders, holder)
			return true
		}
	}
	return false
}

func (a *Allowance) release(pipe *Pipe) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, held := a.holders[pipe]; held {
		delete(a.holders, pipe)
		a.Pool.used.Add(-1)
	}
}
