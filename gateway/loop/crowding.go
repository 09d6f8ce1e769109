package loop

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The scheduler shares out a loop fairly. When the bottleneck is a node, commands queue on the node instead, and a
// group's share follows how many commands it has under way. So a group that is crowded out may set the pace: its rivals
// then get a turn only while they have not done more work than it has. Short queues batch less well, so pacing lowers
// the total throughput.
const (
	// A group can be crowded if it has at least leastUnderWay commands under way on average, and they wait at least
	// someWait each. A rival shares a cluster with it, has commands that wait at least longWait, and has gap times as
	// many under way and gets gap times as much done.
	leastUnderWay = 1.1
	someWait      = 200 * time.Microsecond
	longWait      = 600 * time.Microsecond
	gap           = 1.5
	// A queue does not show who causes it. So pacing lasts only while the crowded group gets gap times as many replies
	// as before, gap times sooner, and for at most pacedWindows. Each time that pacing does not help at all, the pause
	// before the next attempt doubles, from firstPause up to lastPause windows.
	pacedWindows          = 100
	firstPause, lastPause = 4, 512
	// A rival keeps at least 1/leastPart of what it got before. Pacing ends if the crowded group does less than half of
	// that, since something other than the queue is then holding it back.
	leastPart = 8
)

// pacing decides, for all loops of a Set, whether a group sets the pace. Any loop that ends a window runs evaluate,
// unless another is already running it.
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

	// pacing.mu guards the rest. evaluated is the totals at the last evaluation, and latest is what was added in its
	// window.
	evaluated, latest service
	active            bool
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

// Waited counts the time that some commands spent at nodes. They must be quick ones, whose time is nearly all spent in
// queues.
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

// aheadOfPace reports whether a rival's queue must wait before its next task.
func (l *Loop) aheadOfPace(q *queue) bool {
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

// evaluate begins, continues or ends pacing. It is called at the end of a loop's window, with the queues that the loop
// has served.
func (p *pacing) evaluate(served []*queue, now time.Time) {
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

// measure sets latest to what the group has got since the last evaluation, scaled to one window. It reports whether the
// group got anything.
func (g *groupPacing) measure(elapsed time.Duration) (active bool) {
	total, scale := service{g.units.Load(), g.answered.Load(), time.Duration(g.waited.Load())}, float64(window)/float64(elapsed)
	g.latest = service{
		units:    int64(float64(total.units-g.evaluated.units) * scale),
		answered: int64(float64(total.answered-g.evaluated.answered) * scale),
		waited:   time.Duration(float64(total.waited-g.evaluated.waited) * scale),
	}
	g.active, g.evaluated = total != g.evaluated, total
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
		crowded: p.crowded, began: p.began, own: rival.pacing.evaluated.units - lead, theirs: p.crowded.pacing.evaluated.units, before: before,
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
