package backend

import (
	"time"

	"example.com/leasehold/gateway/loop"
)

const (
	// On each loop, a pool has up to plainLanes shared connections to a node for ordinary jobs.
	// It uses the first that is not clogged, so nearly always one, which batches best.
	plainLanes = 3
	bulkLane   = plainLanes
	// cloggedAfter is how long a connection's oldest job may have waited.
	cloggedAfter = 20 * time.Millisecond
)

// nodeConns are a pool's connections to one node on one loop.
type nodeConns struct {
	// lanes are the shared ones, each made when it is first needed.
	lanes [plainLanes + 1]*Conn
	// spare are dedicated ones that are kept for the next borrower.
	spare []*Conn
}

func (p *ConnPool) connsTo(l *loop.Loop, addr string) *nodeConns {
	byAddr := &p.byLoop[l.Index()]
	node := (*byAddr)[addr]
	if node == nil {
		if *byAddr == nil {
			*byAddr = make(map[string]*nodeConns)
		}
		node = new(nodeConns)
		(*byAddr)[addr] = node
	}
	return node
}

// Shared returns a connection on which a job will not wait behind others' slow or
// stalled ones. Bulk jobs, with large commands or replies, have one of their own.
// Jobs keep their order only on one connection. It must be called on l.
func (p *ConnPool) Shared(l *loop.Loop, addr string, bulk bool) *Conn {
	if bulk {
		return p.lane(l, addr, bulkLane)
	}
	for i := range plainLanes {
		if c := p.lane(l, addr, i); !c.clogged() {
			return c
		}
	}
	return p.lane(l, addr, 0)
}

// Post sends a job on the first shared connection of the pool's home loop. Any goroutine may call it.
func (p *ConnPool) Post(addr string, job *Job) {
	l := p.group.Home()
	l.Post(func() { p.lane(l, addr, 0).Send(job) })
}

func (p *ConnPool) lane(l *loop.Loop, addr string, i int) *Conn {
	node := p.connsTo(l, addr)
	if node.lanes[i] == nil {
		node.lanes[i] = p.newConn(l, addr, p.profile.Listener, nil)
	}
	return node.lanes[i]
}

func (c *Conn) clogged() bool {
	oldest := c.oldest()
	return oldest != nil && c.loop.Now().Sub(oldest.queued) > cloggedAfter
}

// Overdue reports whether the node may yet run a job whose deadline has passed.
func (c *Conn) Overdue() bool {
	for i := range c.sent.Len() {
		if c.sent.At(i).receiver == nil {
			return true
		}
	}
	return false
}

// oldest returns the job that has waited longest for a reply, or nil.
func (c *Conn) oldest() *pendingJob {
	switch {
	case c.sent.Len() > 0:
		return c.sent.At(0)
	case c.waiting.Len() > 0:
		return &c.waiting.At(0).pendingJob
	}
	return nil
}
