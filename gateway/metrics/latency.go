package metrics

import (
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/series"
	"example.com/leasehold/internal/usage"
)

// The buckets that are exported: from 128 µs to 2 s.
const firstBucket, lastBucket = 2, 16

// Latency is a histogram with the buckets of usage.Latencies. It is safe for concurrent use.
type Latency struct {
	buckets [len(usage.Latencies{})]atomic.Int64
	sum     atomic.Int64
}

// Add counts n times that fell in one bucket, and came to sum together.
func (l *Latency) Add(bucket int, n int64, sum time.Duration) {
	l.buckets[bucket].Add(n)
	l.sum.Add(int64(sum))
}

// Sum returns all the times together.
func (l *Latency) Sum() time.Duration { return time.Duration(l.sum.Load()) }

// Counts returns the count in each bucket.
func (l *Latency) Counts() (counts usage.Latencies) {
	for i := range l.buckets {
		counts[i] = l.buckets[i].Load()
	}
	return counts
}

// Export returns the histogram with the bound of every step-th bucket.
func (l *Latency) Export(step int) series.Distribution {
	d := series.Distribution{Sum: l.Sum().Seconds(), AtMost: map[float64]uint64{}}
	for bucket, n := range l.Counts() {
		d.Count += uint64(n)
		if bucket >= firstBucket && bucket <= lastBucket && (bucket-firstBucket)%step == 0 {
			d.AtMost[usage.LatencyBound(bucket).Seconds()] = d.Count
		}
	}
	return d
}
