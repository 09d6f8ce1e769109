package api

import (
	"context"
	"net/http"
	"time"
)

// Usage is what a tenant uses now, and has used since it was created.
type Usage struct {
	MemoryBytes int64      `json:"memory_bytes"`
	Keys        int64      `json:"keys"`
	MeasuredAt  *time.Time `json:"measured_at" doc:"When memory and keys were measured. Null until they have been. While a node does not answer, it stays at the last measurement that included the node."`
	Connections int64      `json:"connections" doc:"Open now. Those of a gateway that has died count for up to 45 s more."`

	BorrowedMemoryBytes int64 `json:"borrowed_memory_bytes" doc:"The part of memory_bytes that is borrowed, and is given back when others need it."`
	Rates
	Quality
	Totals Counts `json:"totals" doc:"Counted since the tenant was created."`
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
	LatencyP50MS float64  `json:"latency_p50_ms" doc:"From a command's arrival at the gateway to its reply. Waits for quotas count, and the time for which a command asks to block does not. It is estimated from buckets that double in width, and is 0 where nothing ran."`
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
	Errors        map[string]int64   `json:"errors" doc:"By reason, the commands that failed wholly or in part, and the connections that were refused. Every reason is given."`
	Waits         map[string]int64   `json:"waits" doc:"By reason, the commands that were held up for 1 ms or more, or came after such a command in a pipeline. Every reason is given."`
	WaitMS        map[string]float64 `json:"wait_ms" doc:"By reason, the time of those waits in all."`
	Client        ClientCounts       `json:"client" doc:"What applications report of themselves through the Go client. All 0 where none does."`
}

// Refused adds up the refusals.
func (c Counts) Refused() int64 { return sumOf(c.Refusals) }

// Failed adds up the errors.
func (c Counts) Failed() int64 { return sumOf(c.Errors) }

// Waited adds up the waits.
func (c Counts) Waited() int64 { return sumOf(c.Waits) }

// ClientCounts are commands, as applications counted them.
type ClientCounts struct {
	Requests int64 `json:"requests"`
	Timeouts int64 `json:"timeouts"`
	Errors   int64 `json:"errors" doc:"Failures that are neither timeouts nor shed."`
	Retries  int64 `json:"retries"`
	Shed     int64 `json:"shed" doc:"Refused by the client itself, and never sent."`
}

// HistoryRequest selects part of a tenant's history. Each field is optional.
type HistoryRequest struct {
	From time.Time `query:"from" doc:"An hour before to, by default."`
	To   time.Time `query:"to" doc:"Now, by default."`
	Step string    `query:"step" doc:"Whole minutes, such as 5m, and at most 1,500 steps in the range. By default it is the shortest of 1m, 1h and 24h that suits the range."`
}

// History is a tenant's usage over time.
type History struct {
	From        time.Time `json:"from" doc:"Rounded down to a whole step."`
	To          time.Time `json:"to"`
	StepSeconds int64     `json:"step_seconds"`
	Items       []Period  `json:"items" nullable:"false" doc:"Oldest first. A step with no report is left out."`
}

// Period is one step of a History.
type Period struct {
	Start           time.Time `json:"start"`
	PeakMemoryBytes int64     `json:"peak_memory_bytes"`
	PeakKeys        int64     `json:"peak_keys"`

	PeakBorrowedMemoryBytes    int64 `json:"peak_borrowed_memory_bytes"`
	PeakNeededMemoryBytes      int64 `json:"peak_needed_memory_bytes" doc:"By the hit-rate curve, or the memory in use while that was over an hour old. 0 before the first curve."`
	PeakUnevictableMemoryBytes int64 `json:"peak_unevictable_memory_bytes"`
	PeakOpsPerSecond           int64 `json:"peak_ops_per_second"`
	PeakConnections            int64 `json:"peak_connections"`
	Counts
	Quality
}

func sumOf(byReason map[string]int64) (sum int64) {
	for _, n := range byReason {
		sum += n
	}
	return sum
}

// These operations have a method of the same name on Client.
var (
	GetUsage = Operation{
		Route: "GET /v1/tenants/{name}/usage", Summary: "Get usage", Status: http.StatusOK, Role: RoleViewer,
		Description: "Rates are over the last 5 s and all gateways. Gateways report each second, or every 4, 8 or 16 s where at least that many serve the tenant.",
	}
	GetHistory = Operation{
		Route: "GET /v1/tenants/{name}/usage/history", Summary: "Get usage history", Status: http.StatusOK, Role: RoleViewer,
		Description: "History is kept by the minute for 2 days, by the hour for 35 days, and by the day for 400 days. An older range needs a step to match.",
	}
)

// GetUsage returns what a tenant uses now, and has used since it was created.
func (c Client) GetUsage(ctx context.Context, tenant string) (Usage, error) {
	return call[Usage](ctx, c, GetUsage.at(tenant), nil)
}

// GetHistory returns a tenant's usage over time.
func (c Client) GetHistory(ctx context.Context, tenant string, request HistoryRequest) (History, error) {
	return call[History](ctx, c, GetHistory.at(tenant).with(request), nil)
}
