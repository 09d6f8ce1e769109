package backend

import (
	"time"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/internal/usage"
)

// timedOneIn keeps tenants from contending for a node's histogram.
const timedOneIn = 16

// stopwatch times some of a connection's jobs, one at a time.
type stopwatch struct {
	// skip is how many more writes go untimed.
	skip int
	// place is the timed job's among those sent, counted from 1, or 0.
	place int
	began time.Time
}

// writing says that a write begins with the job that will be at place.
func (s *stopwatch) writing(place int) {
	s.skip--
	if s.skip < 0 && s.place == 0 {
		*s = stopwatch{timedOneIn - 1, place, time.Now()}
	}
}

// answered says that the oldest job has its reply.
func (s *stopwatch) answered(into *metrics.Latency) {
	if s.place == 0 {
		return
	}
	s.place--
	if s.place == 0 {
		took := time.Since(s.began)
		into.Add(usage.LatencyBucket(took), 1, took)
	}
}
