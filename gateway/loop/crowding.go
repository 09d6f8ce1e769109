package loop

import (
	"cmp"
	"slices"
	"time"
)

// Taking turns shares out the loop. Where nodes are what is short, the queue is on them instead,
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
	// many replies as before, that much sooner, and for at most pacedWindows. If it does not help at all, the loop does
	// without for twice as many windows each time.
	pacedWindows          = 100
	firstPause, lastPause = 4, 512
	// A rival gets at least one part in leastPart of what it got before. A group that cannot keep up
	// with half of that is not held back by the queue alone.
	leastPart = 8
)

// pacing is a loop's state for that.
type pacing struct {
	// crowded is nil while no group sets the pace. before is what it got in the window before that.
	crowded *queue
	before  counts
	rivals  []*queue
	// windows counts those since pacing began or ended, and pause is how many must pass before it begins again.
	windows, pause int
	timer          Timer
}

// rivalry is a queue's part in pacing.
type rivalry struct {
	// before is its units in the window before pacing, or 0 if it is no rival.
	before int
	// lead is how far ahead it was when this window began.
	lead int
	// turns is how many of its tasks may run before it is looked at again. They are all that
	// were waiting, since commands cost the least where many are sent together.
	turns int
	held  bool
}

// Waited counts the time that commands have been at nodes, where that is all a matter of queues.
func (t *Task) Waited(total time.Duration, commands int) {
	usage := t.Loop().load.countsOf(t.queue())
	usage.waited, usage.answered = usage.waited+total, usage.answered+commands
}

// allowance returns the units that a rival may have done by now in this window.
func (l *Loop) allowance(q *queue) int {
	return max(l.pacing.crowded.usage.units, int(time.Duration(q.rivalry.before)*l.now.Sub(l.load.began)/window/leastPart))
}

// holds reports whether a queue must wait before its next task, and if so sees to its release.
func (l *Loop) holds(q *queue) bool {
	r := &q.rivalry
	if r.before == 0 {
		return false
	}
	if r.turns == 0 {
		if r.held = r.lead+q.usage.units > l.allowance(q); r.held {
			l.AdvanceTimer(&l.pacing.timer, l.now.Add(window/20))
			return true
		}
		r.turns = q.tasks.Len()
	}
	r.turns--
	return false
}

// releaseRivals lets those go on that are no longer ahead.
func (l *Loop) releaseRivals() {
	for _, q := range l.pacing.rivals {
		if q.rivalry.held && !l.holds(q) {
			q.rivalry.turns++
			l.scheduler.active.Push(q)
		}
	}
}

// judgePacing comes at the end of a window, before its counts are cleared.
func (l *Loop) judgePacing(elapsed time.Duration) {
	p := &l.pacing
	p.windows++
	if p.crowded == nil {
		if p.windows > p.pause {
			l.beginPacing(elapsed)
		}
		return
	}
	if p.helps(elapsed) && p.windows < pacedWindows {
		for _, q := range p.rivals {
			q.rivalry.lead = min(max(0, q.rivalry.lead+q.usage.units-l.allowance(q)), q.rivalry.before/leastPart)
		}
		return
	}
	for _, q := range p.rivals {
		if q.rivalry.held {
			l.scheduler.active.Push(q)
		}
		q.rivalry = rivalry{}
	}
	pause := 0
	if p.windows == 1 {
		pause = min(max(2*p.pause, firstPause), lastPause)
	}
	p.crowded, p.rivals, p.windows, p.pause = nil, nil, 0, pause
}

// perWindow scales counts from the time that they took.
func (c counts) perWindow(elapsed time.Duration) counts {
	scale := float64(window) / float64(elapsed)
	c.units, c.answered, c.waited = int(float64(c.units)*scale), int(float64(c.answered)*scale), time.Duration(float64(c.waited)*scale)
	return c
}

func (c counts) meanWait() time.Duration { return c.waited / time.Duration(max(c.answered, 1)) }

func (p *pacing) helps(elapsed time.Duration) bool {
	now := p.crowded.usage.perWindow(elapsed)
	keepsUp := slices.ContainsFunc(p.rivals, func(q *queue) bool { return 2*leastPart*now.units >= q.rivalry.before })
	return keepsUp && float64(now.answered) >= gap*float64(p.before.answered) && gap*float64(now.meanWait()) <= float64(p.before.meanWait())
}

// SetResources names what the group's commands queue for beyond the loop. Only groups that have one in common can be rivals.
func (g *Group) SetResources(names []string) { g.resources.Store(&names) }

func (g *Group) competesWith(other *Group) bool {
	ours, theirs := g.resources.Load(), other.resources.Load()
	return ours != nil && theirs != nil && slices.ContainsFunc(*ours, func(name string) bool { return slices.Contains(*theirs, name) })
}

// beginPacing gives the pace to the crowded group that gets least done, if there is one.
func (l *Loop) beginPacing(elapsed time.Duration) {
	queued := slices.DeleteFunc(slices.Clone(l.load.served), func(q *queue) bool {
		return float64(q.usage.waited) < leastUnderWay*float64(elapsed) || q.usage.meanWait() < someWait
	})
	if len(queued) < 2 {
		return
	}
	crowded := slices.MinFunc(queued, func(a, b *queue) int { return cmp.Compare(a.usage.units, b.usage.units) })
	rivals := slices.DeleteFunc(queued, func(q *queue) bool {
		return float64(q.usage.waited) < gap*float64(crowded.usage.waited) || float64(q.usage.units) < gap*float64(crowded.usage.units) ||
			q.usage.meanWait() < longWait || !q.group.competesWith(crowded.group)
	})
	if len(rivals) == 0 {
		return
	}
	for _, q := range rivals {
		q.rivalry = rivalry{before: max(1, q.usage.perWindow(elapsed).units)}
	}
	p := &l.pacing
	p.crowded, p.before, p.rivals, p.windows, p.timer.Fire = crowded, crowded.usage.perWindow(elapsed), rivals, 0, l.releaseRivals
}
