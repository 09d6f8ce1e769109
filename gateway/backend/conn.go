package backend

import (
	"cmp"
	"errors"

	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
)

const (
	// maxSent is the most jobs that a connection has on its node. The node takes
	// connections in turn, so this bounds how far one tenant gets ahead of others.
	maxSent = 512
	// drainAfter is how many bytes of replies may come before the connection waits for
	// the rest. A node counts large replies as the connection's memory, even those
	// that it has written, until it has written them all, and closes a connection
	// that passes its maxmemory-clients.
	drainAfter = 8 << 20
)

// Conn carries jobs to one node in order. It connects when there is work, and again after a failure.
type Conn struct {
	// Fixed.
	pool     *ConnPool
	loop     *loop.Loop
	addr     string
	health   *health
	listener Listener
	// dedicated is nil where clients share the connection.
	dedicated *dedication

	// The rest is the loop's own.

	waiting fifo.Queue[*Job] // not yet written
	// sent holds the jobs whose replies are due. One whose deadline has passed
	// keeps its place, without a receiver, so that its reply is dropped.
	sent fifo.Queue[*Job]
	// stream is nil unless the connection is open or opening.
	stream   *stream
	flushDue bool
	// closed says that it takes no more jobs, and abandoned that Close is why.
	closed, abandoned bool
	deadlines         deadlines
	redial            redial
	// heard rises with each reply, and when a stream ends. watching says that watchScripts runs.
	heard    uint64
	watching bool
}

// stream is one TCP connection of a Conn's.
type stream struct {
	// socket is nil until the node has accepted the whole handshake.
	socket  *loop.Socket
	replies resp.ReplyReader
	// cancel gives up the stream, from any goroutine. ending says that the loop has heard of that.
	cancel func()
	ending bool
	// growing says that a goroutine is making room for a large reply.
	growing bool
	// tracked says that pushes are due.
	tracked bool
	// undrained counts the bytes of replies since sent was last empty, and unanswered those of the jobs in sent.
	undrained, unanswered int
	// refusal is the first error among the oldest job's skipped replies, or nil.
	refusal   []byte
	timed     timed
	stopwatch stopwatch
}

// Addr returns the address of the connection's node. Any goroutine may call it.
func (c *Conn) Addr() string { return c.addr }

// Send queues a job, which is written when the loop next flushes. The queue's length is
// bounded by its senders' windows, and its age by their deadlines.
func (c *Conn) Send(job *Job) {
	if c.closed || !c.admits() || c.stream == nil && !c.connect() {
		if !c.givenUp() {
			c.health.failed(Unreachable)
		}
		job.Receiver.Failed(Unreachable)
		return
	}
	if job.Timer != nil {
		job.Timer.Hold()
	}
	job.queued = c.loop.Now()
	c.waiting.Push(job)
	c.watchDeadline(job)
	c.flushLater()
}

// Post is Send for any goroutine.
func (c *Conn) Post(job *Job) { c.loop.Post(func() { c.Send(job) }) }

func (c *Conn) flushLater() {
	if !c.flushDue {
		c.flushDue = true
		c.loop.FlushFirst(c)
	}
}

// Flush is for the loop. It writes the jobs of all clients together.
func (c *Conn) Flush() {
	c.flushDue = false
	s := c.stream
	switch {
	case s == nil || s.socket == nil:
		return
	case s.ending:
		c.disconnect(nil)
		return
	}
	if s.socket.Unwritten() == 0 {
		c.takeJobs(s)
	}
	if _, err := s.socket.Flush(); err != nil {
		c.disconnect(err)
	} else if s.socket.Writable() || s.socket.Unwritten() == 0 && c.maySend(s) {
		c.flushLater()
	}
}

func (c *Conn) maySend(s *stream) bool {
	return c.waiting.Len() > 0 && c.sent.Len() < maxSent && s.undrained < drainAfter
}

// takeJobs moves jobs from waiting to sent, and gives their bytes to the socket.
func (c *Conn) takeJobs(s *stream) {
	if c.maySend(s) && c.dedicated == nil { // A dedicated connection's commands may block.
		s.stopwatch.writing(c.sent.Len() + 1)
	}
	for afterTime := false; c.maySend(s) && s.socket.Unwritten() < loop.MostAtOnce-resp.LargeBytes; {
		job := c.waiting.Pop()
		c.sent.Push(job)
		job.size, s.tracked = int32(len(job.Wire)), s.tracked || job.Tracked
		if job.Wait > 0 {
			job.Deadline = job.Deadline.Add(job.Wait)
		}
		if job.Timer != nil {
			c.appendTimed(s, job, afterTime)
		} else {
			s.socket.Append(job.Wire)
		}
		job.Wire, afterTime = nil, job.Timer != nil
		s.unanswered += int(job.size)
		if job.Scripts != nil && !c.watching {
			c.watching = true
			c.loop.Go(c.watchScripts)
		}
	}
}

var (
	errUnexpectedReply = errors.New("a reply came that no command asked for")
	errPushTooLarge    = errors.New("a push was over the limit for replies")
)

// ready is called by the loop when the socket has input, or room.
func (c *Conn) ready() {
	s := c.stream
	if err := c.read(s); err != nil {
		c.disconnect(err)
	} else if s.socket.Writable() || c.maySend(s) {
		c.flushLater()
	}
}

// read delivers the replies and pushes that have arrived, or as many as one turn allows.
func (c *Conn) read(s *stream) error {
	for total := 0; s.socket.Readable() && !s.growing && !s.ending; {
		if total >= loop.MostAtOnce {
			s.socket.Revisit()
			break
		}
		if s.replies.GrowsSlowly() {
			c.growBuffer(s)
			break
		}
		n, err := s.replies.Fill(s.socket)
		if n > 0 {
			total += n
			c.health.heard()
			err = c.deliverAll(s)
		}
		if err != nil && !errors.Is(err, loop.ErrNoInput) {
			return err
		}
		s.timed.keep()
		s.replies.Release()
	}
	return nil
}

// growBuffer copies a reply of many megabytes on a goroutine, and then reads on.
func (c *Conn) growBuffer(s *stream) {
	s.growing = true
	c.loop.Go(func(task *loop.Task) {
		task.Off(s.replies.MakeRoom)
		if s.growing = false; c.stream == s {
			s.socket.Revisit()
		}
	})
}

func (c *Conn) deliverAll(s *stream) error {
	for {
		reply, ok, err := s.replies.Next()
		switch {
		case !ok:
			return err
		case reply.Kind != '>' && c.sent.Len() == 0:
			return errUnexpectedReply
		case reply.Kind != '>':
			c.deliver(s, reply)
		case reply.Wire == nil:
			return errPushTooLarge
		case c.listener != nil:
			c.listener.Pushed(reply.Wire)
		}
	}
}

// deliver gives a reply to the oldest job.
func (c *Conn) deliver(s *stream, reply resp.Reply) {
	c.heard++
	s.undrained += cmp.Or(len(reply.Wire), s.replies.MaxBytes) // A dropped reply was at least that.
	job := *c.sent.At(0)
	switch {
	case job.timing.opening:
		s.timed.open(job, reply.Wire, s.replies.Buffered() > 0)
		return
	case job.Skip > 0:
		job.Skip--
		if s.refusal == nil && reply.Kind == '-' {
			s.refusal = append(s.refusal, reply.Wire...)
		}
		return
	case job.Timer != nil && !job.timing.closing:
		job.timing.closing, s.timed.reply = true, reply
		return
	}

	c.sent.Pop()
	refusal := s.refusal
	s.refusal, s.unanswered = nil, s.unanswered-int(job.size)
	s.stopwatch.answered(&c.health.counts.Latency)
	if c.sent.Len() == 0 {
		s.undrained = 0
		if c.closed { // It was kept open for this reply.
			c.hangUp()
		}
	}
	if job.Tracked {
		c.watchMoves()
	}
	if job.Timer != nil {
		reply = s.timed.close(c, job, reply.Wire)
	}
	if job.Scripts != nil || reply.Kind == '-' {
		c.noticeRunaways(job, reply.Wire)
	}
	switch {
	case job.Receiver == nil:
	case reply.Wire == nil:
		job.Receiver.Failed(TooLarge)
	default:
		job.Receiver.Received(reply.Wire, refusal)
	}
}

// fail answers jobs, and with counted counts them as the node's failures.
func (c *Conn) fail(jobs *fifo.Queue[*Job], why Failure, counted bool) {
	for jobs.Len() > 0 {
		job := jobs.Pop()
		if job.Timer != nil {
			if why == Lost {
				job.Timer.Ran(Reading{Node: c.node()})
			}
			job.Timer.Release()
		}
		if job.Receiver == nil {
			continue
		}
		if counted {
			c.health.failed(why)
		}
		job.Receiver.Failed(why)
	}
}
