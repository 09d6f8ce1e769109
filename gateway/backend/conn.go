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
	dedicated *dedicatedState

	// The rest may be used only on the loop.

	waiting fifo.Queue[unsentJob]
	// sent holds the jobs whose replies are due. One whose deadline has passed
	// keeps its place, without a receiver, so that its reply is dropped.
	sent fifo.Queue[pendingJob]
	// stream is nil unless the connection is open or opening.
	stream   *stream
	flushDue bool
	// closed says that it takes no more jobs, and abandoned that Close is why.
	closed, abandoned bool
	deadlines         deadlines
	redial            redial
	// progress rises with each reply, and when a stream ends. watching says that watchScripts is running.
	progress uint64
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
	// filling says that jobs have been given to the socket since the last flush, and endsWithTime that the last of them was timed.
	filling, endsWithTime bool
	// tracked says that pushes are due.
	tracked bool
	// pinged says that the next reply is to a probe's PING, and belongs to no job.
	pinged bool
	// undrained counts the bytes of replies since sent was last empty, and unanswered those of the jobs in sent.
	undrained, unanswered int
	// refusal is the first error among the oldest job's skipped replies, or nil.
	refusal   []byte
	timed     timed
	stopwatch stopwatch
}

// Addr returns the address of the connection's node. Any goroutine may call it.
func (c *Conn) Addr() string { return c.addr }

// Send takes a job, which is written when the loop next flushes. The queue's length is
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
	c.watchDeadline(job.Deadline)
	if s := c.stream; c.waiting.Len() == 0 && c.hasRoom(s) {
		pending := c.sent.Add()
		pending.set(job, c.loop.Now())
		c.write(s, pending, job.Wire)
	} else {
		unsent := c.waiting.Add()
		unsent.set(job, c.loop.Now())
		unsent.wire = job.Wire
	}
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

// Flush implements loop.Flusher. It writes the jobs of all clients together.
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
	for c.maySend(s) {
		unsent, pending := c.waiting.Pop(), c.sent.Add()
		*pending = unsent.pendingJob
		c.write(s, pending, unsent.wire)
	}
	s.filling, s.endsWithTime = false, false
	if _, err := s.socket.Flush(); err != nil {
		c.disconnect(err)
	} else if s.socket.Writable() || c.maySend(s) {
		c.flushDue = true
		c.loop.FlushLater(c) // The rest waits until other tenants have had their turns.
	}
}

func (c *Conn) maySend(s *stream) bool { return c.waiting.Len() > 0 && c.hasRoom(s) }

// hasRoom reports whether another job may be given to the socket. None is while earlier output is stuck there.
func (c *Conn) hasRoom(s *stream) bool {
	if s.socket == nil || s.ending || c.sent.Len() >= maxSent || s.undrained >= drainAfter {
		return false
	}
	unwritten := s.socket.Unwritten()
	return unwritten == 0 || s.filling && unwritten < loop.MostAtOnce-resp.LargeBytes
}

// write appends the bytes of a job to the socket's output. The job must be the last in sent.
func (c *Conn) write(s *stream, job *pendingJob, wire []byte) {
	if !s.filling && c.dedicated == nil { // A dedicated connection's commands may block.
		s.stopwatch.writing(c.sent.Len())
	}
	if job.wait > 0 {
		job.deadline = job.deadline.Add(job.wait)
	}
	if job.timer != nil {
		c.appendTimed(s, job, wire)
	} else {
		s.socket.Append(wire)
	}
	s.filling, s.endsWithTime, s.tracked = true, job.timer != nil, s.tracked || job.tracked
	s.unanswered += int(job.size)
	if job.scripts != nil && !c.watching {
		c.watching = true
		c.loop.Go(c.watchScripts)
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
		s.growing = false
		if c.stream == s {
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
		case reply.Kind != '>' && s.pinged:
			s.pinged = false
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
	c.progress++
	s.undrained += cmp.Or(len(reply.Wire), s.replies.MaxBytes) // A dropped reply was at least that.
	job := c.sent.At(0)
	switch {
	case job.timing.opening:
		s.timed.open(job, reply.Wire, s.replies.Buffered() > 0)
		return
	case job.skip > 0:
		job.skip--
		if s.refusal == nil && reply.Kind == '-' {
			s.refusal = append(s.refusal, reply.Wire...)
		}
		return
	case job.timer != nil && !job.timing.closing:
		job.timing.closing, s.timed.reply = true, reply
		return
	}

	receiver, size, options, refusal := job.receiver, job.size, job.jobOptions, s.refusal
	c.sent.Drop()
	s.refusal, s.unanswered = nil, s.unanswered-int(size)
	s.stopwatch.answered(&c.health.counts.Latency)
	if c.sent.Len() == 0 {
		s.undrained = 0
		if c.closed { // It was kept open for this reply.
			c.hangUp()
		}
	}
	if options.tracked {
		c.watchMoves()
	}
	if options.timer != nil {
		reply = s.timed.close(c, options, int(size), reply.Wire)
	}
	if options.scripts != nil || reply.Kind == '-' {
		c.noticeRunaways(options.scripts, reply.Wire)
	}
	switch {
	case receiver == nil:
	case reply.Wire == nil:
		receiver.Failed(TooLarge)
	default:
		receiver.Received(reply.Wire, refusal)
	}
}

// takeWaiting removes the jobs not yet written for which take returns true, and returns them.
func (c *Conn) takeWaiting(take func(*pendingJob) bool) (taken fifo.Queue[pendingJob]) {
	c.waiting.DeleteFunc(func(job unsentJob) bool {
		if !take(&job.pendingJob) {
			return false
		}
		taken.Push(job.pendingJob)
		return true
	})
	return taken
}

// fail fails jobs. If counted is true, they count in the node's metrics.
func (c *Conn) fail(jobs *fifo.Queue[pendingJob], why Failure, counted bool) {
	for jobs.Len() > 0 {
		job := jobs.Pop()
		if job.timer != nil {
			if why == Lost {
				job.timer.Ran(Reading{Node: c.node()})
			}
			job.timer.Release()
		}
		if job.receiver == nil {
			continue
		}
		if counted {
			c.health.failed(why)
		}
		job.receiver.Failed(why)
	}
}
