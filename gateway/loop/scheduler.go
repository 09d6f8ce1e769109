package loop

import (
	"time"

	"example.com/leasehold/gateway/fifo"
)

// Work is counted in units of about what one small command costs the gateway.
const (
	// BytesPerUnit of commands or replies count as one more unit.
	BytesPerUnit = 4 << 10
	// turnUnits stand for the system calls of one client's turn.
	turnUnits = 4
	// longestUnit is well above the time that a unit takes. A turn that takes longer for each unit is charged by its
	// time.
	longestUnit = 3 * time.Microsecond
	// quantum is the units that a group may do before the next group is served.
	quantum = 128
	// pollEvery is the most units that the loop does before it writes its output and polls again.
	pollEvery = 1024
	// mostDebt bounds how long a group pays for one large command or reply.
	mostDebt = 16 * quantum
)

// scheduler serves a loop's groups in turn, by deficit round robin. So a tenant's part of
// a busy loop does not depend on how many connections it has.
type scheduler struct {
	// own has the gateway's own tasks, and active the queues that have tasks.
	own    fifo.Queue[*Task]
	active fifo.Queue[*queue]
	// held has the queues of rivals that are ahead of their pace.
	held    []*queue
	release Timer
	// budget is what is left of pollEvery.
	budget int
}

// queue is one group's tasks on one loop, and belongs to that loop.
type queue struct {
	group *Group
	tasks fifo.Queue[*Task]
	// deficit is what it may still do in its turn.
	deficit int
	active  bool
	usage   usage
	// read is the bytes that its sockets have taken in the loop's pass number pass.
	read, pass int
	// burst is how many more of a rival's tasks may run before its lead is looked at again.
	burst int
	// unpublished is the units that have yet to be added to the group's total.
	unpublished int
}

func (s *scheduler) runnable() bool { return s.own.Len()+s.active.Len() > 0 }

func (s *scheduler) add(t *Task) {
	if t.serve == nil {
		s.own.Push(t)
		return
	}
	q := t.queue()
	q.tasks.Push(t)
	if !q.active {
		q.active, q.deficit = true, min(q.deficit, 0)+quantum
		s.active.Push(q)
	}
}

func (l *Loop) serveTasks() {
	s := &l.scheduler
	if s.runnable() {
		l.now = time.Now()
	}
	for range s.own.Len() {
		l.runTask(s.own.Pop())
	}
	for s.budget = pollEvery; s.budget > 0 && s.active.Len() > 0; {
		q := *s.active.At(0)
		switch {
		case q.tasks.Len() == 0:
			q.active = false
			s.active.Pop()
			if l.unflushedFirst.Len() > 0 { // No other group's commands could share these writes.
				flush(&l.unflushedFirst)
				l.now = time.Now() // The next group must not pay for them.
			}
		case q.deficit <= 0:
			q.deficit += quantum
			if s.active.Len() > 1 {
				q.group.waited.Add(1)
			}
			s.active.Push(s.active.Pop())
		case l.aheadOfPace(q):
			q.group.waited.Add(1)
			s.held = append(s.held, s.active.Pop())
		default:
			t := q.tasks.Pop()
			l.serveTurn(q, t)
		}
	}
	l.releaseRivals()
}

// serveTurn gives a client its turn. One that takes longer than it has counted pays for the time.
func (l *Loop) serveTurn(q *queue, t *Task) {
	s := &l.scheduler
	began, budget := l.now, s.budget
	l.load.note(q, t)
	t.Charge(turnUnits)
	l.runTask(t)
	q.group.pacing.units.Add(int64(q.unpublished))
	q.unpublished = 0
	if q.group.pacing.setsPace.Load() {
		l.gathering.paceSet = l.now
	}
	if more := int(l.now.Sub(began)/l.set.longestUnit) - (budget - s.budget); more > 0 {
		q.deficit, s.budget = max(q.deficit-more, -mostDebt), s.budget-more
	}
}

func (t *Task) queue() *queue { return &t.group.queues[t.Loop().index] }

// Charge counts units of work against the turn of a client's group.
func (t *Task) Charge(units int) {
	l, q := t.Loop(), t.queue()
	q.deficit, q.unpublished = max(q.deficit-units, -mostDebt), q.unpublished+units
	l.load.countsOf(q).units += units
	l.scheduler.budget -= units
}

// TurnIsOver reports whether a client that has more to do should call Wake and return.
func (t *Task) TurnIsOver() bool { return t.queue().deficit <= -quantum }
