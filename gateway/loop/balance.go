package loop

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A loop's load is the fraction of a window in which it did not sleep.
const (
	window = 100 * time.Millisecond
	// A loop whose load has been over highLoad for overloadWindows gives work to another.
	highLoad        = 0.85
	overloadWindows = 3
	// A new group goes to the first loop whose load is under lowLoad. A group gives up a loop when, for calmWindows,
	// its load would have been under lowLoad on each of the rest.
	lowLoad     = 0.5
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
	// overloaded counts the consecutive windows in which the load was over highLoad.
	overloaded int
	// overloadedSince is the end of the first of them, and cpuThen the process's CPU time by then.
	overloadedSince time.Time
	cpuThen         time.Duration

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

// usage is the present window's counts, and what is kept from earlier windows.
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
		l.shrinkGroup(q)
	}

	l.set.pacing.evaluate(ld.served, l.now)

	l.relieve(busy)

	for _, q := range ld.served {
		q.usage.counts = counts{}
	}
	clear(ld.served)
	ld.began, ld.idle, ld.served = l.now, 0, ld.served[:0]
}

// relieve sheds work from a loop that has been overloaded for long enough. It does not if the loops look busy only
// because other processes have the cores, since using one more loop would gain nothing.
func (l *Loop) relieve(busy float64) {
	ld := &l.load
	ld.overloaded++
	switch {
	case busy < highLoad || len(l.set.loops) == 1:
		ld.overloaded = 0
	case ld.overloaded == 1:
		ld.overloadedSince, ld.cpuThen = l.now, l.set.cpuTime()
	case ld.overloaded == overloadWindows:
		ld.overloaded = 0
		var all float64
		for _, each := range l.set.loops {
			all += each.load.latest.get(l.now)
		}
		if cores := float64(l.set.cpuTime()-ld.cpuThen) / float64(l.now.Sub(ld.overloadedSince)); cores >= highLoad*all {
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
	other := l.set.pickLoop(l, l.now)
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
		case q.usage.several && part > lowLoad && (busiest == nil || q.usage.units > busiest.usage.units):
			busiest = q
		}
	}
	if busiest != nil && room-left < leastGain {
		busiest.group.loops.Store(new(append(slices.Clone(*busiest.group.loops.Load()), other)))
	}
}

// shrinkGroup takes a loop from a group that has more than it needs.
func (l *Loop) shrinkGroup(q *queue) {
	loops := *q.group.loops.Load()
	if len(loops) == 1 {
		return
	}
	var need float64
	for _, each := range loops {
		need += q.group.queues[each.index].usage.latest.get(l.now)
	}
	q.usage.calm++
	if need >= lowLoad*float64(len(loops)-1) {
		q.usage.calm = 0
	} else if q.usage.calm >= calmWindows {
		q.usage.calm = 0
		q.group.loops.Store(new(loops[:len(loops)-1]))
	}
}

// pickLoop returns the first loop whose load is under lowLoad, or else the least busy one. It leaves out except.
func (s *Set) pickLoop(except *Loop, now time.Time) (best *Loop) {
	var least float64
	for _, l := range s.loops {
		busy := l.load.latest.get(now)
		if l != except && (best == nil || least >= lowLoad && busy < least) {
			best, least = l, busy
		}
	}
	return best
}
