package loop

import "time"

// While many clients wait for nodes, a loop polls only so often: gatherEach for each of them, up to
// gatherMost. More commands then share each write to a node, and both sides wake less often.
// Those clients are queueing in any case, so they lose little time. A few never wait.
const (
	gatherFrom = 16
	gatherEach = 3 * time.Microsecond
	gatherMost = 600 * time.Microsecond
	// leastNap is worth the system calls.
	leastNap = 10 * time.Microsecond
	// Clients that are answered together come back together, so what counts is their most in the last span or two.
	peakSpan = 5 * time.Millisecond
)

// gathering is a loop's state for that.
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

// gather does not slow a group that is setting the pace.
func (l *Loop) gather(now time.Time) {
	if pause := l.gathering.pause(now); pause >= leastNap && now.Sub(l.gathering.paceSet) > peakSpan {
		nap(pause)
	}
}
