package client

import "sync/atomic"

// Stats count commands. One that fails counts once, by how it ended for the
// caller. A miss is no failure, nor is a call that was cancelled.
type Stats struct {
	// Requests are all that the application asked for.
	Requests int64
	// Timeouts met the client's deadline, or the gateway's.
	Timeouts int64
	// Errors failed in any other way, but for those shed.
	Errors int64
	// Retries are the attempts after the first.
	Retries int64
	// Shed were refused by the client itself, and never sent.
	Shed int64
}

type tally struct {
	requests, timeouts, errors, retries, shed atomic.Int64
}

func (t *tally) count(o outcome) {
	t.requests.Add(1)
	switch o {
	case answered, withdrawn, abandoned:
	case timedOut, expired:
		t.timeouts.Add(1)
	case shed:
		t.shed.Add(1)
	case failed, overQuota, overKeyLimit, unavailable, disconnected:
		t.errors.Add(1)
	}
}

func (t *tally) stats() Stats {
	return Stats{Timeouts: t.timeouts.Load(), Errors: t.errors.Load(), Retries: t.retries.Load(), Shed: t.shed.Load(), Requests: t.requests.Load()}
}
