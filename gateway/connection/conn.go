// Package connection owns clients' sockets. It frames a client's commands for a Handler, and
// writes the replies in the order of those commands, within bounds on what one client can make
// the gateway hold. It knows nothing of tenants or of what commands mean.
//
// A Conn belongs to its task's loop. Its exported methods are for that task, on the loop or off
// it, unless they say otherwise.
package connection

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

// Handler serves one connection. Its methods are called on the loop, and all but Flushed by the connection's task.
type Handler interface {
	// BeginBatch is called before each read. arrived is when that input began to arrive, and betweenCommands says that
	// no partial command is buffered.
	BeginBatch(arrived time.Time, betweenCommands bool)
	// Handle starts a command, and must call Reserve once for it. The command is valid only during the call.
	Handle(req *resp.Request)
	// Reject answers input that cannot be framed, after which the connection closes.
	Reject(err error)
	// EndTurn is called when the task is about to give the loop back.
	EndTurn()
	// Held returns the memory that the client's input takes in the handler.
	Held() int
	// InTransaction reports whether a drain must let the client go on.
	InTransaction() bool
	// Flushed is told of the bytes that were written, and of the batches of pushes that came.
	Flushed(bytes, deliveries int)
	// Close frees what the handler holds. It may wait.
	Close()
}

// Conn is one client's connection.
type Conn struct {
	// Fixed.
	Task          *loop.Task
	Socket        *loop.Socket
	Remote, Local netip.AddrPort
	server        *Server
	handler       Handler
	ctx           context.Context // its cause is why the connection ended
	cancel        context.CancelCauseFunc

	// Any goroutine may use these. draining says that the gateway is stopping, and that this connection's time to close
	// has come.
	ended, draining atomic.Bool
	inbox           inbox

	// Only the connection's task uses these.
	reader resp.RequestReader
	input  *budget.Holder
	// leaving, once set, ends the connection after the replies so far.
	leaving Reason
	// handled says that a command has been handled in this turn.
	handled bool

	// These may be used only on the loop.
	replies
	// inputSince is when the input that is yet to be read began to arrive. It is zero while there is none.
	inputSince time.Time
	// closed says that the socket has been closed, and released that the handler has been closed too.
	closed, released bool
}

// ready is called by the loop when the socket has input, or room.
func (c *Conn) ready() {
	if c.Socket.Readable() {
		c.noteInput()
		c.Task.Wake()
	}
	if c.Socket.Writable() {
		c.flushLater()
	}
}

func (c *Conn) noteInput() {
	if c.inputSince.IsZero() {
		c.inputSince = c.Task.Loop().Now()
	}
}

// serve is one turn of the connection's task.
func (c *Conn) serve() {
	c.serveCommands()
	if !c.open() && !c.released {
		c.finish()
	}
}

func (c *Conn) open() bool { return c.leaving == "" && !c.ended.Load() }

// serveCommands reads the socket at most once, and starts each command that is complete.
func (c *Conn) serveCommands() {
	defer c.recoverPanic()
	for hasRead := false; c.open(); {
		req, whole, err := c.next()
		switch {
		case whole:
			c.handler.Handle(req)
			c.handled = true
			if c.reader.Buffered() > 0 && c.Task.TurnIsOver() {
				c.endTurn(true)
				return
			}
		case err != nil:
			c.handler.Reject(err)
			c.leaving = ProtocolError
		case c.drained():
			c.leaving = Shutdown
		case !hasRead && c.Socket.Readable():
			hasRead, c.follows = true, false
			c.noteInput()
			c.handler.BeginBatch(c.inputSince, c.reader.Buffered() == 0)
			if !c.read() {
				c.leaving = ClosedByClient // It may have closed only its sending half.
			}
		default:
			c.handled = false
			c.reader.Release()
			c.endTurn(c.Socket.Readable())
			return
		}
	}
}

func (c *Conn) next() (*resp.Request, bool, error) {
	if !c.reader.Wide() {
		return c.reader.Next()
	}
	var req *resp.Request
	var whole bool
	var err error
	c.Task.Off(func() { req, whole, err = c.reader.Next() })
	return req, whole && !c.ended.Load(), err
}

func (c *Conn) endTurn(more bool) {
	c.handler.EndTurn()
	c.countInput()
	if more {
		c.Task.Wake()
	}
}

// read reads once, and reports whether more input can come.
func (c *Conn) read() bool {
	if c.reader.GrowsSlowly() {
		c.Task.Off(c.reader.MakeRoom)
		c.countInput()
	}
	if c.ended.Load() {
		return false
	}
	n, err := c.reader.Fill(c.Socket)
	c.inputSince = time.Time{}
	if c.Socket.Readable() {
		c.noteInput()
	}
	c.Task.Charge(n / loop.BytesPerUnit)
	if c.reader.Held() > resp.LargeBytes {
		c.countInput()
	}
	return err == nil || errors.Is(err, loop.ErrNoInput)
}

func (c *Conn) countInput() { c.input.Set(c.reader.Held() + c.handler.Held()) }

// Buffered returns the bytes of further commands that have been read.
func (c *Conn) Buffered() int { return c.reader.Buffered() }

// Limits bound what a connection may hold.
type Limits struct {
	Request    resp.Limits
	ReplyBytes int
	// Input and Output account for its memory, and may be nil.
	Input, Output *budget.Holder
}

// SetLimits applies to the commands and replies that follow.
func (c *Conn) SetLimits(limits Limits) {
	c.Task.On(func() {
		c.reader.Limits, c.input, c.limit, c.output = limits.Request, limits.Input, limits.ReplyBytes, limits.Output
		c.countOutput()
	})
}

// Move takes the connection to the loop that its task's group wants it on. Every
// command must have been answered, and the task must be on its loop.
func (c *Conn) Move() {
	c.Task.Move(func() {
		c.Task.Loop().StopTimer(&c.batchTimer)
		c.Socket.Detach()
	}, c.attach)
}

func (c *Conn) attach() {
	if c.closed {
		return
	}
	if err := c.Socket.Attach(c.Task.Loop(), c.ready); err != nil {
		c.server.Log.Error("cannot give a connection to an event loop", "error", err)
		c.End(Shutdown)
	}
	c.ready()
}
