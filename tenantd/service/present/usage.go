package present

import (
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
	"example.com/leasehold/tenantd/api"
)

func AdvicePeriod(since time.Time) api.AdvicePeriod {
	return api.AdvicePeriod{Since: since.UTC(), ShortPeriod: time.Since(since) < advice.Period}
}

// nameReasons takes counts that are indexed by usage.Reason.
func nameReasons(counts []int64) map[string]int64 {
	named := make(map[string]int64, len(counts))
	for reason, n := range counts {
		named[usage.Reason(reason).String()] = n
	}
	return named
}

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

func Quality(c usage.Counts) api.Quality {
	q := api.Quality{LatencyP50MS: durationMS(c.Latency.Quantile(0.5)), LatencyP99MS: durationMS(c.Latency.Quantile(0.99))}
	if reads := c.Hits + c.Misses; reads > 0 {
		q.HitRate = new(float64(c.Hits) / float64(reads))
	}
	return q
}

func durationMS(d time.Duration) float64 { return Milliseconds(d.Microseconds()) }

// Milliseconds returns milliseconds.
func Milliseconds(micros int64) float64 { return float64(micros) / 1000 }
