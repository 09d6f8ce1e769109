package backend

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/loop"
)

// After a failed dial, a connection waits before the next, twice as long each time.
const (
	firstRedial = 10 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// redial counts the dials in a row that have failed, and says when the next may begin.
type redial struct {
	failures int
	after    time.Time
}

func (r *redial) failed(now time.Time) {
	wait := min(firstRedial<<min(r.failures, 8), lastRedial)
	r.failures, r.after = r.failures+1, now.Add(wait/2+rand.N(wait/2))
}

func (c *Conn) admits() bool {
	return c.pool.profile.probing || c.health.admits() && (c.stream != nil || time.Now().After(c.redial.after))
}

// givenUp reports whether the gateway has closed the connection for reasons of its own, such as
// a client that has left. Its jobs then fail through no fault of the node's.
func (c *Conn) givenUp() bool { return c.abandoned || c.pool.ctx.Err() != nil }

var errExhausted = errors.New("the tenant may have no more dedicated connections")

// connect starts a stream, unless the pool is closed. A goroutine dials, and hands the socket to the loop.
func (c *Conn) connect() bool {
	if !c.pool.hold() {
		return false
	}
	ctx, cancel := context.WithCancel(c.pool.ctx)
	s := &stream{cancel: cancel, tracked: c.dedicated != nil && c.dedicated.listens}
	s.replies.MaxBytes = c.pool.profile.MaxReply
	c.stream = s
	go func() {
		var socket *loop.Socket
		err := errExhausted
		if c.dedicated == nil || c.pool.profile.Dedicated.take(c) {
			socket, err = dial(ctx, c.pool, c.addr, &s.replies)
		}
		c.loop.Post(func() { c.connected(ctx, socket, err) })
	}()
	return true
}

// connected takes the outcome of a dial. ctx ends when the stream is given up.
func (c *Conn) connected(ctx context.Context, socket *loop.Socket, err error) {
	s := c.stream
	if err == nil {
		if err = socket.Attach(c.loop, c.ready); err != nil {
			socket.Close()
		}
	}
	if err != nil {
		s.ending = ctx.Err() != nil
		c.disconnect(err)
		return
	}
	s.socket = socket
	socket.ReadFor(c.pool.group)
	c.pool.cluster.open.Add(1)
	c.health.connOpened(c)
	stopFollowing := context.AfterFunc(c.health.connections(), s.cancel)
	context.AfterFunc(ctx, func() {
		stopFollowing()
		c.loop.Post(func() {
			if c.stream == s {
				c.hangUp()
			}
		})
	})
	c.flushLater()
}

// hangUp gives up the present stream, if there is one. The jobs on it fail at the next flush,
// so that the caller is not interrupted by their receivers.
func (c *Conn) hangUp() {
	if s := c.stream; s != nil {
		s.ending = true
		s.cancel()
		c.flushLater()
	}
}

// Close fails the connection's jobs and all later ones.
func (c *Conn) Close() {
	c.abandoned = true
	c.refuseJobs()
}

// PostClose is Close for any goroutine.
func (c *Conn) PostClose() { c.loop.Post(c.Close) }

func (c *Conn) refuseJobs() {
	c.closed = true
	if c.dedicated != nil { // Another connection can take its place under the ConnLimit before it has closed.
		c.dedicated.spare.Store(true)
	}
	if !c.awaitsOverdueJob() {
		c.hangUp()
	}
}

// awaitsOverdueJob reports whether all that is left is to learn how long a job
// took, or whether its script ran away, which only this connection can tell.
func (c *Conn) awaitsOverdueJob() bool {
	if c.waiting.Len() > 0 || c.sent.Len() != 1 {
		return false
	}
	job := c.sent.At(0)
	return job.receiver == nil && job.wait == 0 && (job.timer != nil || job.scripts != nil)
}

// disconnect ends the stream, and fails the jobs that it took with it. After one that
// had worked, those not yet written get a new stream. cause is nil if it was given up.
func (c *Conn) disconnect(cause error) {
	s, why := c.stream, Unreachable
	defer c.pool.running.Done()
	c.health.connClosed(c)
	switch {
	case errors.Is(cause, errExhausted):
		why = Exhausted
	case s.ending || c.pool.ctx.Err() != nil:
	case errors.Is(cause, errRefused):
		c.pool.cluster.connectionFailed(c.addr, cause)
		c.health.heard()
	default:
		c.pool.cluster.connectionFailed(c.addr, cause)
		c.health.doubt()
	}
	s.cancel()
	worked := s.socket != nil
	if worked {
		s.socket.Close()
		c.pool.cluster.open.Add(-1)
	}
	if worked || why == Exhausted {
		c.redial.failures = 0
	} else {
		c.redial.failed(time.Now())
	}
	if c.dedicated != nil {
		c.closed = true
		c.pool.profile.Dedicated.release(c)
	}
	c.forgetMoves()

	stallers, ours := c.takeStallTimers(), c.givenUp()
	var sent, unsent fifo.Queue[pendingJob]
	sent, c.sent, c.stream = c.sent, sent, nil
	c.progress++
	if !worked || c.waiting.Len() == 0 || c.closed || !c.connect() {
		unsent = c.takeWaiting(func(*pendingJob) bool { return true })
		c.stopDeadlines()
	}
	if s.tracked && c.listener != nil {
		c.listener.Lost()
	}
	c.reportStall(stallers)
	c.fail(&sent, Lost, !ours)
	c.fail(&unsent, why, !ours)
}
