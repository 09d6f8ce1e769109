package loop

import "time"

// While at least gatherFrom clients wait for nodes, a loop leaves time between its polls: gatherEach for each client,
// up to gatherMost. More commands then share each write to a node, and both sides wake less often. That many clients
// are queueing in any case, so they lose little time.
// Longer pauses would save more CPU, but raise the median latency.
const (
	gatherFrom = 16
	gatherEach = 3 * time.Microsecond
	gatherMost = 600 * time.Microsecond
	// leastNap is the shortest sleep that is worth its system calls.
	leastNap = 10 * time.Microsecond
	// Clients that are answered together come back together, so the count that matters is the peak in the last one or
	// two peakSpan.
	peakSpan = 5 * time.Millisecond
)

// gathering is what a loop needs to decide how long to wait before it polls.
type gathering struct {
	// awaiting counts the clients that wait for replies from nodes.
	awaiting int
	// peak is the most of them since began, and lastPeak the most in the span before.
	peak, lastPeak int
	began          time.Time
	// polled is when the loop last woke.
	polled time.Time
	// paceSet is when it last served a group that sets the pace.
	paceSet time.Time
}

// Awaiting adds to the number of clients that wait for replies from nodes.
func (t *Task) Awaiting(clients int) {
	if g := &t.Loop().gathering; t.serve != nil {
		g.awaiting += clients
		g.peak = max(g.peak, g.awaiting)
	}
}

// pause returns how long a loop that has nothing to do should sleep before it polls.
func (g *gathering) pause(now time.Time) time.Duration {
	if age := now.Sub(g.began); age >= 2*peakSpan {
		g.began, g.peak, g.lastPeak = now, g.awaiting, 0
	} else if age >= peakSpan {
		g.began, g.peak, g.lastPeak = now, g.awaiting, g.peak
	}
	clients := max(g.peak, g.lastPeak)
	if clients < gatherFrom {
		return 0
	}
	return min(time.Duration(clients)*gatherEach, gatherMost) - now.Sub(g.polled)
}

// gather sleeps before a poll if many clients are waiting. It does not while a group on this loop sets the pace.
func (l *Loop) gather(now time.Time) {
	if pause := l.gathering.pause(now); pause >= leastNap && now.Sub(l.gathering.paceSet) > peakSpan {
		nap(pause)
	}
}
