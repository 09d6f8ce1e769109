package loop

import (
	"slices"
	"testing"
	"time"
)

// idle returns loops that run only when the test runs them.
func idle(n int) *Set {
	s := &Set{longestUnit: time.Hour}
	s.cpuTime = func() (all time.Duration) {
		for _, l := range s.loops {
			all += l.BusyTime()
		}
		return all
	}
	for i := range n {
		s.loops = append(s.loops, &Loop{set: s, index: i, now: time.Now(), load: load{began: time.Now()}})
	}
	return s
}

// saturate gives a group clients that always have units more to do, and returns the count of their work.
func saturate(g *Group, clients, units int) (done *int) {
	done = new(int)
	for range clients {
		var task *Task
		task = g.NewClient(func() {
			*done += units + turnUnits
			task.Charge(units)
			task.Wake()
		})
		task.Wake()
	}
	return done
}

func TestGroupsGetEqualWorkWhateverTheirClients(t *testing.T) {
	loops := idle(1)
	few, many, large := saturate(loops.NewGroup(), 5, 16), saturate(loops.NewGroup(), 200, 16), saturate(loops.NewGroup(), 3, 1000)
	for range 1000 {
		loops.loops[0].serveTasks()
	}
	if least, most := min(*few, *many, *large), max(*few, *many, *large); least < most*99/100 {
		t.Errorf("5 clients did %d, 200 did %d, and 3 with large commands %d", *few, *many, *large)
	}
}

func TestAQuietGroupWaitsForOneTurnOfABusyOne(t *testing.T) {
	loops := idle(1)
	busy := saturate(loops.NewGroup(), 1000, 16)
	loops.loops[0].serveTasks()
	before, waited := *busy, -1
	loops.NewGroup().NewClient(func() { waited = *busy - before }).Wake()
	loops.loops[0].serveTasks()
	if waited < 0 || waited > 2*quantum {
		t.Errorf("it waited for %d units", waited)
	}
}

// backdated is a write that seems to have taken a long time.
type backdated struct{ loop *Loop }

func (b backdated) Flush() { b.loop.now = b.loop.now.Add(-1000 * b.loop.set.longestUnit) }

func TestAGroupDoesNotPayForTheWritesOfTheOneBefore(t *testing.T) {
	loops := idle(1)
	l, writer, quiet := loops.loops[0], loops.NewGroup(), loops.NewGroup()
	writer.NewClient(func() { l.FlushFirst(backdated{l}) }).Wake()
	quiet.NewClient(func() {}).Wake()
	l.serveTasks()
	if paid := quantum - quiet.queues[0].deficit; paid != turnUnits {
		t.Errorf("an empty turn cost %d units", paid)
	}
}

// work has each loop spend one window on the groups that are on it. A group needs the part of a core that is given.
func work(s *Set, needs map[*Group]float64) {
	for _, l := range s.loops {
		var busy float64
		for g, need := range needs {
			loops := *g.loops.Load()
			for _, on := range loops {
				if q := &g.queues[l.index]; on == l {
					l.load.note(q, new(Task))
					l.load.note(q, new(Task))
					q.usage.units, busy = int(1e4*need/float64(len(loops))), busy+need/float64(len(loops))
				}
			}
		}
		l.now, l.load.idle = l.load.began.Add(window), time.Duration(float64(window)*max(1-busy, 0))
		l.balance()
	}
}

func loopsOf(g *Group) int { return len(*g.loops.Load()) }

func TestGroupsShareALoopUntilItIsFullAndThenMoveWhole(t *testing.T) {
	loops := idle(4)
	needs := make(map[*Group]float64)
	for range 10 {
		needs[loops.NewGroup()] = 0.07
	}
	homes := func() map[*Loop]int {
		counts := make(map[*Loop]int)
		for g := range needs {
			counts[g.Home()] += loopsOf(g)
		}
		return counts
	}
	for range 20 {
		work(loops, needs)
	}
	if counts := homes(); counts[loops.loops[0]] != 10 {
		t.Fatalf("at 70%% of a core, the first loop has %d of the groups", counts[loops.loops[0]])
	}
	for g := range needs {
		needs[g] = 0.12
	}
	for range 20 {
		work(loops, needs)
	}
	if counts := homes(); len(counts) != 2 || counts[loops.loops[0]]+counts[loops.loops[1]] != 10 || max(counts[loops.loops[0]], counts[loops.loops[1]]) > 7 {
		t.Errorf("at 120%% of a core, the loops have these many groups: %v", counts)
	}
}

func TestLoopsThatWaitForTheirCoresGetNoMore(t *testing.T) {
	loops := idle(2)
	loops.cpuTime = func() time.Duration { return loops.loops[0].BusyTime() / 2 }
	large := loops.NewGroup()
	for range 20 {
		work(loops, map[*Group]float64{large: 1.5})
	}
	if loopsOf(large) != 1 {
		t.Error("it has been spread")
	}
}

func TestALargeGroupHasAsManyLoopsAsItNeeds(t *testing.T) {
	loops := idle(4)
	large := loops.NewGroup()
	for _, step := range []struct {
		need  float64
		loops int
	}{{0.8, 1}, {1.5, 2}, {2.4, 3}, {1.2, 3}, {0.8, 2}, {0.1, 1}} {
		for range 4 * calmWindows {
			work(loops, map[*Group]float64{large: step.need})
		}
		if got := loopsOf(large); got != step.loops {
			t.Errorf("for %.1f cores it has %d loops, want %d", step.need, got, step.loops)
		}
	}
}

func TestOneGroupsManySocketsDoNotKeepAnothersWaiting(t *testing.T) {
	loops := idle(1)
	l, many, one := loops.loops[0], loops.NewGroup(), loops.NewGroup()
	visits := make([]int, 2001)
	for i, g := range append(slices.Repeat([]*Group{many}, 2000), one) {
		s := &Socket{loop: l}
		s.ready = func() {
			visits[i]++
			s.Revisit()
		}
		s.ReadFor(g)
		s.Revisit()
	}
	const passes = 2000 * BytesPerUnit / mostReadInPass
	for range passes + 1 {
		l.visitSockets()
	}
	if least, most := slices.Min(visits[:2000]), slices.Max(visits[:2000]); least != 1 || most != 2 || visits[2000] != passes+1 {
		t.Errorf("the many had from %d to %d visits, and the one %d", least, most, visits[2000])
	}
}

func TestATurnThatTakesLongPaysForItsTime(t *testing.T) {
	loops := idle(1)
	loops.longestUnit = longestUnit
	slow := loops.NewGroup()
	slow.NewClient(func() { time.Sleep(pollEvery * longestUnit) }).Wake()
	loops.loops[0].serveTasks()
	if deficit := slow.queues[0].deficit; deficit > quantum-pollEvery {
		t.Errorf("its deficit is %d", deficit)
	}
}
