package backend

import (
	"sync"
	"testing"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/loop/looptest"
)

// fill takes connections for an allowance until one is refused.
func fill(l *loop.Loop, a *ConnLimit) (conns []*Conn) {
	for {
		conn := &Conn{loop: l, dedicated: new(dedicatedState)}
		if !a.take(conn) {
			return conns
		}
		conns = append(conns, conn)
	}
}

func allowance(total *TotalConnLimit, limit int64) *ConnLimit {
	return &ConnLimit{limit: limit, Total: total}
}

func TestLastQuarterOfAPoolIsForThoseWithFewConnections(t *testing.T) {
	l := looptest.Group(t).Home()
	total := &TotalConnLimit{Limit: 100}
	for i, c := range []struct {
		limit int64
		want  int
	}{{5, 5}, {1000, 70}, {1000, 16}, {1000, 9}, {1000, 0}} {
		if got := len(fill(l, allowance(total, c.limit))); got != c.want {
			t.Errorf("allowance %d got %d, want %d", i, got, c.want)
		}
	}
}

func TestSpareConnectionGivesItsPlaceToOneThatIsNeeded(t *testing.T) {
	l := looptest.Group(t).Home()
	total := &TotalConnLimit{Limit: 4}
	a := allowance(total, 10)
	conns := fill(l, a)
	conns[0].dedicated.spare.Store(true)
	more := fill(l, a)
	closed := make(chan bool)
	l.Post(func() { closed <- conns[0].closed })
	if closed := <-closed; len(more) != 1 || !closed {
		t.Fatalf("got %d more; the spare is closed: %v", len(more), closed)
	}
	for _, conn := range append(conns, more...) {
		a.release(conn)
	}
	if a.Used() != 0 || total.used.Load() != 0 {
		t.Errorf("%d are left in the allowance, and %d in the total", a.Used(), total.used.Load())
	}
}

func TestRacingAllowancesNeverPassThePoolsLimit(t *testing.T) {
	l := looptest.Group(t).Home()
	for range 200 {
		total := &TotalConnLimit{Limit: 40}
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() { fill(l, allowance(total, 10)) })
		}
		if racers.Wait(); total.used.Load() != total.Limit {
			t.Fatalf("%d are taken, of %d", total.used.Load(), total.Limit)
		}
	}
}
