package route

import (
	"sync"

	"example.com/leasehold/gateway/backend"
)

// Lease is a client's hold on a dedicated connection, for calls that block or
// that leave state on it. It borrows one for whichever node they go to. The
// zero value holds none.
type Lease struct {
	// watching says that keys are watched on the connection. A call that cannot
	// run there gets a null, which is what EXEC answers after a conflict.
	watching bool

	mu        sync.Mutex
	link      *backend.Link
	pipe      *backend.Pipe
	abandoned bool
}

// Watch ties the lease's calls to its present connection. None may be under way.
func (l *Lease) Watch() { l.watching = true }

func (l *Lease) pipeTo(link *backend.Link, node string) *backend.Pipe {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pipe == nil || (l.link != link || l.pipe.Addr() != node) && !l.watching {
		l.returnLocked()
		l.link, l.pipe = link, link.Borrow(node)
	}
	if l.abandoned {
		l.pipe.Close()
	}
	return l.pipe
}

// Return gives back the connection, on which nothing may be watched any more.
func (l *Lease) Return() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returnLocked()
}

func (l *Lease) returnLocked() {
	if l.pipe != nil {
		l.link.Return(l.pipe)
	}
	l.pipe = nil
}

// Abandon closes the connection, which fails the call on it and any later one.
func (l *Lease) Abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned = true
	if l.pipe != nil {
		l.pipe.Close()
	}
}
