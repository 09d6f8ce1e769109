package backend

import "sync"

// Allowance counts connections against a limit. One that is only kept for the
// next borrower gives way to one that is needed now.
type Allowance struct {
	Limit int64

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
	if int64(len(a.holders)) >= a.Limit && !a.evictLocked() {
		return false
	}
	if a.holders == nil {
		a.holders = make(map[*Pipe]struct{})
	}
	a.holders[pipe] = struct{}{}
	return true
}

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
	delete(a.holders, pipe)
}
