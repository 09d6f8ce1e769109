package backend

import "time"

// Job is one or more commands that are written together and have one outcome.
type Job struct {
	// Wire must not change before the outcome, or ever if it is longer than resp.LargeBytes.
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
}

// pendingJob is what a connection keeps of a Job until its outcome. These lie side by side in
// the connection's queues, so they are kept small.
type pendingJob struct {
	// receiver is nil once the deadline has passed.
	receiver         Receiver
	deadline, queued time.Time
	skip, size       int32
	*jobOptions
}

// jobOptions are the fields that most jobs leave empty.
type jobOptions struct {
	wait    time.Duration
	scripts []string
	timer   Timer
	timing  timing
	tracked bool
}

// noOptions is shared by those jobs, and never changes.
var noOptions jobOptions

func (p *pendingJob) set(job *Job, now time.Time) {
	p.receiver, p.deadline, p.queued = job.Receiver, job.Deadline, now
	p.skip, p.size, p.jobOptions = int32(job.Skip), int32(len(job.Wire)), &noOptions
	if job.Wait > 0 || job.Scripts != nil || job.Timer != nil || job.Tracked {
		p.jobOptions = &jobOptions{wait: job.Wait, scripts: job.Scripts, timer: job.Timer, tracked: job.Tracked}
	}
}

// unsentJob is one that has yet to be given to the socket.
type unsentJob struct {
	pendingJob
	wire []byte
}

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
