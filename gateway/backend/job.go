// Package backend keeps the gateway's connections to Valkey nodes and its view
// of each cluster.
//
// Every job that is sent gets exactly one outcome, by its deadline. A reply
// that comes later reaches nobody, and nothing is ever sent twice. A connection
// carries no job before it is signed in and on the right database, and its
// reader never waits for a client.
//
// Lock order: Link.mu or Allowance.mu, then Pipe.mu. Receivers are called with
// none held. A health's mu is taken with no Pipe.mu held.
package backend

import "time"

// LargeWire is the size above which a job's bytes are written from where they
// lie. That write can outlast the job, so such bytes must never be reused.
const LargeWire = 64 << 10

// Job is one or more commands that are written together and have one outcome.
type Job struct {
	// Wire must stay unchanged until the outcome. See also LargeWire.
	Wire []byte
	// Skip is the number of replies that come before the one that matters.
	Skip int
	// Skipped, if not nil, gets those replies. It is the pipe's until the outcome.
	Skipped *Replies
	// Begun is needed on a pipe from Lane.
	Begun time.Time
	// Deadline moves back by Wait once the job has been written.
	Deadline time.Time
	Wait     time.Duration
	// Tracked says that the node will send invalidations for this job, so its
	// connection must not be closed for being idle.
	Tracked bool
	// Scripts names the tenant's scripts that the job runs.
	Scripts []string
	// Timer, if not nil, has the job's time on its node measured.
	Timer    Timer
	Receiver Receiver

	// These are set when the job is written.
	size   int32
	timing timing
}

// Replies are kept one after another.
type Replies struct {
	Wire []byte
	// Ends has where each of them ends.
	Ends []int
	// TooLarge says that together they passed the limit for one, so that some are missing.
	TooLarge bool
}

// Add takes nil for a reply that was over the limit.
func (r *Replies) Add(reply []byte, limit int) {
	if r.TooLarge = r.TooLarge || reply == nil || len(r.Wire)+len(reply) > limit; !r.TooLarge {
		r.Wire = append(r.Wire, reply...)
		r.Ends = append(r.Ends, len(r.Wire))
	}
}

// Receiver gets the outcome of a job. Its methods must not block.
type Receiver interface {
	// Received delivers the reply, and the first error among the skipped
	// replies or nil. Both are valid only during the call.
	Received(reply, refusal []byte, batch *Batch)
	Failed(why Failure, batch *Batch)
}

// Failure is why a job has no reply.
type Failure uint8

// The reasons for a failure. Those before NoReply mean that nothing ran.
const (
	// Unreachable: there was no connection by the deadline.
	Unreachable Failure = iota
	// Exhausted: the tenant has all the dedicated connections that it may.
	Exhausted
	// Stalling: one of the job's scripts has just stalled the node.
	Stalling
	// NoReply: the job was sent, and its deadline passed.
	NoReply
	// Lost: the job was sent, and the connection broke.
	Lost
	// TooLarge: the job ran, and its reply was over the limit.
	TooLarge
)

// Flusher has output that waits to be written.
type Flusher interface{ Flush() }

// Batch collects who got output from one read of a connection, so that each
// writes once however many replies it got.
type Batch struct {
	due []Flusher
	now time.Time
}

// Now returns the time of the batch, or of the call if b is nil.
func (b *Batch) Now() time.Time {
	if b == nil {
		return time.Now()
	}
	if b.now.IsZero() {
		b.now = time.Now()
	}
	return b.now
}

// Add has f flushed at the end of the batch, or now if b is nil.
func (b *Batch) Add(f Flusher) {
	if b == nil {
		f.Flush()
		return
	}
	b.due = append(b.due, f)
}

// Flush ends the batch. It can then be used again.
func (b *Batch) Flush() {
	for _, f := range b.due {
		f.Flush()
	}
	clear(b.due)
	b.due, b.now = b.due[:0], time.Time{}
}
