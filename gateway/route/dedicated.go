package route

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
)

// DedicatedConn is a client's hold on a connection of its own, for calls that block or
// that leave state on it. It borrows one for whichever node they go to.
type DedicatedConn struct {
	task *loop.Task
	// watching says that keys are watched on the connection. A call that cannot
	// run there gets a null, which is what EXEC answers after a conflict.
	watching  bool
	pool      *backend.ConnPool
	conn      *backend.Conn
	abandoned bool
}

// Dedicate returns a hold on no connection yet. The router's task must stay on its loop until Return or Abandon.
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
