package backend

import (
	"sync"
	"testing"
)

// fill takes connections for an allowance until one is refused.
func fill(a *Allowance) (pipes []*Pipe) {
	for {
		pipe := &Pipe{dedicated: true, held: true, wake: make(chan struct{}, 1)}
		if !a.take(pipe) {
			return pipes
		}
		pipes = append(pipes, pipe)
	}
}

func allowance(pool *Pool, limit int64) *Allowance {
	return &Allowance{limit: limit, Pool: pool, Refused: func() {}}
}

func TestLastQuarterOfAPoolIsForThoseWithFewConnections(t *testing.T) {
	pool := &Pool{Limit: 100}
	for i, c := range []struct {
		limit int64
		want  int
	}{{5, 5}, {1000, 70}, {1000, 16}, {1000, 9}, {1000, 0}} {
		if got := len(fill(allowance(pool, c.limit))); got != c.want {
			t.Errorf("allowance %d got %d, want %d", i, got, c.want)
		}
	}
}

func TestSpareConnectionGivesItsPlaceToOneThatIsNeeded(t *testing.T) {
	pool := &Pool{Limit: 4}
	a := allowance(pool, 10)
	pipes := fill(a)
	pipes[0].setHeld(false)
	more := fill(a)
	if len(more) != 1 || !pipes[0].closed {
		t.Fatalf("got %d more; the spare is closed: %v", len(more), pipes[0].closed)
	}
	for _, pipe := range append(pipes, more...) {
		a.release(pipe)
	}
	if a.Used() != 0 || pool.used.Load() != 0 {
		t.Errorf("%d are left in the allowance, and %d in the pool", a.Used(), pool.used.Load())
	}
}

func TestRacingAllowancesNeverPassThePoolsLimit(t *testing.T) {
	for range 200 {
		pool := &Pool{Limit: 40}
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() { fill(allowance(pool, 10)) })
		}
		if racers.Wait(); pool.used.Load() != pool.Limit {
			t.Fatalf("%d are taken, of %d", pool.used.Load(), pool.Limit)
		}
	}
}
