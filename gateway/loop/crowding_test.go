package loop

import (
	"testing"
	"time"
)

// contest is a loop with a group that has few commands under way, and one that has many.
type contest struct {
	*Loop
	few, many *queue
}

func newContest(fewUses, manyUses string) contest {
	loops := idle(1)
	few, many := loops.NewGroup(), loops.NewGroup()
	few.SetResources([]string{fewUses})
	many.SetResources([]string{"another", manyUses})
	c := contest{loops.loops[0], &few.queues[0], &many.queues[0]}
	c.window(100, 3*time.Millisecond, 8000)
	return c
}

// window ends one in which the groups got so many replies, the first after a wait.
func (c contest) window(few int, wait time.Duration, many int) {
	*c.load.countsOf(c.few) = counts{listed: true, units: few, answered: few, waited: time.Duration(few) * wait}
	*c.load.countsOf(c.many) = counts{listed: true, units: many, answered: many, waited: time.Duration(many) * 3 * time.Millisecond}
	c.now, c.load.idle = c.load.began.Add(window), window
	c.balance()
}

func TestARivalKeepsToThePaceOfTheGroupThatItCrowdsOutOrToItsFloor(t *testing.T) {
	c := newContest("shared", "shared")
	done := saturate(c.many.group, 10, 6)
	serve := func(part time.Duration) {
		for range 100 {
			c.load.began = time.Now().Add(-part)
			c.now = time.Now()
			c.serveTasks()
		}
	}
	const burst = 10 * (6 + turnUnits)
	c.few.usage.units = 500
	if serve(-time.Hour); *done < 500 || *done > 500+burst {
		t.Errorf("beside 500 units the rival did %d", *done)
	}
	if serve(window); *done < 8000/leastPart || *done > c.allowance(c.many)+burst {
		t.Errorf("in a whole window the rival did %d", *done)
	}
}

func TestPacingLastsOnlyWhileItHelps(t *testing.T) {
	for name, next := range map[string]struct {
		replies int
		wait    time.Duration
		goesOn  bool
	}{
		"more replies, sooner":             {2000, time.Millisecond / 4, true},
		"more replies, no sooner":          {2000, 3 * time.Millisecond, false},
		"no more replies":                  {110, time.Millisecond / 4, false},
		"far fewer than the rival's floor": {200, time.Millisecond / 4, false},
	} {
		c := newContest("shared", "shared")
		if c.window(next.replies, next.wait, 1000); (c.pacing.crowded != nil) != next.goesOn {
			t.Errorf("with %s, pacing goes on: %t", name, !next.goesOn)
		}
	}
}

func TestPacingThatDoesNotHelpIsTriedLessAndLess(t *testing.T) {
	c, paced := newContest("shared", "shared"), 0
	for range 6000 {
		if c.window(100, 3*time.Millisecond, 8000); c.pacing.crowded != nil {
			paced++
		}
	}
	if paced < 10 || paced > 20 {
		t.Errorf("%d windows were paced", paced)
	}
}

func TestGroupsThatShareNothingAreNoRivals(t *testing.T) {
	if newContest("its own", "shared").pacing.crowded != nil {
		t.Error("one sets the other's pace")
	}
}

func TestALoopGathersOnlyForManyClientsAndNotForLong(t *testing.T) {
	now := time.Now()
	for clients, want := range map[int]time.Duration{1: 0, gatherFrom - 1: 0, 50: 50 * gatherEach, 10_000: gatherMost} {
		g := gathering{peak: clients, began: now, polled: now}
		if got := g.pause(now); got != want {
			t.Errorf("for %d clients it pauses %s", clients, got)
		}
		if g.polled = now.Add(2 * peakSpan); g.pause(g.polled) != 0 {
			t.Errorf("it still pauses once %d clients have gone", clients)
		}
	}
}
