// Package budget bounds the memory that clients make a gateway hold, for each tenant and for the process. From
// half of a bound on, holders are told to take no more. If a tenant passes its bound all the same, its largest
// holder is closed. If the process does, the largest holder of the largest tenant is closed.
package budget

import (
	"sync"
	"sync/atomic"
)

// grain is the unit of accounting, in bytes. Ordinary traffic stays below it, and so never touches the counters
// and locks that connections share.
const grain = 16 << 10

// Process is the budget of a gateway. It is safe for concurrent use.
type Process struct {
	limit, tenantLimit int64
	used               atomic.Int64
	// users counts the accounts that hold anything.
	users atomic.Int64

	mu       sync.Mutex
	accounts map[*Account]struct{}
}

// NewProcess returns a budget of limit bytes, of which a tenant may have tenantLimit.
func NewProcess(limit, tenantLimit int64) *Process {
	return &Process{limit: limit, tenantLimit: tenantLimit, accounts: make(map[*Account]struct{})}
}

// Account is one tenant's part of the budget. It is safe for concurrent use.
type Account struct {
	process *Process
	used    atomic.Int64

	mu      sync.Mutex
	holders map[*Holder]struct{} // only the holders that hold anything
}

// Open returns a new account, which must be closed.
func (p *Process) Open() *Account {
	a := &Account{process: p, holders: make(map[*Holder]struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accounts[a] = struct{}{}
	return a
}

// Close forgets the account. Its holders still count until they are closed.
func (a *Account) Close() {
	a.process.mu.Lock()
	defer a.process.mu.Unlock()
	delete(a.process.accounts, a)
}

// Used returns the bytes that are held.
func (a *Account) Used() int64 { return a.used.Load() }

// Tight reports whether holders should take no more than they must. If it is the process that is short of memory,
// that applies only to tenants above an even part.
func (a *Account) Tight() bool {
	p, used := a.process, a.used.Load()
	return used > 0 && (used > p.tenantLimit/2 || p.used.Load() > p.limit/2 && used*p.users.Load() >= p.limit/2)
}

// Holder is something that holds memory, such as a connection's buffers. It is safe for concurrent use.
type Holder struct {
	account *Account
	free    func()
	bytes   atomic.Int64
	closed  bool // account.mu guards it
}

// Holder returns a new holder. free is called if the budget closes the holder. It must free all that is held, and
// must not block. If free is nil, the budget never closes the holder, whose owner must then obey Tight.
func (a *Account) Holder(free func()) *Holder { return &Holder{account: a, free: free} }

// Tight is Account.Tight for the holder's account. h may be nil.
func (h *Holder) Tight() bool { return h != nil && h.account.Tight() }

// Set records how many bytes are held. h may be nil.
func (h *Holder) Set(bytes int) {
	if rounded := int64(bytes) &^ (grain - 1); h != nil && h.bytes.Load() != rounded {
		h.change(rounded)
	}
}

func (h *Holder) change(bytes int64) {
	a, p := h.account, h.account.process
	a.mu.Lock()
	grew := bytes > h.bytes.Load()
	h.setLocked(bytes)
	a.mu.Unlock()
	for grew && a.used.Load() > p.tenantLimit && a.closeLargest() {
	}
	for grew && p.used.Load() > p.limit && p.largest().closeLargest() {
	}
}

func (h *Holder) setLocked(bytes int64) {
	a := h.account
	if h.closed {
		return
	}
	a.holders[h] = struct{}{}
	if bytes == 0 {
		delete(a.holders, h)
	}
	change := bytes - h.bytes.Swap(bytes)
	a.process.used.Add(change)
	switch used := a.used.Add(change); {
	case change > 0 && used == change:
		a.process.users.Add(1)
	case change < 0 && used == 0:
		a.process.users.Add(-1)
	}
}

// Close records that nothing is held, and ignores later calls of Set. h may be nil.
func (h *Holder) Close() {
	if h != nil {
		h.account.mu.Lock()
		defer h.account.mu.Unlock()
		h.setLocked(0)
		h.closed = true
	}
}

func (p *Process) largest() (largest *Account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for a := range p.accounts {
		if largest == nil || a.Used() > largest.Used() {
			largest = a
		}
	}
	return largest
}

// closeLargest closes the largest holder that can be closed, and reports whether there was one. a may be nil.
func (a *Account) closeLargest() bool {
	if a == nil {
		return false
	}
	var largest *Holder
	a.mu.Lock()
	for h := range a.holders {
		if h.free != nil && (largest == nil || h.bytes.Load() > largest.bytes.Load()) {
			largest = h
		}
	}
	a.mu.Unlock()
	if largest == nil {
		return false
	}
	largest.Close()
	largest.free()
	return true
}
