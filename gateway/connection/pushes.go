package connection

import (
	"bytes"
	"sync"
	"sync/atomic"

	"example.com/leasehold/gateway/fifo"
)

// inbox has the pushes that the loop has yet to see. They can come from any goroutine. The loop
// takes them before it changes the order of the output in any other way, so each push has the
// place that it had when it came. It also takes them before its next flush, which bounds the inbox.
type inbox struct {
	waiting atomic.Bool

	mu     sync.Mutex
	pushes []byte
}

// Push sends what no command asked for. Any goroutine may call it. The bytes are not kept.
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
	case !c.hold(len(pushes)):
	case c.fence > c.retired:
		s := c.slot(c.fence)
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
		c.fence = c.reserved
	})
}

// divertedPush is a push that goes elsewhere once a place's reply has been written.
type divertedPush struct {
	after Place
	push  []byte
	to    func(push []byte)
}

// Divert is Push for one that goes to a function, which must not block, when it would have been written.
func (c *Conn) Divert(push []byte, to func(push []byte)) {
	push = bytes.Clone(push)
	c.Task.Post(func() {
		if c.hold(len(push)) {
			if c.diverted == nil {
				c.diverted = new(fifo.Queue[divertedPush])
			}
			c.diverted.Push(divertedPush{c.fence, push, to})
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
