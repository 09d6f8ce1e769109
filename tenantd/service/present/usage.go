package present

import (
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
	"example.com/leasehold/tenantd/api"
)

// Counts converts usage counts, with times in milliseconds and reasons by name.
func Counts(c usage.Counts) api.Counts {
	waitMS := make(map[string]float64, len(c.WaitMicros))
	for reason, micros := range c.WaitMicros {
		waitMS[usage.Reason(reason).String()] = Milliseconds(micros)
	}
	client := api.ClientCounts{
		Requests: c.Client[usage.ClientRequests], Timeouts: c.Client[usage.ClientTimeouts], Errors: c.Client[usage.ClientErrors],
		Retries: c.Client[usage.ClientRetries], Shed: c.Client[usage.ClientShed],
	}
	return api.Counts{
		Operations: c.Operations, ReceivedBytes: c.ReceivedBytes, SentBytes: c.SentBytes, Hits: c.Hits, Misses: c.Misses, Evictions: c.Evictions,
		NodeTimeMS: Milliseconds(c.NodeMicros), Refusals: nameReasons(c.Errors.Refusals()), Commands: c.Commands,
		Errors: nameReasons(c.Errors[:]), Waits: nameReasons(c.Waits[:]), WaitMS: waitMS, Client: client,
	}
}

// nameReasons turns counts that are indexed by usage.Reason into a map by the reason's name.
func nameReasons(counts []int64) map[string]int64 {
	named := make(map[string]int64, len(counts))
	for reason, n := range counts {
		named[usage.Reason(reason).String()] = n
	}
	return named
}

// Quality returns the latency quantiles and the hit rate. The hit rate is nil if there were no reads.
func Quality(c usage.Counts) api.Quality {
	q := api.Quality{LatencyP50MS: durationMS(c.Latency.Quantile(0.5)), LatencyP99MS: durationMS(c.Latency.Quantile(0.99))}
	if reads := c.Hits + c.Misses; reads > 0 {
		q.HitRate = new(float64(c.Hits) / float64(reads))
	}
	return q
}

func durationMS(d time.Duration) float64 { return Milliseconds(d.Microseconds()) }

// AdvicePeriod describes the time since which peaks are known, and whether that is too short for firm advice.
func AdvicePeriod(since time.Time) api.AdvicePeriod {
	return api.AdvicePeriod{Since: since.UTC(), ShortPeriod: time.Since(since) < advice.Period}
}

// Milliseconds converts from microseconds.
func Milliseconds(micros int64) float64 { return float64(micros) / 1000 }
