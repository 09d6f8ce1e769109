package loop

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// How busy a loop is, is the part of a window in which it did not sleep.
const (
	window = 100 * time.Millisecond
	// A loop that has been over full for fullWindows gives work to another.
	full        = 0.85
	fullWindows = 3
	// New groups go to the first loop that is under roomy. A group gives up a loop when, for
	// calmWindows, the others that it has would have been under that.
	roomy       = 0.5
	calmWindows = 50
	// leastGain is the smallest part of a core that is worth new connections to the nodes.
	leastGain = 0.1
)

// load is what a loop has done in the present window.
type load struct {
	began time.Time
	idle  time.Duration
	// served has the queues that have counts.
	served []*queue
	// overloaded counts the windows in a row in which the loop was full.
	overloaded int
	// fullSince is the end of the first of them, and cpuThen the process's CPU time by then.
	fullSince time.Time
	cpuThen   time.Duration

	// Any goroutine may read these. busy is in nanoseconds, over all windows.
	latest measurement
	busy   atomic.Int64
}

// counts are what a group has done on one loop in the present window.
type counts struct {
	listed bool // among the loop's served queues
	units  int
	// first is the first task that was served, and several says that there was another.
	first   *Task
	several bool
}

// usage is those counts, and what is kept of earlier ones.
type usage struct {
	counts
	// calm counts the windows in a row in which the group could have done with a loop less.
	calm   int
	latest measurement
}

// measurement is a part of a core, as of the end of a window. It is safe for concurrent use.
type measurement struct{ millionths, at atomic.Int64 }

func (m *measurement) set(part float64, now time.Time) {
	m.millionths.Store(int64(part * 1e6))
	m.at.Store(now.UnixNano())
}

// get returns 0 for an old measurement, since a loop that sleeps takes none.
func (m *measurement) get(now time.Time) float64 {
	if now.UnixNano()-m.at.Load() > int64(3*window) {
		return 0
	}
	return float64(m.millionths.Load()) / 1e6
}

// note counts a turn of one of a queue's tasks.
func (ld *load) note(q *queue, t *Task) {
	c := ld.countsOf(q)
	if c.first == nil {
		c.first = t
	}
	c.several = c.several || t != c.first
}

// countsOf returns a queue's counts, and sees that they are cleared when the window ends.
func (ld *load) countsOf(q *queue) *counts {
	if !q.usage.listed {
		q.usage.listed, ld.served = true, append(ld.served, q)
	}
	return &q.usage.counts
}

// BusyTime returns how long the loop has worked, up to its last window. Any goroutine may call it.
func (l *Loop) BusyTime() time.Duration { return time.Duration(l.load.busy.Load()) }

// balance ends a window that is over, and changes the loops of groups where that is due.
// Their clients then move by themselves, between two commands.
func (l *Loop) balance() {
	ld := &l.load
	elapsed := l.now.Sub(ld.began)
	if elapsed < window {
		return
	}
	ld.busy.Add(int64(elapsed - ld.idle))
	busy, units := float64(elapsed-ld.idle)/float64(elapsed), 1
	ld.latest.set(busy, l.now)
	for _, q := range ld.served {
		units += q.usage.units
	}
	for _, q := range ld.served {
		q.usage.latest.set(busy*float64(q.usage.units)/float64(units), l.now)
		l.narrow(q)
	}

	l.set.pacing.judge(ld.served, l.now)

	l.relieve(busy)

	for _, q := range ld.served {
		q.usage.counts = counts{}
	}
	clear(ld.served)
	ld.began, ld.idle, ld.served = l.now, 0, ld.served[:0]
}

// relieve sheds work from a loop that has been full for long enough. Where the loops look busy only
// because other processes have the cores, one more would gain nothing.
func (l *Loop) relieve(busy float64) {
	ld := &l.load
	ld.overloaded++
	switch {
	case busy < full || len(l.set.loops) == 1:
		ld.overloaded = 0
	case ld.overloaded == 1:
		ld.fullSince, ld.cpuThen = l.now, l.set.cpuTime()
	case ld.overloaded == fullWindows:
		ld.overloaded = 0
		var all float64
		for _, each := range l.set.loops {
			all += each.load.latest.get(l.now)
		}
		if cores := float64(l.set.cpuTime()-ld.cpuThen) / float64(l.now.Sub(ld.fullSince)); cores >= full*all {
			l.shed(busy)
		}
	}
}

func processCPUTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only for wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// shed evens the load out with another loop. It moves whole groups where that does, and
// otherwise spreads the busiest over both.
func (l *Loop) shed(busy float64) {
	other := l.set.roomiest(l, l.now)
	room := (busy - other.load.latest.get(l.now)) / 2
	if room < leastGain {
		return
	}
	left := room
	var busiest *queue
	for _, q := range l.load.served {
		loops, part := *q.group.loops.Load(), q.usage.latest.get(l.now)
		switch at := slices.Index(loops, l); {
		case at < 0 || slices.Contains(loops, other):
		case part <= left:
			q.group.loops.Store(new(slices.Concat(loops[:at], []*Loop{other}, loops[at+1:])))
			left -= part
		case q.usage.several && part > roomy && (busiest == nil || q.usage.units > busiest.usage.units):
			busiest = q
		}
	}
	if busiest != nil && room-left < leastGain {
		busiest.group.loops.Store(new(append(slices.Clone(*busiest.group.loops.Load()), other)))
	}
}

// narrow takes a loop from a group that has more than it needs.
func (l *Loop) narrow(q *queue) {
	loops := *q.group.loops.Load()
	if len(loops) == 1 {
		return
	}
	var need float64
	for _, each := range loops {
		need += q.group.queues[each.index].usage.latest.get(l.now)
	}
	q.usage.calm++
	if need >= roomy*float64(len(loops)-1) {
		q.usage.calm = 0
	} else if q.usage.calm >= calmWindows {
		q.usage.calm = 0
		q.group.loops.Store(new(loops[:len(loops)-1]))
	}
}

// roomiest returns the first loop that is under roomy, or else the least busy, leaving out except.
func (s *Set) roomiest(except *Loop, now time.Time) (best *Loop) {
	var least float64
	for _, l := range s.loops {
		busy := l.load.latest.get(now)
		if l != except && (best == nil || least >= roomy && busy < least) {
			best, least = l, busy
		}
	}
	return best
}
