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

func (p *Pool) admits(held int) bool {
	const few = 16
	used := p.used.Load()
	return used < p.Limit-p.Limit/4 || held < few && used < p.Limit
}

// Allowance counts connections against a limit. One that is only kept for the
// next borrower gives way to one that is needed now.
type Allowance struct {
	Limit int64
	Pool  *Pool
	// Refused is told of each connection that is not allowed.
	Refused func()

	mu      sync.Mutex
	holders map[*Pipe]struct{}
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
	if (int64(len(a.holders)) >= a.Limit || !a.Pool.admits(len(a.holders))) && !a.evictLocked() {
		a.Refused()
		return false
	}
	if a.holders == nil {
		a.holders = make(map[*Pipe]struct{})
	}
	a.holders[pipe] = struct{}{}
	a.Pool.used.Add(1)
	return true
}

func (a *Allowance) evictLocked() bool {
	for holder := range a.holders {
		if holder.closeIfSpare() {
			a.releaseLocked(holder)
			return true
		}
	}
	return false
}

func (a *Allowance) release(pipe *Pipe) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.releaseLocked(pipe)
}

func (a *Allowance) releaseLocked(pipe *Pipe) {
	if _, held := a.holders[pipe]; held {
		delete(a.holders, pipe)
		a.Pool.used.Add(-1)
	}
}
