package loop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func start(t *testing.T, n int) *Set {
	loops, err := Start(n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := loops.Close(); err != nil {
			t.Error(err)
		}
	})
	return loops
}

func TestPostsOfOneGoroutineRunInOrderAndOneAtATime(t *testing.T) {
	group := start(t, 1).NewGroup()
	var next [8]int // The race detector would see two posts that run together.
	var senders sync.WaitGroup
	for sender := range next {
		senders.Go(func() {
			for i := range 2000 {
				group.Home().Post(func() {
					if next[sender] != i {
						t.Errorf("post %d ran in place %d", i, next[sender])
					}
					next[sender]++
				})
			}
		})
	}
	senders.Wait()
	group.NewTask().On(func() {
		if slices.Min(next[:]) != 2000 {
			t.Errorf("these many ran: %v", next)
		}
	})
}

func TestTheLoopGoesOnWhileATaskIsOffIt(t *testing.T) {
	group := start(t, 1).NewGroup()
	task, other := group.NewTask(), group.NewTask()
	var steps []string
	note := func(step string) { steps = append(steps, fmt.Sprint(step, " ", task.IsOn())) }
	task.On(func() {
		note("began")
		task.Off(func() {
			other.On(func() { note("another ran") })
			task.On(func() {
				task.Sleep(time.Millisecond)
				note("came back")
				task.Off(func() { note("left again") })
			})
			note("went on")
		})
		note("ended")
	})
	if got, want := strings.Join(steps, ", "), "began true, another ran false, came back true, left again false, went on false, ended true"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestAPanicFollowsItsTaskAndSparesTheLoop(t *testing.T) {
	task := start(t, 1).NewGroup().NewTask()
	cause := catch(func() { task.On(func() { task.Off(func() { panic("the cause") }) }) })
	if cause == nil || !strings.Contains(cause.Error(), "the cause") {
		t.Errorf("got %v", cause)
	}
	ran := false
	task.On(func() { ran = true })
	if !ran {
		t.Error("the task does not run any more")
	}
}

func TestTimersFireInOrderOfTimeAndNeverEarly(t *testing.T) {
	task := start(t, 1).NewGroup().NewTask()
	var fired []int
	task.On(func() {
		l, began, timers := task.Loop(), time.Now(), make([]Timer, 5)
		after := func(i int) time.Time { return began.Add(time.Duration(i) * 3 * time.Millisecond) }
		for _, i := range []int{3, 0, 4, 1, 2} {
			timers[i].Fire = func() {
				if fired = append(fired, i); time.Now().Before(after(i)) {
					t.Errorf("timer %d fired early", i)
				}
			}
			l.SetTimer(&timers[i], after(i).Add(time.Hour))
			l.AdvanceTimer(&timers[i], after(i))
			l.AdvanceTimer(&timers[i], after(i).Add(time.Hour))
		}
		l.StopTimer(&timers[2])
		task.Sleep(20 * time.Millisecond)
	})
	if !slices.Equal(fired, []int{0, 1, 3, 4}) {
		t.Errorf("these fired: %v", fired)
	}
}

func TestAClientThatMovesGetsEveryPostOnTheLoopThatHasIt(t *testing.T) {
	const moves = 200
	loops := start(t, 2)
	group, done := loops.NewGroup(), make(chan struct{})
	var task *Task
	attached, posts, moved := true, 0, 0
	task = group.NewClient(func() {
		for ; moved < moves; moved++ {
			next := loops.loops[1-task.Loop().index]
			group.loops.Store(&[]*Loop{next})
			task.Move(func() { attached = false }, func() { attached = true })
			if task.Loop() != next || task.Misplaced() {
				t.Error("it is not on the loop that its group wants")
			}
			if moved == moves-1 {
				close(done)
			}
		}
	})
	task.Post(task.Wake)
	for sent, ran := 0, make(chan int); ; sent++ {
		task.Post(func() {
			if !attached {
				t.Error("a post ran between two loops")
			}
			posts++
			task.Wake()
			ran <- posts
		})
		if n := <-ran; n != sent+1 {
			t.Fatalf("%d posts ran, of %d", n, sent+1)
		}
		select {
		case <-done:
			return
		default:
		}
	}
}
