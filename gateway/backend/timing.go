package backend

import (
	"bytes"
	"cmp"
	"time"

	"example.com/leasehold/gateway/resp"
)

// A job with a Timer is written between two TIME commands. A node runs what it has
// read of a connection back to back, so their difference is the job's own time,
// whoever else is waiting. Jobs that follow each other share the TIME between them.
const timeCommand = "*1\r\n$4\r\nTIME\r\n"

const (
	// nodeRead is how much of a connection a node reads at once. It serves others
	// between two reads.
	nodeRead = 16 << 10
	// writingPerByte is about what a node takes to write a long reply, which it does after the last TIME.
	writingPerByte = 2 * time.Nanosecond
	// blockedPerByte bounds the time of a job that may block, by the size of its reply.
	// The two TIMEs take in its wait too.
	blockedPerByte = 20 * time.Nanosecond
	// promptPerByte takes its place where the reply came with that to the first TIME, so that the job can hardly have waited.
	promptPerByte = 200 * time.Nanosecond
)

// Timer hears how long nodes took over jobs, also after their deadlines. Its methods
// must not block.
type Timer interface {
	// Hold and Release come in pairs, around all else that concerns one job.
	Hold()
	Release()
	// Blocked says that the node has done what it can for now of a job that may block.
	Blocked()
	// Ran is told of a job that was written.
	Ran(Reading)
	// Silenced says that a node which was answering when a job was written to it has
	// since answered nobody.
	Silenced(Node)
}

// Node names one of a cluster's nodes.
type Node struct{ Cluster, Addr string }

// Reading is what became known of one job's time.
type Reading struct {
	Node Node
	// Measured is false where the node did not say how long the job Took.
	Measured bool
	Took     time.Duration
	// Exact says that the node read the job in one piece. Otherwise Took may hold the
	// time that its Bytes took to arrive, and the commands of others.
	Exact bool
	Bytes int
}

// timing is where a timed job stands.
type timing struct {
	// opening says that the reply to the first TIME is still to come, and closing
	// that only the reply to the second is.
	opening, closing bool
	exact, prompt    bool
	// mayStall says that the node was answering when the job was written, so the job may be why it falls silent. It is
	// cleared once that has been reported.
	mayStall bool
}

// timed is what a connection remembers across the replies to a timed job.
type timed struct {
	// began is the node's clock at the last TIME, or 0 if it did not say.
	began time.Duration
	// reply waits for the closing TIME, so that the Timer hears first. copied says
	// that it no longer lies in the connection's buffer.
	reply  resp.Reply
	copied bool
}

// appendTimed gives the socket a job between two TIMEs.
func (c *Conn) appendTimed(s *stream, job *pendingJob, wire []byte) {
	job.size += 2 * int32(len(timeCommand))
	job.timing = timing{opening: !s.endsWithTime, exact: s.unanswered+int(job.size) <= nodeRead, mayStall: job.wait == 0 && !c.health.doubted.Load()}
	if job.timing.opening {
		s.socket.Append([]byte(timeCommand))
	}
	s.socket.Append(wire)
	s.socket.Append([]byte(timeCommand))
}

// open takes the reply to a job's opening TIME. followed says that more has come with it.
func (t *timed) open(job *pendingJob, clock []byte, followed bool) {
	job.timing.opening, job.timing.prompt, t.began = false, followed, ParseTime(clock)
	if job.wait > 0 { // A node writes replies only once it has run all that it has read.
		job.timer.Blocked()
	}
}

// keep copies the waiting reply. It must be called before the connection's buffer is used again.
func (t *timed) keep() {
	if t.reply.Wire != nil && len(t.reply.Wire) <= resp.LargeBytes && !t.copied {
		t.reply.Wire, t.copied = bytes.Clone(t.reply.Wire), true
	}
}

// ParseTime reads the reply to TIME. It returns 0 for an error.
func ParseTime(reply []byte) time.Duration {
	var clock time.Duration
	for _, unit := range [...]time.Duration{time.Second, time.Microsecond} {
		_, reply, _ = bytes.Cut(reply, []byte("$"))
		_, reply, _ = bytes.Cut(reply, []byte("\n"))
		digits, _, _ := bytes.Cut(reply, []byte("\r"))
		n, ok := resp.ParseInt(digits)
		if !ok {
			return 0
		}
		clock += time.Duration(n) * unit
	}
	return clock
}

func (c *Conn) node() Node { return Node{c.pool.cluster.Config().Name, c.addr} }

// close takes the reply to a job's closing TIME, and returns the job's own.
func (t *timed) close(c *Conn, job *jobOptions, size int, clock []byte) resp.Reply {
	began, reply := t.began, t.reply
	*t = timed{began: ParseTime(clock)}
	reading := Reading{Node: c.node(), Measured: began > 0 && t.began > 0, Exact: job.timing.exact, Bytes: size}
	if reading.Measured {
		reading.Took = max(t.began-began, 0)
	}
	replyBytes := cmp.Or(len(reply.Wire), c.pool.profile.MaxReply) // A dropped reply was at least that.
	if job.wait > 0 {
		perByte := blockedPerByte
		if job.timing.prompt {
			perByte = promptPerByte
		}
		reading.Took = min(reading.Took, time.Duration(replyBytes)*perByte)
	}
	reading.Took += time.Duration(replyBytes) * writingPerByte
	job.timer.Ran(reading)
	job.timer.Release()
	return reply
}

// takeStallTimers returns, once, the timers of the jobs that may have stalled the node, if its breaker is open. Each
// timer is held, so the caller must pass them to reportStall.
func (c *Conn) takeStallTimers() (timers []Timer) {
	if !c.health.open.Load() {
		return nil
	}
	for i := range c.sent.Len() {
		if job := c.sent.At(i); job.timing.mayStall {
			job.timer.Hold()
			job.timing.mayStall, timers = false, append(timers, job.timer)
		}
	}
	return timers
}

// owesTime reports whether a node owes the time of a job that does not block.
func (c *Conn) owesTime() bool {
	for i := range c.sent.Len() {
		if job := c.sent.At(i); job.timer != nil && job.wait == 0 {
			return true
		}
	}
	return false
}

func (c *Conn) reportStall(timers []Timer) {
	for _, timer := range timers {
		timer.Silenced(c.node())
		timer.Release()
	}
}
