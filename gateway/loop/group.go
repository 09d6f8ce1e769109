package loop

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Set is a process's loops. Any goroutine may use it.
type Set struct {
	loops   []*Loop
	started time.Time
	running sync.WaitGroup
	pacing  pacing
	// Tests replace these, so as not to depend on the machine.
	cpuTime     func() time.Duration
	longestUnit time.Duration
}

// Start starts n loops. A loop that waits for a short while keeps its place in Go's
// scheduler, so GOMAXPROCS should be more than n.
func Start(n int) (*Set, error) {
	s := &Set{started: time.Now(), cpuTime: processCPUTime, longestUnit: longestUnit}
	for i := range n {
		p, err := newPoller()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start an event loop: %w", err), s.Close())
		}
		s.loops = append(s.loops, &Loop{set: s, index: i, poller: p, load: load{began: time.Now()}})
	}
	for _, l := range s.loops {
		s.running.Go(l.run)
	}
	return s, nil
}

// Loops returns them in order of Index.
func (s *Set) Loops() []*Loop { return s.loops }

// Close stops the loops. Whatever uses them must have been closed first.
func (s *Set) Close() (err error) {
	for _, l := range s.loops {
		l.Post(func() { l.stopped = true })
	}
	s.running.Wait()
	for _, l := range s.loops {
		l.sleeping.Store(false)
		err = errors.Join(err, l.poller.close())
	}
	return err
}

// Group is tasks that take their turns together: those of one tenant. It keeps to one loop
// unless it needs more than a core, since only commands on one loop can share a write to a
// node. Any goroutine may use it.
type Group struct {
	// queues has one for each loop of the set.
	queues  []queue
	serials atomic.Uint32
	waited  atomic.Int64
	// loops are those that its clients should be on. The slice never changes.
	loops  atomic.Pointer[[]*Loop]
	pacing groupPacing
	// resources is nil until SetResources.
	resources atomic.Pointer[[]string]
}

// NewGroup returns a group on the first loop that has room.
func (s *Set) NewGroup() *Group { return s.pickLoop(nil, time.Now()).NewGroup() }

// NewGroup returns a group that starts on this loop. Any goroutine may call it.
func (l *Loop) NewGroup() *Group {
	g := &Group{queues: make([]queue, len(l.set.loops))}
	for i := range g.queues {
		g.queues[i].group = g
	}
	g.loops.Store(&[]*Loop{l})
	return g
}

// Home returns the loop for the group's work that belongs to no client.
func (g *Group) Home() *Loop { return (*g.loops.Load())[0] }

// TurnsWaited returns how often the group had more to do when it was the turn of others.
func (g *Group) TurnsWaited() int64 { return g.waited.Load() }

// LoopCount returns the number of loops in the group's set.
func (g *Group) LoopCount() int { return len(g.queues) }

// NewTask returns a task of the gateway's own for the calling goroutine. It is off its loop.
func (g *Group) NewTask() *Task {
	t := new(Task)
	t.loop.Store(g.Home())
	return t
}

// NewClient returns a task that calls serve in each of its turns. Wake gives it one.
func (g *Group) NewClient(serve func()) *Task {
	t := &Task{onLoop: true, serve: serve}
	t.Join(g)
	t.loop.Store(t.wantedLoop())
	return t
}

// Join makes a client one of a group's. It stays on its loop until it calls Move.
func (t *Task) Join(g *Group) { t.group, t.serial = g, g.serials.Add(1) }

func (t *Task) wantedLoop() *Loop {
	loops := *t.group.loops.Load()
	if len(loops) == 1 {
		return loops[0]
	}
	return loops[t.serial%uint32(len(loops))]
}

// Misplaced reports whether a client should Move.
func (t *Task) Misplaced() bool { return t.wantedLoop() != t.Loop() }

// move is a task that is about to change loops.
type move struct {
	task          *Task
	leave, arrive func()
}

// Move takes a client to the loop that its group wants it on. leave is called on the old loop,
// after its output has been flushed, and must take its socket and timers from there.
// arrive is the first thing that the new loop does for it.
func (t *Task) Move(leave, arrive func()) {
	l, arrived := t.Loop(), false
	l.leaving = append(l.leaving, move{t, leave, func() {
		arrived = true
		arrive()
	}})
	for !arrived {
		t.Suspend()
	}
}

// moveLeavingTasks hands each task that has called Move to its new loop. A task that is still in this loop's queue
// stays for another pass.
func (l *Loop) moveLeavingTasks() {
	if len(l.leaving) == 0 {
		return
	}
	var later []move
	for _, m := range l.leaving {
		if m.task.queued {
			later = append(later, m)
			continue
		}
		m.leave()
		next := m.task.wantedLoop()
		m.task.moving.Store(true)
		m.task.loop.Store(next)
		next.Post(func() {
			m.task.moving.Store(false)
			m.arrive()
			m.task.Wake()
		})
	}
	l.leaving = later
}
