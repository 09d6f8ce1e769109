// Package backend keeps the gateway's connections to Valkey nodes and its view
// of each cluster.
//
// Every job that is sent gets exactly one outcome, by its deadline. A reply
// that comes later reaches nobody, and nothing is ever sent twice. A connection
// carries no job before it is signed in and on the right database, and is never
// kept waiting by a client.
//
// A Conn belongs to one loop, on which its receivers, timers and listener are called. A Cluster
// is safe for concurrent use.
package backend

import "time"

// Job is one or more commands that are written together and have one outcome. From
// Send until then, it and its bytes belong to the connection.
type Job struct {
	// Wire is kept even after the outcome if it is longer than resp.LargeBytes.
	Wire []byte
	// Skip is the number of replies that come before the one that matters.
	Skip     int
	Receiver Receiver
	// Deadline moves back by Wait once the job has been written.
	Deadline time.Time
	Wait     time.Duration
	// Scripts names the tenant's scripts that the job runs.
	Scripts []string
	// Timer, if not nil, has the job's time on its node measured.
	Timer Timer
	// Tracked says that the node will send invalidations for this job, so its
	// connection must not be closed for being idle.
	Tracked bool

	// The connection sets the rest.
	timing timing
	size   int32
	queued time.Time
}

// Queued returns when the job was given to a connection, or the zero time.
func (j *Job) Queued() time.Time { return j.queued }

// Receiver gets the outcome of a job. Its methods must not block.
type Receiver interface {
	// Received delivers the reply, and the first error among the skipped
	// replies or nil. Both are valid only during the call, unless the reply is longer than resp.LargeBytes.
	Received(reply, refusal []byte)
	Failed(why Failure)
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
