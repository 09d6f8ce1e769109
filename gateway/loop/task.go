package loop

import (
	"fmt"
	"iter"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// Task is a sequence of steps with one owner, such as a client's commands. It lets ordinary
// code wait without holding up its loop: a task runs as a coroutine, and Suspend gives the
// loop back. Every other wait is built on that. Between its turns a task has no stack.
//
// A task is on its loop, or off it on a goroutine, where it may block and must not touch what the
// loop owns. On and Off take it from one to the other, and do nothing where it is there already.
type Task struct {
	loop atomic.Pointer[Loop]
	// moving says that it has left one loop, and the next has yet to hear of it.
	moving atomic.Bool
	// onLoop belongs to whoever is running the task.
	onLoop bool

	// The rest may be used only on the loop.

	// serve is nil for the gateway's own work, which has no turns and goes before clients.
	serve func()
	group *Group
	// serial spreads the tasks of a group over its loops.
	serial uint32
	// current is the coroutine to resume, or nil between turns.
	current *coroutine
	queued  bool
	alarm   Timer
}

// Loop returns the task's loop. Any goroutine may call it.
func (t *Task) Loop() *Loop { return t.loop.Load() }

// IsOn reports whether the task, which must be the caller, is on its loop.
func (t *Task) IsOn() bool { return t.onLoop }

// Go starts a task of the gateway's own on the loop.
func (l *Loop) Go(f func(*Task)) *Task {
	t := &Task{onLoop: true}
	t.loop.Store(l)
	t.current = l.coroutine(func() { f(t) })
	t.Wake()
	return t
}

// Wake has the task resumed if it is suspended, and otherwise gives it another turn.
func (t *Task) Wake() {
	if !t.queued {
		t.queued = true
		t.Loop().scheduler.add(t)
	}
}

// Suspend lets the loop go on until the next Wake, which may be for any reason.
// The caller must check again for what it waits for.
func (t *Task) Suspend() { t.current.yield(struct{}{}) }

// SuspendUntil is Suspend, with a Wake at a time at the latest.
func (t *Task) SuspendUntil(at time.Time) {
	t.alarm.Fire = t.Wake
	t.Loop().SetTimer(&t.alarm, at)
	t.Suspend()
	t.Loop().StopTimer(&t.alarm)
}

// Sleep suspends the task for a time.
func (t *Task) Sleep(d time.Duration) {
	for end := time.Now().Add(d); t.Loop().now.Before(end); {
		t.SuspendUntil(end)
	}
}

// Off calls f on a goroutine, and returns when it has. A panic in f goes on in the caller.
func (t *Task) Off(f func()) {
	if !t.onLoop {
		f()
		return
	}
	var cause *carriedPanic
	l, done := t.Loop(), false
	t.onLoop = false
	go func() {
		cause = catch(f)
		l.Post(func() {
			done = true
			t.Wake()
		})
	}()
	// The goroutine may call On, which has a coroutine of its own.
	for own := t.current; !done; {
		own.yield(struct{}{})
	}
	t.onLoop = true
	cause.resume()
}

// On calls f on the loop, and returns when it has. A panic in f goes on in the caller.
func (t *Task) On(f func()) {
	if t.onLoop {
		f()
		return
	}
	l, done := t.Loop(), make(chan *carriedPanic, 1)
	l.Post(func() {
		outer := t.current
		t.current = l.coroutine(func() {
			t.onLoop = true
			cause := catch(f)
			t.onLoop, t.current = false, outer
			done <- cause
		})
		t.Wake()
	})
	(<-done).resume()
}

// Post is Loop.Post for whichever loop the task is on when f is called. Any goroutine may call it.
func (t *Task) Post(f func()) {
	l := t.Loop()
	l.Post(func() {
		if t.Loop() == l && !t.moving.Load() {
			f()
		} else {
			t.Post(f)
		}
	})
}

// carriedPanic is a panic on its way to another goroutine.
type carriedPanic struct{ text string }

func (p *carriedPanic) Error() string { return p.text }

func catch(f func()) (cause *carriedPanic) {
	defer func() {
		if value := recover(); value != nil {
			cause = &carriedPanic{fmt.Sprintf("%v\n%s", value, debug.Stack())}
		}
	}()
	f()
	return nil
}

// resume does nothing if p is nil.
func (p *carriedPanic) resume() {
	if p != nil {
		panic(p)
	}
}

// runTask runs a task until it suspends itself or its turn ends.
func (l *Loop) runTask(t *Task) {
	t.queued = false
	if t.current == nil {
		if t.serve == nil {
			return
		}
		t.current = l.coroutine(t.serve)
	}
	co := t.current
	co.resume()
	l.now = time.Now()
	if co.work != nil {
		return
	}
	if t.current == co {
		t.current = nil
	}
	if len(l.coroutines) < keptCoroutines {
		l.coroutines = append(l.coroutines, co)
	} else {
		co.stop()
	}
}

// keptCoroutines is the most idle ones that a loop keeps.
const keptCoroutines = 256

// coroutine is a stack that runs one piece of work after another.
type coroutine struct {
	// work is nil once it has returned.
	work   func()
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
}

func (l *Loop) coroutine(work func()) *coroutine {
	if last := len(l.coroutines) - 1; last >= 0 {
		co := l.coroutines[last]
		l.coroutines, co.work = l.coroutines[:last], work
		return co
	}
	co := &coroutine{work: work}
	co.resume, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		for more := true; more; more = yield(struct{}{}) {
			co.work()
			co.work = nil
		}
	})
	return co
}
