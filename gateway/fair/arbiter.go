package fair

import (
	"cmp"
	"slices"
	"time"
)

// Tick is the time between two calls of Judge.
const Tick = 50 * time.Millisecond

const (
	// A tenant is crowded out if it has backlog commands under way on average, in
	// a queue, while another in a long queue has gap times as many and gets gap
	// times as much, for stuckTicks. One with less under way is held back by its
	// own round trips.
	backlog    = 1.5
	queue      = 200 * time.Microsecond
	longQueue  = 600 * time.Microsecond
	gap        = 1.5
	stuckTicks = 3

	// An experiment has trialTicks to raise that tenant's work by the factor gain.
	trialTicks = 6
	gain       = 1.2
	lastTicks  = 100
	// After each that fails, the wait is twice as long, within these.
	firstRetryTicks = 10
	maxRetryTicks   = 1200

	// efficiency is the part of the work done before that an experiment must leave.
	// Long queues batch so well that even parts can add up to a third of it.
	efficiency = 0.25
	// follow is how fast the level moves towards the crowded tenant's work.
	follow = 0.3
)

// Load is what a tenant did during one tick.
type Load struct {
	Turn *Turn
	// Clusters are the names of those that the tenant is on.
	Clusters []string
	// Commands and Work are for a second. Work weighs commands by keys and bytes.
	Commands, Work float64
	// UnderWay is the mean number of commands that awaited a reply.
	UnderWay float64
	// Queue is how much longer they took, on average, than the network explains.
	Queue time.Duration
	// Hindered is true while the tenant may be slowed on purpose.
	Hindered bool
}

// Arbiter decides who waits. The zero value is ready, for one goroutine.
type Arbiter struct {
	tick     int
	contests []*contest
}

// contest is one experiment.
type contest struct {
	crowded *Turn
	rivals  []*Turn
	began   int
	// before and since are the crowded tenant's work without the experiment, and
	// with it. total was everyone's without.
	before, since, total float64
	// level is the work that each rival may do.
	level float64
}

// Judge takes the loads of the tenants that did anything during the last tick.
// Where the gateway is saturated they are all rivals, and otherwise those that
// share a cluster.
func (a *Arbiter) Judge(loads []Load, gatewaySaturated bool) {
	a.tick++
	if len(a.contests) > 0 {
		byTurn := make(map[*Turn]*Load, len(loads))
		for i := range loads {
			byTurn[loads[i].Turn] = &loads[i]
		}
		a.contests = slices.DeleteFunc(a.contests, func(c *contest) bool { return !a.pursue(c, byTurn) })
	}

	slices.SortFunc(loads, func(x, y Load) int { return cmp.Compare(x.Work, y.Work) })
	for i := range loads {
		load, turn := &loads[i], loads[i].Turn
		var rivals []*Load
		if load.Queue >= queue && load.UnderWay >= backlog && !load.Hindered && turn.contest == nil && a.tick >= turn.retry {
			rivals = rivalsOf(load, loads[i+1:], gatewaySaturated)
		}
		if len(rivals) == 0 {
			turn.stuck, turn.stuckWork = 0, 0
			continue
		}
		turn.stuck, turn.stuckWork = turn.stuck+1, turn.stuckWork+load.Work
		if turn.stuck >= stuckTicks || a.latelyHelped(turn) {
			a.begin(load, rivals)
		}
	}
}

func (a *Arbiter) latelyHelped(turn *Turn) bool {
	return turn.proven > 0 && a.tick-turn.proven < lastTicks
}

// rivalsOf returns those among busier, which is in order of work, that may be
// crowding a tenant out.
func rivalsOf(crowded *Load, busier []Load, gatewaySaturated bool) (rivals []*Load) {
	for i := len(busier) - 1; i >= 0 && busier[i].Work >= gap*crowded.Work; i-- {
		other := &busier[i]
		shares := func(cluster string) bool { return slices.Contains(other.Clusters, cluster) }
		crowds := other.Queue >= longQueue && other.UnderWay >= gap*crowded.UnderWay
		if crowds && other.Turn.contest == nil && (gatewaySaturated || slices.ContainsFunc(crowded.Clusters, shares)) {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

func (a *Arbiter) begin(crowded *Load, rivals []*Load) {
	turn := crowded.Turn
	before := turn.stuckWork / float64(turn.stuck)
	c := &contest{crowded: turn, began: a.tick, before: before, since: before, total: before}
	turn.contest, turn.stuck, turn.stuckWork = c, 0, 0
	for _, rival := range rivals {
		c.rivals, c.total, rival.Turn.contest = append(c.rivals, rival.Turn), c.total+rival.Work, c
	}
	c.level = c.total / float64(len(rivals)+1)
	if a.latelyHelped(turn) {
		c.level = min(c.level, turn.provenLevel)
	}
	for _, rival := range rivals {
		c.restrain(rival)
	}
	a.contests = append(a.contests, c)
}

func (c *contest) restrain(rival *Load) { rival.Turn.hold(c.level * rival.Commands / rival.Work) }

// pursue adjusts an experiment, and reports whether it goes on.
func (a *Arbiter) pursue(c *contest, loads map[*Turn]*Load) bool {
	crowded, age := loads[c.crowded], a.tick-c.began
	if crowded == nil {
		crowded = new(Load)
	}
	c.since += (crowded.Work - c.since) / float64(min(age, 2*trialTicks))
	helps := c.since >= gain*c.before
	switch turn := c.crowded; {
	case age == trialTicks && !helps:
		turn.proven, turn.retry = 0, a.tick+min(firstRetryTicks<<min(turn.failures, 8), maxRetryTicks)
		turn.failures++
		return c.end()
	case age > trialTicks && (!helps || crowded.UnderWay < backlog/4), age >= lastTicks:
		return c.end()
	case age >= trialTicks:
		turn.proven, turn.provenLevel, turn.failures = a.tick, c.level, 0
	}

	floor := (efficiency*c.total - crowded.Work) / float64(len(c.rivals))
	c.level += follow * (max(crowded.Work, floor) - c.level)
	for _, turn := range c.rivals {
		if rival := loads[turn]; rival != nil {
			c.restrain(rival)
		}
	}
	return true
}

func (c *contest) end() (goesOn bool) {
	c.crowded.contest = nil
	for _, turn := range c.rivals {
		turn.contest = nil
		turn.hold(0)
	}
	return false
}
