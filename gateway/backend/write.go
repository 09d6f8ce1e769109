package backend

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"sync"

	"example.com/leasehold/gateway/direct"
)

// FlushAs is Flush for one of the pipe's senders, each of which has a number. One that has an
// idle pipe to itself writes its own jobs: nobody is likely to add to them, and waking the
// writer costs more than they do.
func (p *Pipe) FlushAs(sender int) {
	if !p.writeHere(sender) {
		p.Flush()
	}
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// writeHere reports whether it left the writer nothing to do. It does not wait.
func (p *Pipe) writeHere(sender int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	alone := p.sender == sender
	if p.sender = sender; !alone || p.spare == nil || p.sent.Len() > 0 || p.waiting.Len() == 0 || len(p.waiting.At(0).Wire) > LargeWire {
		return false
	}
	socket, plain := p.spare.Conn.(*direct.Conn)
	if !plain {
		return false
	}
	buf, _ := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	*buf, _ = p.takeLocked(p.spare, (*buf)[:0])
	if rest := (*buf)[socket.TryWrite(*buf):]; len(rest) > 0 {
		p.spare.unwritten, p.spare = [][]byte{bytes.Clone(rest)}, nil
		return false
	}
	return p.waiting.Len() == 0
}

func (p *Pipe) write(ctx context.Context, c *conn) error {
	var buf []byte
	for ctx.Err() == nil {
		var out []byte
		if out, buf = p.take(c, buf[:0]); len(out) == 0 {
			<-p.wake
			// Other clients may be ready to add to the queue. Letting them
			// run first turns many small writes into one.
			runtime.Gosched()
		} else if _, err := c.Write(out); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// drainAfter is how many bytes of replies may come before the writer waits for
// the rest. A node counts large replies as the connection's memory, even those
// that it has written, until it has written them all, and closes a connection
// that passes its maxmemory-clients.
const drainAfter = 8 << 20

// maxSent is the most jobs that a connection has on its node. The node takes
// connections in turn, so this bounds how far one tenant gets ahead of others.
const maxSent = 512

// take returns what the writer must write next. With nothing, it leaves the socket to others.
func (p *Pipe) take(c *conn, buf []byte) (out, grown []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(c.unwritten) > 0 {
		out, grown = c.unwritten[0], buf
		c.unwritten = slices.Delete(c.unwritten, 0, 1)
	} else {
		out, grown = p.takeLocked(c, buf)
	}
	if p.spare = nil; len(out) == 0 {
		p.spare = c
	}
	return out, grown
}

// takeLocked moves jobs from waiting to sent, and returns their bytes: gathered in
// buf, or the first piece of one large job's.
func (p *Pipe) takeLocked(c *conn, buf []byte) (out, grown []byte) {
	if c.ended() != nil {
		return buf, buf
	}
	afterTime := false // buf ends with a TIME
	for p.waiting.Len() > 0 && len(buf) < LargeWire && p.undrained < drainAfter && p.sent.Len() < maxSent {
		large := len(p.waiting.At(0).Wire) > LargeWire
		if large && len(buf) > 0 {
			break
		}
		if len(buf) == 0 && !p.dedicated { // a dedicated pipe's commands may block
			p.stopwatch.writing(p.sent.Len() + 1)
		}
		job := p.waiting.Pop()
		wire := job.Wire
		job.Wire = nil
		if job.Wait > 0 {
			job.Deadline = job.Deadline.Add(job.Wait)
		}
		p.tracked = p.tracked || job.Tracked
		job.size = int32(len(wire))
		timed := job.Timer != nil
		if timed {
			job.size += 2 * int32(len(timeCommand))
			job.timing = timing{opening: !afterTime, exact: p.unanswered+int(job.size) <= nodeRead, suspect: job.Wait == 0 && !p.health.doubted.Load()}
		}
		p.unanswered += int(job.size)
		if p.sent.Push(job); job.Scripts != nil && !p.watching {
			p.watching = p.link.start(p.watchScripts)
		}
		if job.timing.opening {
			buf = append(buf, timeCommand...)
		}
		switch {
		case large && timed:
			c.unwritten = append(c.unwritten, wire, []byte(timeCommand))
			return buf, buf
		case large:
			return wire, buf
		}
		if buf, afterTime = append(buf, wire...), timed; timed {
			buf = append(buf, timeCommand...)
		}
	}
	return buf, buf
}
