package loop

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Taking turns shares out a loop. Where nodes are what is short, the queue is on them instead,
// and a group's part follows the number of commands that it has under way. So a group that is
// crowded out may set the pace: its rivals then get a turn only when they are not ahead of it.
const (
	// A group is crowded if it has leastUnderWay commands under way on average, and they take
	// someWait. A rival's take longWait. It has gap times as many under way, and gets gap times as much done.
	leastUnderWay = 1.1
	someWait      = 200 * time.Microsecond
	longWait      = 600 * time.Microsecond
	gap           = 1.5
	// A queue does not show who causes it. So pacing lasts only while the crowded group gets gap times as
	// many replies as before, that much sooner, and for at most pacedWindows. If it does not help at all, the gateway does
	// without for twice as many windows each time.
	pacedWindows          = 100
	firstPause, lastPause = 4, 512
	// A rival gets at least one part in leastPart of what it got before. A group that cannot keep up
	// with half of that is not held back by the queue alone.
	leastPart = 8
)

// pacing judges that for all loops of a set. Whichever ends a window does so, unless another is at it.
type pacing struct {
	mu    sync.Mutex
	began time.Time
	// active has the groups that have done anything of late.
	active []*Group
	// crowded is nil while no group sets the pace. before is what it got in the window before that.
	crowded *Group
	before  service
	rivals  []*Group
	// windows counts those since pacing began or ended, and pause is how many must pass before it begins again.
	windows, pause int
}

// service is what a group has got, over all its loops.
type service struct {
	units, answered int64
	// waited is the time that its answered commands were at nodes.
	waited time.Duration
}

func (s service) meanWait() time.Duration { return s.waited / time.Duration(max(s.answered, 1)) }

// groupPacing is a group's part in pacing.
type groupPacing struct {
	// Any goroutine may use these. They are totals.
	units, answered, waited atomic.Int64
	// pace is nil unless the group is a rival, and setsPace says that it is crowded.
	pace     atomic.Pointer[pace]
	setsPace atomic.Bool

	// pacing.mu guards the rest. judged is the totals at the last judgement, and latest what came in its window.
	judged, latest service
	active         bool
}

// pace is what a rival may do in one window. It never changes.
type pace struct {
	crowded *Group
	began   time.Time
	// own and theirs are the two groups' total units from which the window counts.
	own, theirs int64
	// before is the rival's units in the window before pacing.
	before int64
}

// lead returns the units by which a rival is ahead.
func (p *pace) lead(rival *Group, now time.Time) int64 {
	floor := int64(float64(p.before) * float64(now.Sub(p.began)) / float64(window) / leastPart)
	return rival.pacing.units.Load() - p.own - max(p.crowded.pacing.units.Load()-p.theirs, floor)
}

// Waited counts the time that commands have been at nodes, where that is all a matter of queues.
func (t *Task) Waited(total time.Duration, commands int) {
	t.group.pacing.waited.Add(int64(total))
	t.group.pacing.answered.Add(int64(commands))
}

// SetResources names what the group's commands queue for beyond the loop. Only groups that have one in common can be rivals.
func (g *Group) SetResources(names []string) { g.resources.Store(&names) }

func (g *Group) competesWith(other *Group) bool {
	ours, theirs := g.resources.Load(), other.resources.Load()
	return ours != nil && theirs != nil && slices.ContainsFunc(*ours, func(name string) bool { return slices.Contains(*theirs, name) })
}

// holds reports whether a queue must wait before its next task.
func (l *Loop) holds(q *queue) bool {
	p := q.group.pacing.pace.Load()
	if p == nil {
		return false
	}
	if q.burst == 0 {
		if p.lead(q.group, l.now) > 0 {
			return true
		}
		q.burst = q.tasks.Len() // Commands cost the least where many are sent together.
	}
	q.burst--
	return false
}

// releaseRivals lets those go on that are no longer ahead. The pace may be set on another loop, so a timer looks again.
func (l *Loop) releaseRivals() {
	s := &l.scheduler
	s.held = slices.DeleteFunc(s.held, func(q *queue) bool {
		p := q.group.pacing.pace.Load()
		free := p == nil || p.lead(q.group, l.now) <= 0
		if free {
			s.active.Push(q)
		}
		return free
	})
	if len(s.held) > 0 {
		s.release.Fire = l.releaseRivals
		l.AdvanceTimer(&s.release, l.now.Add(time.Millisecond))
	}
}

// judge comes at the end of a loop's window, with the queues that it has served.
func (p *pacing) judge(served []*queue, now time.Time) {
	if !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	for _, q := range served {
		if g := q.group; !g.pacing.active {
			g.pacing.active, p.active = true, append(p.active, g)
		}
	}
	elapsed := now.Sub(p.began)
	if elapsed < window {
		return
	}
	p.active = slices.DeleteFunc(p.active, func(g *Group) bool { return !g.pacing.measure(elapsed) })
	p.began, p.windows = now, p.windows+1
	switch {
	case p.crowded == nil && p.windows > p.pause:
		p.begin()
	case p.crowded == nil:
	case p.helps() && p.windows < pacedWindows:
		for _, g := range p.rivals {
			last := g.pacing.pace.Load()
			p.setPace(g, last.before, min(max(last.lead(g, now), 0), last.before/leastPart))
		}
	default:
		p.end()
	}
}

// measure takes what the group has got since the last judgement, scaled to a window, and reports whether that is anything.
func (g *groupPacing) measure(elapsed time.Duration) (active bool) {
	total, scale := service{g.units.Load(), g.answered.Load(), time.Duration(g.waited.Load())}, float64(window)/float64(elapsed)
	g.latest = service{
		units:    int64(float64(total.units-g.judged.units) * scale),
		answered: int64(float64(total.answered-g.judged.answered) * scale),
		waited:   time.Duration(float64(total.waited-g.judged.waited) * scale),
	}
	g.active, g.judged = total != g.judged, total
	return g.active
}

// begin gives the pace to the crowded group that gets least done, if there is one.
func (p *pacing) begin() {
	queued := slices.DeleteFunc(slices.Clone(p.active), func(g *Group) bool {
		return float64(g.pacing.latest.waited) < leastUnderWay*float64(window) || g.pacing.latest.meanWait() < someWait
	})
	if len(queued) < 2 {
		return
	}
	crowded := slices.MinFunc(queued, func(a, b *Group) int { return cmp.Compare(a.pacing.latest.units, b.pacing.latest.units) })
	before := crowded.pacing.latest
	rivals := slices.DeleteFunc(queued, func(g *Group) bool {
		got := g.pacing.latest
		return float64(got.waited) < gap*float64(before.waited) || float64(got.units) < gap*float64(before.units) ||
			got.meanWait() < longWait || !g.competesWith(crowded)
	})
	if len(rivals) == 0 {
		return
	}
	p.crowded, p.before, p.rivals, p.windows = crowded, before, rivals, 0
	crowded.pacing.setsPace.Store(true)
	for _, g := range rivals {
		p.setPace(g, g.pacing.latest.units, 0)
	}
}

// setPace begins a window for a rival that is ahead by lead.
func (p *pacing) setPace(rival *Group, before, lead int64) {
	rival.pacing.pace.Store(&pace{
		crowded: p.crowded, began: p.began, own: rival.pacing.judged.units - lead, theirs: p.crowded.pacing.judged.units, before: before,
	})
}

func (p *pacing) helps() bool {
	got := p.crowded.pacing.latest
	keepsUp := slices.ContainsFunc(p.rivals, func(g *Group) bool { return 2*leastPart*got.units >= g.pacing.pace.Load().before })
	return keepsUp && float64(got.answered) >= gap*float64(p.before.answered) && gap*float64(got.meanWait()) <= float64(p.before.meanWait())
}

func (p *pacing) end() {
	p.crowded.pacing.setsPace.Store(false)
	for _, g := range p.rivals {
		g.pacing.pace.Store(nil)
	}
	pause := 0
	if p.windows == 1 {
		pause = min(max(2*p.pause, firstPause), lastPause)
	}
	p.crowded, p.rivals, p.windows, p.pause = nil, nil, 0, pause
}
