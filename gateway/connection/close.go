package connection

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	pool "github.com/libp2p/go-buffer-pool"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

// Reason is why a connection ends. It is also a metric's label.
type Reason string

func (r Reason) Error() string { return string(r) }

// The reasons that do not come from a tenant's own changes.
const (
	ClosedByClient Reason = "client"
	ProtocolError  Reason = "protocol_error"
	SignInTimeout  Reason = "sign_in_timeout"
	UnreadReplies  Reason = "unread_replies"
	TooMuchInput   Reason = "input_while_blocked"
	OverBudget     Reason = "gateway_memory"
	OverQuota      Reason = "connection_quota"
	NoDatabase     Reason = "database_refused"
	NoTracking     Reason = "tracking_withdrawn"
	Shutdown       Reason = "shutdown"
	Panicked       Reason = "panic"
)

// lingerFor is how long a closing connection's input is thrown away.
const lingerFor = time.Second

// Context ends when the connection does. Any goroutine may call it.
func (c *Conn) Context() context.Context { return c.ctx }

// Ended reports whether the connection has ended. Any goroutine may call it.
func (c *Conn) Ended() bool { return c.ended.Load() }

// Leave has the connection closed once the replies so far are written.
func (c *Conn) Leave(why Reason) { c.leaving = why }

// End closes the connection now. No further command is taken up, and no more output is
// kept. It does not block, and any goroutine may call it.
func (c *Conn) End(why Reason) {
	c.cancel(why)
	if !c.ended.Swap(true) {
		c.Task.Post(c.closeSocket)
	}
}

func (c *Conn) closeSocket() {
	if !c.closed {
		c.closed = true
		c.Socket.Close()
		c.Task.Wake()
	}
}

// recoverPanic is deferred wherever the loop works for one connection, so that a panic closes only that connection.
func (c *Conn) recoverPanic() {
	if cause := recover(); cause != nil {
		c.Crash(cause)
	}
}

// Crash closes the connection after a panic. Any goroutine may call it.
func (c *Conn) Crash(cause any) {
	c.End(Panicked)
	c.server.Log.Error("a panic closed a connection", "cause", cause, "stack", string(debug.Stack()))
}

// finish is the last turn of the connection's task.
func (c *Conn) finish() {
	c.released = true
	defer c.server.forget(c)
	defer c.recoverPanic()
	c.await(func() bool { return c.backlog != nil || c.Socket.Unwritten() > 0 })
	if !c.ended.Load() {
		c.linger()
	}
	c.End(c.leaving)
	c.closeSocket()
	c.handler.Close()
}

// linger ends the output and reads the input to its end. Closing with input
// unread resets the connection, which can destroy the last reply.
func (c *Conn) linger() {
	c.Socket.CloseWrite()
	for end := time.Now().Add(lingerFor); !c.ended.Load() && c.Task.Loop().Now().Before(end); c.Task.SuspendUntil(end) {
		waste := pool.Get(resp.LargeBytes)
		n, err := c.Socket.Read(waste)
		pool.Put(waste)
		if err != nil && !errors.Is(err, loop.ErrNoInput) {
			return
		}
		c.Task.Charge(n / loop.BytesPerUnit)
		if c.Socket.Readable() {
			c.Task.Wake()
		}
	}
}

// drained reports whether the gateway is stopping and the connection should close now. A client that is inside a
// transaction, or has sent part of a lone command, may finish it first.
func (c *Conn) drained() bool {
	return c.draining.Load() && !c.handler.InTransaction() && (c.handled || c.reader.Buffered() == 0 && !c.Socket.InputWaits())
}
