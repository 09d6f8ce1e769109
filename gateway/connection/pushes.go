package connection

import (
	"bytes"
	"sync"
	"sync/atomic"

	"example.com/leasehold/gateway/fifo"
)

// inbox holds the pushes that the loop has yet to see, which can come from any goroutine. The loop empties it before it
// reserves or answers a command, so a push keeps the order that it had when it came. The loop also empties it before
// each flush, which bounds its size.
type inbox struct {
	waiting atomic.Bool

	mu     sync.Mutex
	pushes []byte
}

// Push sends a message that is not a command's reply. Any goroutine may call it. The bytes are not kept.
func (c *Conn) Push(push []byte) {
	c.inbox.mu.Lock()
	defer c.inbox.mu.Unlock()
	c.inbox.pushes = append(c.inbox.pushes, push...)
	if !c.inbox.waiting.Swap(true) {
		c.Task.Post(c.takePushes)
	}
}

// Overflowed closes a connection whose pushes have had to be dropped. Any goroutine may call it.
func (c *Conn) Overflowed() { c.End(UnreadReplies) }

func (c *Conn) takePushes() {
	if c.inbox.waiting.Load() {
		c.placePushes(c.inbox.take())
	}
}

func (in *inbox) take() (pushes []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting.Store(false)
	pushes, in.pushes = in.pushes, nil
	return pushes
}

func (c *Conn) placePushes(pushes []byte) {
	switch {
	case !c.countHeld(len(pushes)):
	case c.pushBarrier > c.retired:
		s := c.slot(c.pushBarrier)
		s.pushes = append(s.pushes, pushes...)
	default:
		if !c.urgent {
			c.deliveries++
		}
		c.Socket.Append(pushes)
		c.flushSoon()
	}
}

// HoldPushes keeps pushes from now on behind the reply to the latest command.
func (c *Conn) HoldPushes() {
	c.Task.On(func() {
		c.takePushes()
		c.pushBarrier = c.reserved
	})
}

// divertedPush is a push that is given to a function once the reply at the position after has been written.
type divertedPush struct {
	after Position
	push  []byte
	to    func(push []byte)
}

// Divert is like Push, but gives the push to a function at the point where it would have been written. The function
// must not block.
func (c *Conn) Divert(push []byte, to func(push []byte)) {
	push = bytes.Clone(push)
	c.Task.Post(func() {
		if c.countHeld(len(push)) {
			if c.diverted == nil {
				c.diverted = new(fifo.Queue[divertedPush])
			}
			c.diverted.Push(divertedPush{c.pushBarrier, push, to})
			c.deliveries++
			c.flushSoon()
		}
	})
}

func (c *Conn) releaseDiverted() {
	for c.diverted != nil && c.diverted.At(0).after <= c.retired {
		d := c.diverted.Pop()
		if c.diverted.Len() == 0 {
			c.diverted = nil
		}
		c.held -= len(d.push)
		d.to(d.push)
	}
}
