package backend

import (
	"sync/atomic"

	"example.com/leasehold/gateway/loop"
)

// maxSpare is the most dedicated connections to one node that a pool keeps on a loop for
// the next borrower.
const maxSpare = 16

// dedicatedState marks a connection that serves one client at a time. Such a connection never reconnects, since its
// state on the node would be gone.
type dedicatedState struct {
	// spare says that nobody has borrowed it. Whoever swaps that to false may use or close it.
	spare atomic.Bool
	// listens says that pushes are due from the start.
	listens bool
}

func (c *Conn) borrowed() bool { return c.dedicated != nil && !c.dedicated.spare.Load() }

// Borrow returns a connection for the caller alone, who must Return or Close it. It must be called on l.
func (p *ConnPool) Borrow(l *loop.Loop, addr string) *Conn {
	node := p.connsTo(l, addr)
	for len(node.spare) > 0 {
		last := len(node.spare) - 1
		c := node.spare[last]
		node.spare[last], node.spare = nil, node.spare[:last]
		if !c.closed && c.dedicated.spare.Swap(false) {
			return c
		}
	}
	return p.newConn(l, addr, p.profile.Listener, new(dedicatedState))
}

// Return gives back a borrowed connection that has no state left on its node.
func (c *Conn) Return() {
	node := c.pool.connsTo(c.loop, c.addr)
	if len(node.spare) == maxSpare || c.closed || c.sent.Len() > 0 {
		c.Close()
		return
	}
	c.dedicated.spare.Store(true)
	node.spare = append(node.spare, c)
}

// Listen returns a new dedicated connection whose pushes go to listener. Any goroutine may
// call it, and must then use Post and PostClose.
func (p *ConnPool) Listen(addr string, listener Listener) *Conn {
	return p.newConn(p.group.Home(), addr, listener, &dedicatedState{listens: true})
}

// closeIfSpare closes a dedicated connection that nobody has borrowed, and reports
// whether it did. Any goroutine may call it.
func (c *Conn) closeIfSpare() bool {
	spare := c.dedicated.spare.Swap(false)
	if spare {
		c.loop.Post(c.refuseJobs)
	}
	return spare
}
