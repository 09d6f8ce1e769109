package loop

import (
	"container/heap"
	"time"
)

// forever is the timeout of a poll that has none.
const forever time.Duration = -1

// Timer has a loop call Fire, up to a millisecond late. It must be stopped before it is set on another loop.
type Timer struct {
	Fire func()

	at time.Time
	// position is 1 more than its index in the heap, or 0 while it is not set.
	position int
}

// IsSet reports whether the timer has yet to fire.
func (t *Timer) IsSet() bool { return t.position > 0 }

// SetTimer has a timer fire at a time, in place of any other.
func (l *Loop) SetTimer(t *Timer, at time.Time) {
	if !t.IsSet() {
		l.timers.Push(t)
	}
	t.at, l.timers[t.position-1].due = at, at.Sub(l.set.started)
	heap.Fix(&l.timers, t.position-1)
}

// AdvanceTimer has a timer fire by a time at the latest.
func (l *Loop) AdvanceTimer(t *Timer, at time.Time) {
	if !t.IsSet() || at.Before(t.at) {
		l.SetTimer(t, at)
	}
}

// StopTimer keeps a timer from firing.
func (l *Loop) StopTimer(t *Timer) {
	if t.IsSet() {
		heap.Remove(&l.timers, t.position-1)
	}
}

func (l *Loop) untilNextTimer(now time.Time) time.Duration {
	if len(l.timers) == 0 {
		return forever
	}
	return max(l.timers[0].timer.at.Sub(now), 0)
}

func (l *Loop) fireTimers() {
	for len(l.timers) > 0 && l.timers[0].timer.at.Before(l.now) {
		first := l.timers[0].timer
		l.StopTimer(first)
		first.Fire()
	}
}

// timerHeap is a heap.Interface, with the earliest timer first.
type timerHeap []timerEntry

// timerEntry repeats a timer's time, since the loops started. Comparing thousands of them then reads only the heap.
type timerEntry struct {
	due   time.Duration
	timer *Timer
}

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer.position, h[j].timer.position = i+1, j+1
}

func (h *timerHeap) Push(timer any) {
	t, _ := timer.(*Timer)
	*h = append(*h, timerEntry{timer: t})
	t.position = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last].timer
	(*h)[last], *h, t.position = timerEntry{}, (*h)[:last], 0
	return t
}
