package service

import (
	"context"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/store"
)

const (
	// rateWindow is how long a report counts as the present, besides its pause.
	rateWindow = 5 * time.Second
	// leastSeconds keeps a rate finite.
	leastSeconds = 0.001
)

// Usage is what a tenant uses now, and has used since it was created.
type Usage struct {
	MemoryBytes int64      `json:"memory_bytes"`
	Keys        int64      `json:"keys"`
	MeasuredAt  *time.Time `json:"measured_at" doc:"When memory and keys were measured. Null until they have been."`
	Connections int64      `json:"connections"`

	BorrowedMemoryBytes int64 `json:"borrowed_memory_bytes" doc:"The part of memory_bytes that is borrowed, and is given back when others need it."`
	Rates
	Quality
	Totals Counts `json:"totals"`
}

// Rates are over the last few seconds, and all gateways.
type Rates struct {
	OpsPerSecond           float64 `json:"ops_per_second"`
	ReceivedBytesPerSecond float64 `json:"received_bytes_per_second"`
	SentBytesPerSecond     float64 `json:"sent_bytes_per_second"`
	EvictionsPerSecond     float64 `json:"evictions_per_second"`
	RefusalsPerSecond      float64 `json:"refusals_per_second" doc:"The errors that a quota or a guard caused."`
	CommandsPerSecond      float64 `json:"commands_per_second"`
	ErrorsPerSecond        float64 `json:"errors_per_second"`
	WaitsPerSecond         float64 `json:"waits_per_second" doc:"Commands that were held up."`
	NodeTimeMSPerSecond    float64 `json:"node_time_ms_per_second" doc:"1,000 is all of one node's time."`

	ClientTimeoutsPerSecond float64 `json:"client_timeouts_per_second" doc:"As applications report them."`
	ClientErrorsPerSecond   float64 `json:"client_errors_per_second" doc:"As applications report them."`
}

// BytesPerSecond is the traffic in plus out, as the quota counts it.
func (r Rates) BytesPerSecond() int64 { return int64(r.ReceivedBytesPerSecond + r.SentBytesPerSecond) }

// Quality is how well some commands were served.
type Quality struct {
	HitRate      *float64 `json:"hit_rate" doc:"From 0 to 1. Null where nothing was read."`
	LatencyP50MS float64  `json:"latency_p50_ms" doc:"It includes waits for quotas. Estimated from buckets that double in width. 0 where nothing ran."`
	LatencyP99MS float64  `json:"latency_p99_ms"`
}

// Counts add up over time.
type Counts struct {
	Operations    int64              `json:"operations"`
	ReceivedBytes int64              `json:"received_bytes"`
	SentBytes     int64              `json:"sent_bytes"`
	Hits          int64              `json:"hits"`
	Misses        int64              `json:"misses"`
	Evictions     int64              `json:"evictions"`
	NodeTimeMS    float64            `json:"node_time_ms" doc:"The time for which nodes ran its scripts, transactions and commands that can be slow. It is also in operations, at 10 µs for each."`
	Refusals      map[string]int64   `json:"refusals" doc:"The errors that a quota or a guard caused, by reason. Each of those reasons is given."`
	Commands      int64              `json:"commands" doc:"Those that clients sent, whatever became of them."`
	Errors        map[string]int64   `json:"errors" doc:"Commands that failed, wholly or in part, and connections that were refused, by reason. Every reason is given."`
	Waits         map[string]int64   `json:"waits" doc:"Commands that were held up, by reason. Every reason is given."`
	WaitMS        map[string]float64 `json:"wait_ms" doc:"For how long, in all."`
	Client        ClientCounts       `json:"client" doc:"What applications report of themselves. All 0 where none does."`
}

// Refused adds up the refusals.
func (c Counts) Refused() int64 { return sumOf(c.Refusals) }

// Failed adds up the errors.
func (c Counts) Failed() int64 { return sumOf(c.Errors) }

// Waited adds up the waits.
func (c Counts) Waited() int64 { return sumOf(c.Waits) }

func sumOf(byReason map[string]int64) (sum int64) {
	for _, n := range byReason {
		sum += n
	}
	return sum
}

// ClientCounts are commands, as applications counted them.
type ClientCounts struct {
	Requests int64 `json:"requests"`
	Timeouts int64 `json:"timeouts"`
	Errors   int64 `json:"errors" doc:"Failures that are neither timeouts nor shed."`
	Retries  int64 `json:"retries"`
	Shed     int64 `json:"shed" doc:"Refused by the client itself, and never sent."`
}

// nameReasons takes counts that are indexed by usage.Reason.
func nameReasons(counts []int64) map[string]int64 {
	named := make(map[string]int64, len(counts))
	for reason, n := range counts {
		named[usage.Reason(reason).String()] = n
	}
	return named
}

func presentCounts(c usage.Counts) Counts {
	waitMS := make(map[string]float64, len(c.WaitMicros))
	for reason, micros := range c.WaitMicros {
		waitMS[usage.Reason(reason).String()] = fromMicros(micros)
	}
	client := ClientCounts{
		Requests: c.Client[usage.ClientRequests], Timeouts: c.Client[usage.ClientTimeouts], Errors: c.Client[usage.ClientErrors],
		Retries: c.Client[usage.ClientRetries], Shed: c.Client[usage.ClientShed],
	}
	return Counts{
		Operations: c.Operations, ReceivedBytes: c.ReceivedBytes, SentBytes: c.SentBytes, Hits: c.Hits, Misses: c.Misses, Evictions: c.Evictions,
		NodeTimeMS: fromMicros(c.NodeMicros), Refusals: nameReasons(c.Errors.Refusals()), Commands: c.Commands,
		Errors: nameReasons(c.Errors[:]), Waits: nameReasons(c.Waits[:]), WaitMS: waitMS, Client: client,
	}
}

func presentQuality(c usage.Counts) Quality {
	q := Quality{LatencyP50MS: milliseconds(c.Latency.Quantile(0.5)), LatencyP99MS: milliseconds(c.Latency.Quantile(0.99))}
	if reads := c.Hits + c.Misses; reads > 0 {
		q.HitRate = new(float64(c.Hits) / float64(reads))
	}
	return q
}

func milliseconds(d time.Duration) float64 { return fromMicros(d.Microseconds()) }

// fromMicros returns milliseconds.
func fromMicros(micros int64) float64 { return float64(micros) / 1000 }

// Usage returns a tenant's usage.
func (s *Service) Usage(ctx context.Context, name string) (Usage, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Usage{}, err
	}
	totals, err := s.Store.Totals(ctx, tenant.ID)
	if err != nil {
		return Usage{}, err
	}
	now, err := s.traffic(ctx, tenant.ID)
	u := Usage{
		MemoryBytes: totals.Memory.Bytes, BorrowedMemoryBytes: totals.Memory.BorrowedBytes, Keys: totals.Memory.Keys, MeasuredAt: measuredAt(totals.Memory),
		Connections: now.connections, Rates: now.rates, Quality: presentQuality(now.counts), Totals: presentCounts(totals.Counts),
	}
	return u, err
}

func measuredAt(m usage.Memory) *time.Time {
	if m.MeasuredAt.IsZero() {
		return nil
	}
	return new(m.MeasuredAt.UTC())
}

// traffic is a tenant's present, over all gateways.
type traffic struct {
	connections int64
	counts      usage.Counts
	rates       Rates
	// hotKeys has a key once for each gateway on which it is hot.
	hotKeys []usage.HotKey
}

func (s *Service) traffic(ctx context.Context, tenant snapshot.TenantID) (traffic, error) {
	reports, err := s.Store.RecentReports(ctx, tenant, store.ConnectionLife)
	return sumTraffic(reports), err
}

// fresh reports whether a report still counts as the present.
func fresh(r store.Recent) bool { return r.Age.Seconds() <= rateWindow.Seconds()+r.Report.Pause }

// sumTraffic takes reports in the order of store.RecentReports.
func sumTraffic(reports []store.Recent) (now traffic) {
	seconds := map[string]float64{}
	for _, r := range reports {
		if fresh(r) {
			seconds[r.Gateway] += r.Report.Seconds
		}
	}
	for i, r := range reports {
		newest := i == 0 || reports[i-1].Gateway != r.Gateway
		if newest {
			now.connections += r.Report.Connections
		}
		if !fresh(r) {
			continue
		}
		if newest {
			now.hotKeys = append(now.hotKeys, r.Report.HotKeys...)
		}
		now.counts.Add(&r.Report.Counts, 1)
		if over := seconds[r.Gateway]; over >= leastSeconds {
			now.rates.add(r.Report.Counts, over)
		}
	}
	return now
}

func (r *Rates) add(c usage.Counts, seconds float64) {
	r.OpsPerSecond += float64(c.Operations) / seconds
	r.ReceivedBytesPerSecond += float64(c.ReceivedBytes) / seconds
	r.SentBytesPerSecond += float64(c.SentBytes) / seconds
	r.EvictionsPerSecond += float64(c.Evictions) / seconds
	r.NodeTimeMSPerSecond += fromMicros(c.NodeMicros) / seconds
	r.ClientTimeoutsPerSecond += float64(c.Client[usage.ClientTimeouts]) / seconds
	r.ClientErrorsPerSecond += float64(c.Client[usage.ClientErrors]) / seconds
	r.CommandsPerSecond += float64(c.Commands) / seconds
	r.ErrorsPerSecond += float64(c.Errors.Sum()) / seconds
	r.WaitsPerSecond += float64(c.Waits.Sum()) / seconds
	for _, n := range c.Errors.Refusals() {
		r.RefusalsPerSecond += float64(n) / seconds
	}
}
