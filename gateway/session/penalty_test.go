package session

import (
	"net/netip"
	"testing"
	"time"
)

func TestPenaltyGrowsForOneAddressAndIsForgiven(t *testing.T) {
	p, now := newPenalties(), time.Now()
	guesser, other := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	for i, want := range []int64{0, 0, 0, 50, 100, 200, 400, 800, 1600, 2000} {
		if got := p.failed(guesser, now); got.Milliseconds() != want {
			t.Errorf("failure %d waits %s, want %d ms", i+1, got, want)
		}
	}
	for range 100 {
		if got := p.failed(guesser, now); got != maxPenalty {
			t.Fatalf("a later failure waits %s", got)
		}
	}
	if got := p.failed(other, now); got != 0 {
		t.Errorf("another address waits %s", got)
	}
	if got := p.failed(guesser, now.Add(2*forgiveAfter)); got != 0 {
		t.Errorf("after a rest the address waits %s", got)
	}
}
