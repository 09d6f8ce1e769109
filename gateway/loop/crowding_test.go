package loop

import (
	"testing"
	"time"
)

// contest is a group that has few commands under way, and one on another loop that has many.
type contest struct {
	*Set
	few, many *Group
}

func newContest(fewUses, manyUses string) contest {
	loops := idle(2)
	c := contest{loops, loops.loops[0].NewGroup(), loops.loops[1].NewGroup()}
	c.few.SetResources([]string{fewUses})
	c.many.SetResources([]string{"another", manyUses})
	c.pacing.began = time.Now().Add(time.Hour) // No floor applies before then.
	c.window(100, 3*time.Millisecond, 8000)
	return c
}

// window ends one in which the groups got so many replies, the first after a wait.
func (c contest) window(few int, wait time.Duration, many int) {
	c.few.pacing.units.Add(int64(few))
	c.many.pacing.units.Add(int64(many))
	c.few.NewClient(nil).Waited(time.Duration(few)*wait, few)
	c.many.NewClient(nil).Waited(time.Duration(many)*3*time.Millisecond, many)
	c.pacing.evaluate([]*queue{&c.few.queues[0], &c.many.queues[1]}, c.pacing.began.Add(window))
}

func TestARivalKeepsToThePaceOfTheGroupThatItCrowdsOutOrToItsFloor(t *testing.T) {
	c := newContest("shared", "shared")
	done := saturate(c.many, 10, 6)
	const burst = 10 * (6 + turnUnits)
	for _, units := range []int{500, 1000} {
		c.few.pacing.units.Add(500)
		for range 100 {
			c.loops[1].serveTasks()
		}
		if *done < units || *done > units+burst {
			t.Errorf("beside %d units the rival did %d", units, *done)
		}
	}
	if lead := c.many.pacing.pace.Load().lead(c.many, c.pacing.began.Add(2*window)); lead != int64(*done-2*8000/leastPart) {
		t.Errorf("after two windows, with %d units done, it is ahead by %d", *done, lead)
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
