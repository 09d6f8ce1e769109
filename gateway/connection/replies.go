package connection

import (
	"sync"
	"time"

	pool "github.com/libp2p/go-buffer-pool"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

const (
	// stallLimit is how long a client that the gateway waits for may read nothing.
	stallLimit = 30 * time.Second
	// Up to batchBytes of replies wait for the rest of their batch, which comes from several nodes, because a write
	// costs as much as several commands. They wait for as long as the batch has taken so far, within these bounds.
	batchBytes                    = 16 << 10
	leastBatchWait, mostBatchWait = 2 * time.Millisecond, 50 * time.Millisecond
)

// Position is a command's position in the order of replies, counted from 1.
type Position uint64

// replies puts a client's replies in order.
//
// It holds at most limit bytes. From three quarters of that no more commands are started;
// if those under way, or pushes, still pass it, the connection is closed. Stopping any sooner
// would deadlock the many clients that send a whole pipeline before they read.
type replies struct {
	// backlog is nil while every command has been answered.
	backlog *backlog
	// reserved is the last position given out, and retired the last whose reply has gone to the socket.
	reserved, retired Position
	// pushBarrier is the last position whose reply a push must not overtake. It has no effect once that position is
	// retired.
	pushBarrier Position
	// diverted holds the pushes from Divert that wait for a reply to be written. It is nil while there are none.
	diverted *fifo.Queue[divertedPush]
	// follows says that the next command belongs to the same batch as the previous one.
	follows bool
	// batchBegan is when the first command of the latest batch was taken up.
	batchBegan time.Time
	window     window
	// held is the bytes of replies and pushes that are not yet written.
	held, limit int
	output      *budget.Holder
	// deliveries counts the batches of pushes since the last flush.
	deliveries int
	// flushDue says that the loop will call Flush, and urgent that it must not wait for the rest of a batch.
	flushDue, urgent bool
	batchTimer       loop.Timer
	// stalled is when the socket last took any of the output that waits, or zero if none does.
	stalled time.Time
	// awaited says that the task waits for room.
	awaited bool
}

// backlog is the commands that are under way. It is pooled, so that an idle connection has none.
type backlog struct {
	slots fifo.Queue[slot]
	// early holds the replies that came before those of earlier commands.
	early fifo.Queue[earlyReplies]
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

type slot struct {
	size          int // of the command
	follows, done bool
	// pushes follow the reply.
	reply, pushes []byte
}

// earlyReplies is a pooled buffer, which is free once the position last has been retired.
type earlyReplies struct {
	data []byte
	last Position
}

// Reserve gives a command of size bytes the next position, first waiting until there is room for it. It must be called
// on the loop.
func (c *Conn) Reserve(size int) Position {
	if c.full() {
		c.follows = false
		c.await(c.full)
	}
	c.takePushes()
	if c.backlog == nil {
		c.backlog, _ = backlogs.Get().(*backlog)
	}
	if !c.follows {
		c.batchBegan = c.Task.Loop().Now()
	}
	s := c.backlog.slots.Add()
	s.size, s.follows, c.follows = size, c.follows, true
	c.window.enter(size)
	c.countOutput()
	c.reserved++
	return c.reserved
}

// leaveBatch makes the last command a batch by itself, so that its reply waits for no other, and none for it.
func (c *Conn) leaveBatch() {
	c.follows = false
	if c.backlog != nil {
		c.slot(c.reserved).follows = false
		c.flushLater()
	}
}

func (c *Conn) full() bool {
	return c.window.full() || c.held >= c.limit/4*3 || c.window.open+c.held > 0 && c.output.Tight()
}

// await waits while busy, closing the connection if the client stops reading.
func (c *Conn) await(busy func() bool) {
	c.handler.EndTurn()
	c.awaited = true
	for busy() && !c.ended.Load() {
		now := c.Task.Loop().Now()
		if !c.stalled.IsZero() && now.Sub(c.stalled) >= stallLimit {
			c.End(UnreadReplies)
		} else {
			c.Task.SuspendUntil(now.Add(stallLimit / 4))
		}
	}
	c.awaited = false
}

func (c *Conn) countOutput() { c.output.Set(c.held + c.window.openBytes) }

func (c *Conn) slot(at Position) *slot { return c.backlog.slots.At(int(at - c.retired - 1)) }

// Reply answers a command, on the loop. The reply is kept if it is longer than
// resp.LargeBytes. With silent it counts, but is not sent.
func (c *Conn) Reply(at Position, reply []byte, silent bool) {
	c.takePushes()
	c.window.observe(len(reply))
	if silent || !c.countHeld(len(reply)) {
		reply = nil
	}
	if at != c.retired+1 {
		s := c.slot(at)
		s.done, s.reply = true, c.backlog.keep(at, reply)
		return
	}
	s, slots := c.slot(at), &c.backlog.slots
	for s.reply, s.done = reply, true; slots.Len() > 0 && slots.At(0).done; slots.Drop() {
		c.retire(slots.At(0))
	}
	if c.diverted != nil {
		c.flushSoon()
	}
	c.backlog.free(c.retired)
	if slots.Len() == 0 {
		backlogs.Put(c.backlog)
		c.backlog = nil
	}
	c.flushLater()
}

// countHeld counts n more bytes of output, and closes the connection if that passes the limit. It reports whether to
// keep them.
func (c *Conn) countHeld(n int) bool {
	c.held += n
	if c.held > c.limit {
		c.End(UnreadReplies)
	}
	c.countOutput()
	return !c.ended.Load()
}

func (c *Conn) retire(s *slot) {
	c.retired++
	c.window.leave(s.size)
	if c.closed {
		return
	}
	c.Socket.Append(s.reply)
	if s.pushes != nil {
		c.Socket.Append(s.pushes)
	}
}

// keep returns a reply that stays valid until its position is retired.
func (b *backlog) keep(at Position, reply []byte) []byte {
	const leastBuffer = 4 << 10
	if len(reply) == 0 || len(reply) > resp.LargeBytes {
		return reply
	}
	last := b.early.Len() - 1
	if last < 0 || len(reply) > cap(b.early.At(last).data)-len(b.early.At(last).data) {
		b.early.Push(earlyReplies{data: pool.Get(max(len(reply), leastBuffer))[:0]})
		last++
	}
	buffer := b.early.At(last)
	buffer.data, buffer.last = append(buffer.data, reply...), max(buffer.last, at)
	return buffer.data[len(buffer.data)-len(reply):]
}

func (b *backlog) free(retired Position) {
	for b.early.Len() > 0 && b.early.At(0).last <= retired {
		pool.Put(b.early.Pop().data)
	}
}

func (c *Conn) flushLater() {
	if !c.flushDue {
		c.flushDue = true
		c.Task.Loop().FlushLater(c)
	}
}

// flushSoon is flushLater for output that must not wait for the rest of a batch.
func (c *Conn) flushSoon() {
	c.urgent = true
	c.flushLater()
}

// Flush implements loop.Flusher. It writes the replies that are in order, as far as the socket takes them. While the
// rest of their batch is outstanding, it sets a timer instead.
func (c *Conn) Flush() {
	defer c.recoverPanic()
	c.flushDue = false
	if c.awaited {
		c.Task.Wake()
	}
	l := c.Task.Loop()
	if c.backlog != nil && c.backlog.slots.At(0).follows && !c.urgent && c.stalled.IsZero() && c.Socket.Unwritten() <= batchBytes {
		if !c.batchTimer.IsSet() {
			l.SetTimer(&c.batchTimer, l.Now().Add(min(max(l.Now().Sub(c.batchBegan), leastBatchWait), mostBatchWait)))
		}
		return
	}
	l.StopTimer(&c.batchTimer)

	n, err := c.Socket.Flush()
	c.held -= n
	c.countOutput()
	c.Task.Charge(n / loop.BytesPerUnit)
	c.handler.Flushed(n, c.deliveries)
	c.deliveries, c.urgent = 0, false
	c.releaseDiverted()
	switch {
	case err != nil:
		c.End(ClosedByClient)
	case c.Socket.Unwritten() == 0:
		c.stalled = time.Time{}
	case n > 0 || c.stalled.IsZero():
		c.stalled = l.Now()
	}
	if err == nil && c.Socket.Writable() {
		c.Socket.Revisit()
	}
}

// Bulky reports whether the client's recent replies were longer than size. It must be called on the loop.
func (c *Conn) Bulky(size int) bool { return c.window.largest > size }

// Grow adds to the size of a command that is not yet answered.
func (c *Conn) Grow(at Position, bytes int) {
	c.Task.On(func() {
		c.slot(at).size += bytes
		c.window.openBytes += bytes
		c.countOutput()
	})
}

// Answered reports whether every command up to a position has been answered.
func (c *Conn) Answered(at Position) (answered bool) {
	c.Task.On(func() { answered = c.retired >= at })
	return answered
}
