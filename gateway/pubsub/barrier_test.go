package pubsub

import (
	"testing"
	"testing/synctest"
	"time"
)

func wantWait(t *testing.T, b *Barrier, patience, want time.Duration) {
	t.Helper()
	began := time.Now()
	if b.Wait(patience); time.Since(began) != want {
		t.Errorf("waited %v, want %v", time.Since(began), want)
	}
}

func TestBarrierHoldsForEarlierSubscriptionsAndNotForLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Barrier
		wantWait(t, &b, time.Second, 0)
		time.AfterFunc(30*time.Millisecond, b.Raise())
		time.AfterFunc(10*time.Millisecond, b.Raise())
		later := make(chan func(), 1)
		time.AfterFunc(20*time.Millisecond, func() { later <- b.Raise() })
		wantWait(t, &b, time.Second, 30*time.Millisecond)
		if !b.Raised() {
			t.Error("the later one does not hold it up")
		}
		if (<-later)(); b.Raised() {
			t.Error("it is still raised")
		}
	})
}

func TestBarrierThatStaysUpIsIgnoredForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Barrier
		defer b.Raise()()
		wantWait(t, &b, time.Hour, maxBarrierWait)
		wantWait(t, &b, time.Hour, 0)
		time.Sleep(barrierCooldown + time.Second)
		wantWait(t, &b, 50*time.Millisecond, 50*time.Millisecond)
	})
}
