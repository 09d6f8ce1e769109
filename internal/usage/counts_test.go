package usage

import (
	"testing"
	"time"
)

func TestQuantilesFallInTheBucketOfTheirCommands(t *testing.T) {
	var l Latencies
	if got := l.Quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %s", got)
	}
	l[LatencyBucket(100*time.Microsecond)] = 98
	l[LatencyBucket(10*time.Millisecond)] = 2
	if got := l.Quantile(0.5); got < 64*time.Microsecond || got > 128*time.Microsecond {
		t.Errorf("the median is %s", got)
	}
	if got := l.Quantile(0.99); got < 8*time.Millisecond || got > 17*time.Millisecond {
		t.Errorf("p99 is %s", got)
	}
	if first, last := LatencyBucket(-time.Second), LatencyBucket(time.Hour); first != 0 || last != len(l)-1 {
		t.Errorf("the extremes are in buckets %d and %d", first, last)
	}
}
