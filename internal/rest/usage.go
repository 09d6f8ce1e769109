package rest

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"example.com/leasehold/internal/usage"
)

// Usage is what a tenant uses now, and has used in all.
type Usage struct {
	MemoryBytes int64 `json:"memory_bytes"`
	Keys        int64 `json:"keys"`

	BorrowedMemoryBytes int64 `json:"borrowed_memory_bytes"`
	// MeasuredAt is zero before the first reading.
	MeasuredAt              time.Time `json:"measured_at"`
	Connections             int64     `json:"connections"`
	OpsPerSecond            float64   `json:"ops_per_second"`
	ReceivedBytesPerSecond  float64   `json:"received_bytes_per_second"`
	SentBytesPerSecond      float64   `json:"sent_bytes_per_second"`
	EvictionsPerSecond      float64   `json:"evictions_per_second"`
	RefusalsPerSecond       float64   `json:"refusals_per_second"`
	CommandsPerSecond       float64   `json:"commands_per_second"`
	ErrorsPerSecond         float64   `json:"errors_per_second"`
	WaitsPerSecond          float64   `json:"waits_per_second"`
	NodeTimeMSPerSecond     float64   `json:"node_time_ms_per_second"`
	ClientTimeoutsPerSecond float64   `json:"client_timeouts_per_second"`
	ClientErrorsPerSecond   float64   `json:"client_errors_per_second"`
	HitRate                 float64   `json:"hit_rate"`
	LatencyP50MS            float64   `json:"latency_p50_ms"`
	LatencyP99MS            float64   `json:"latency_p99_ms"`
	Totals                  Totals    `json:"totals"`
}

// Totals are counted from a tenant's creation.
type Totals struct {
	Operations    int64   `json:"operations"`
	ReceivedBytes int64   `json:"received_bytes"`
	SentBytes     int64   `json:"sent_bytes"`
	Hits          int64   `json:"hits"`
	Misses        int64   `json:"misses"`
	Evictions     int64   `json:"evictions"`
	NodeTimeMS    float64 `json:"node_time_ms"`
	Commands      int64   `json:"commands"`
	// These are by the reason's name, such as ops_quota.
	Errors   map[string]int64   `json:"errors"`
	Waits    map[string]int64   `json:"waits"`
	WaitMS   map[string]float64 `json:"wait_ms"`
	Refusals map[string]int64   `json:"refusals"`
	Client   ClientCounts       `json:"client"`
}

// ClientCounts are what a tenant's applications have reported of themselves.
type ClientCounts struct {
	Requests int64 `json:"requests"`
	Timeouts int64 `json:"timeouts"`
	Errors   int64 `json:"errors"`
	Retries  int64 `json:"retries"`
	Shed     int64 `json:"shed"`
}

// KeyName names a key. KeyBase64 is set only where the name is not UTF-8.
type KeyName struct {
	Key       string `json:"key"`
	KeyBase64 []byte `json:"key_base64"`
	KeyCut    bool   `json:"key_cut"`
	Database  int    `json:"database"`
}

// HotKey is a key with a large part of a tenant's traffic.
type HotKey struct {
	KeyName
	OpsPerSecond   float64 `json:"ops_per_second"`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// BigKey is one of a tenant's biggest keys.
type BigKey struct {
	KeyName
	Bytes int64 `json:"bytes"`
}

// SlowCommand is a command that a node found slow, with its first key.
type SlowCommand struct {
	KeyName
	At time.Time `json:"at"`
	// Command is in upper case.
	Command    string  `json:"command"`
	DurationMS float64 `json:"duration_ms"`
}

// RunawayScript is a script or a command that kept a node from serving others.
type RunawayScript struct {
	At  time.Time `json:"at"`
	SHA string    `json:"sha"`
	// Command is empty for a script.
	Command string `json:"command"`
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// Outcome is killed, silent, pending, ended, unconfirmed, failed_over or needs_restart.
	Outcome string `json:"outcome"`
}

// TopTenant is one tenant's recent node time on one node.
type TopTenant struct {
	Node       string  `json:"node"`
	Tenant     string  `json:"tenant"`
	NodeTimeMS float64 `json:"node_time_ms"`
}

// TopTenants returns, for each of a cluster's nodes, the tenants with the most node time first.
func (c Client) TopTenants(ctx context.Context, cluster string) ([]TopTenant, error) {
	return items[TopTenant](ctx, c, "/v1/clusters/"+cluster+"/top-tenants")
}

// Usage returns a tenant's usage.
func (c Client) Usage(ctx context.Context, tenant string) (usage Usage, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/tenants/"+tenant+"/usage", nil, &usage)
	return usage, err
}

// HotKeys returns a tenant's hot keys, the one with most operations first.
func (c Client) HotKeys(ctx context.Context, tenant string) ([]HotKey, error) {
	return items[HotKey](ctx, c, "/v1/tenants/"+tenant+"/hot-keys")
}

// HotKeysByBytes returns a tenant's hot keys, the one with most bytes first.
func (c Client) HotKeysByBytes(ctx context.Context, tenant string) ([]HotKey, error) {
	return items[HotKey](ctx, c, "/v1/tenants/"+tenant+"/hot-keys?by=bytes")
}

// BigKeys returns a tenant's biggest keys, biggest first.
func (c Client) BigKeys(ctx context.Context, tenant string) ([]BigKey, error) {
	return items[BigKey](ctx, c, "/v1/tenants/"+tenant+"/big-keys")
}

// SlowCommands returns a tenant's slow commands, newest first.
func (c Client) SlowCommands(ctx context.Context, tenant string) ([]SlowCommand, error) {
	return items[SlowCommand](ctx, c, "/v1/tenants/"+tenant+"/slow-commands")
}

// RunawayScripts returns a tenant's runaway scripts, newest first.
func (c Client) RunawayScripts(ctx context.Context, tenant string) ([]RunawayScript, error) {
	return items[RunawayScript](ctx, c, "/v1/tenants/"+tenant+"/runaway-scripts")
}

// PutKeyLimit throttles a key, which can be any bytes.
func (c Client) PutKeyLimit(ctx context.Context, tenant, key string, opsPerSecond int64) error {
	return c.Do(ctx, http.MethodPut, "/v1/tenants/"+tenant+"/key-limits", struct {
		Key          []byte `json:"key_base64"`
		OpsPerSecond int64  `json:"ops_per_second"`
	}{[]byte(key), opsPerSecond}, nil)
}

// DeleteKeyLimit lifts the limit on a key.
func (c Client) DeleteKeyLimit(ctx context.Context, tenant, key string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/tenants/"+tenant+"/key-limits?key="+url.QueryEscape(key), nil, nil)
}

func items[T any](ctx context.Context, c Client, path string) ([]T, error) {
	var page struct {
		Items []T `json:"items"`
	}
	err := c.Do(ctx, http.MethodGet, path, nil, &page)
	return page.Items, err
}

// HitRateCurve is what a tenant would hit with other amounts of memory.
type HitRateCurve struct {
	// Items are by rising size. There are none where there is too little traffic to tell.
	Items []usage.CurvePoint `json:"items"`
}

// HitRateCurve returns a tenant's curve.
func (c Client) HitRateCurve(ctx context.Context, tenant string) (curve HitRateCurve, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/tenants/"+url.PathEscape(tenant)+"/hit-rate-curve", nil, &curve)
	return curve, err
}
