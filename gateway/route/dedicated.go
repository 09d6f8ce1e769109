package route

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
)

// DedicatedConn gives one client a connection to itself, for calls that block or that leave state on the connection. It
// borrows one to whichever node the calls go to.
type DedicatedConn struct {
	task *loop.Task
	// watching says that keys are watched on the connection. A call that cannot
	// run there gets a null, which is what EXEC answers after a conflict.
	watching  bool
	pool      *backend.ConnPool
	conn      *backend.Conn
	abandoned bool
}

// Dedicate returns a DedicatedConn that has not borrowed a connection yet. The router's task must stay on its loop
// until Return or Abandon.
func (r *Router) Dedicate() *DedicatedConn { return &DedicatedConn{task: r.Task} }

// Watch ties the calls that follow to the present connection. None may be under way.
func (d *DedicatedConn) Watch() { d.watching = true }

func (d *DedicatedConn) connTo(pool *backend.ConnPool, node string) *backend.Conn {
	if d.conn == nil || (d.pool != pool || d.conn.Addr() != node) && !d.watching {
		d.giveBack()
		d.pool, d.conn = pool, pool.Borrow(d.task.Loop(), node)
	}
	if d.abandoned {
		d.conn.Close()
	}
	return d.conn
}

// Return gives back the connection, on which nothing may be watched any more.
func (d *DedicatedConn) Return() { d.task.On(d.giveBack) }

func (d *DedicatedConn) giveBack() {
	if d.conn != nil {
		d.conn.Return()
		d.conn = nil
	}
}

// Abandon closes the connection, which fails the call on it and any later one.
func (d *DedicatedConn) Abandon() { d.task.On(d.abandon) }

func (d *DedicatedConn) abandon() {
	d.abandoned = true
	if d.conn != nil {
		d.conn.Close()
	}
}
