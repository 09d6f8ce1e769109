package backend

import (
	"time"

	"example.com/leasehold/gateway/fifo"
	"example.com/leasehold/gateway/loop"
)

const (
	// leastCheckGap is the least time between two checks of a connection's deadlines.
	leastCheckGap = 2 * time.Millisecond
	// idleAfter is how long an unused connection stays open.
	idleAfter = time.Minute
	// deadAfter is how long a connection may stay silent past a deadline. TCP
	// alone takes a quarter of an hour to give up on a peer that has vanished.
	deadAfter = 3 * time.Second
)

// deadlines is a connection's one timer. It is set for the earliest deadline and left
// alone when that job is answered, so a busy connection pays for it once per timeout
// and not once per job.
type deadlines struct {
	timer loop.Timer
	// used is set by every job, and lastUsed is the last check that found it so.
	used     bool
	lastUsed time.Time
	// missed is when a job first missed its deadline with no reply since, or zero.
	missed progressMark
	// silenceCheck is when the timer was last set to check for silence, or zero while it is not set for that.
	silenceCheck progressMark
}

// progressMark is a time, and the connection's progress at that time.
type progressMark struct {
	at       time.Time
	progress uint64
}

func (c *Conn) watchDeadline(deadline time.Time) {
	d := &c.deadlines
	d.used = true
	c.loop.AdvanceTimer(&d.timer, deadline)
	if d.silenceCheck.at.IsZero() {
		c.scheduleSilenceCheck(c.loop.Now())
	}
}

func (c *Conn) stopDeadlines() {
	c.loop.StopTimer(&c.deadlines.timer)
	c.deadlines.silenceCheck = progressMark{}
}

func (c *Conn) scheduleSilenceCheck(now time.Time) {
	c.deadlines.silenceCheck = progressMark{now, c.progress}
	c.loop.AdvanceTimer(&c.deadlines.timer, now.Add(silence))
}

// silent reports whether the connection is owed a reply, and has had none for a while.
func (c *Conn) silent(now time.Time) (silent bool) {
	d, oldest := &c.deadlines, c.oldest()
	switch {
	case oldest == nil || oldest.wait > 0:
		d.silenceCheck = progressMark{}
	case now.Sub(d.silenceCheck.at) < silence:
		c.loop.AdvanceTimer(&d.timer, d.silenceCheck.at.Add(silence))
	default:
		silent = !d.silenceCheck.at.IsZero() && d.silenceCheck.progress == c.progress
		c.scheduleSilenceCheck(now)
	}
	return silent
}

// checkDeadlines fails the jobs that are overdue, and hangs up on a stream that is idle or dead.
func (c *Conn) checkDeadlines(now time.Time) {
	next := now.Add(idleAfter)
	overdue := func(job *pendingJob) bool {
		if job.deadline.After(now) && job.deadline.Before(next) {
			next = job.deadline
		}
		return !job.deadline.After(now)
	}
	unsent := c.takeWaiting(overdue)
	var unanswered fifo.Queue[pendingJob]
	for i := range c.sent.Len() {
		if job := c.sent.At(i); job.receiver != nil && overdue(job) {
			unanswered.Push(pendingJob{receiver: job.receiver, jobOptions: &noOptions})
			job.receiver = nil // It keeps its place, and its timer waits on for the reply.
		}
	}
	missed := unsent.Len()+unanswered.Len() > 0
	if c.silent(now) {
		c.health.doubt()
	}
	if c.stream != nil {
		if c.shouldHangUp(now, missed) {
			c.closed = c.closed || c.dedicated != nil
			c.hangUp()
		}
		c.loop.AdvanceTimer(&c.deadlines.timer, now.Add(max(next.Sub(now), leastCheckGap)))
	}
	c.reportStall(c.takeStallTimers())
	if missed {
		c.pool.cluster.Refresh("")
	}
	c.fail(&unanswered, NoReply, true)
	c.fail(&unsent, Unreachable, true)
}

// shouldHangUp reports whether the stream is dead or no longer needed. missed says that a job has just missed its
// deadline.
func (c *Conn) shouldHangUp(now time.Time, missed bool) bool {
	d := &c.deadlines
	if d.used || c.sent.Len()+c.waiting.Len() > 0 {
		d.used, d.lastUsed = false, now
	}
	if d.missed.progress != c.progress {
		d.missed = progressMark{}
	}
	if missed && d.missed.at.IsZero() {
		d.missed = progressMark{now, c.progress}
	}
	patience := deadAfter
	if c.watching { // The node may not yet take a SCRIPT KILL.
		patience = killTimeout
	}
	if c.health.open.Load() && c.owesTime() { // A new connection would fare no better, and only this one can say who stalled the node.
		patience = idleAfter
	}
	dead := !d.missed.at.IsZero() && now.Sub(d.missed.at) >= patience
	return dead || !c.borrowed() && !c.stream.tracked && now.Sub(d.lastUsed) >= idleAfter
}
